#include "tests/fuzz/model/draft.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/onnx/wire.h"
#include "tests/fuzz/fuzz.h"

void *tw_draft_allocate(tw_draft *draft, size_t count, size_t item_size)
{
    void *memory = tw_arena_allocate(draft->arena, count, item_size);
    TW_FUZZ_CHECK(memory);
    return memory;
}

static void *parser_allocate(void *user_data, size_t bytes)
{
    return tw_draft_allocate(user_data, bytes, 1);
}

static void parser_free(void *user_data, void *memory)
{
    (void)user_data;
    (void)memory;
}

bool tw_draft_parse(const unsigned char *bytes, size_t size, tw_arena *arena, unsigned seed,
                    tw_draft *out_draft)
{
    *out_draft = (tw_draft){.arena = arena, .random_state = seed};
    if (tw_fuzz_consume(tw_wire_scan(bytes, size, NULL, NULL)) != TW_OK)
        return false;
    ProtobufCAllocator allocator = {parser_allocate, parser_free, out_draft};
    out_draft->model = onnx__model_proto__unpack(&allocator, size, bytes);
    if (!out_draft->model || !out_draft->model->graph)
        return false;
    tw_fuzz_expect_ok(tw_parts_list(out_draft->model, arena, &out_draft->parts));
    return true;
}

void *tw_draft_create(tw_draft *draft, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = tw_draft_allocate(draft, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void *tw_draft_grow(tw_draft *draft, const void *items, size_t count, size_t item_size)
{
    void *copy = tw_draft_allocate(draft, count + 1, item_size);
    return count > 0 ? memcpy(copy, items, count * item_size) : copy;
}

/* ---- Drawing at random ---- */

size_t tw_draw_index(tw_draft *draft, size_t count)
{
    draft->random_state = tw_hash_combine(draft->random_state, 1);
    return (size_t)(draft->random_state % count);
}

bool tw_draw_one_in(tw_draft *draft, size_t count)
{
    return tw_draw_index(draft, count) == 0;
}

int64_t tw_draw_integer(tw_draft *draft, int64_t old)
{
    static const int powers[] = {4, 8, 16, 18, 20, 24, 28, 31, 32, 40, 48, 52, 54, 55, 56, 62, 63};
    uint64_t near = tw_draw_index(draft, 3) - 1;
    switch (tw_draw_index(draft, 6)) {
    case 0:
        return (int64_t)((uint64_t)old + near);
    case 1:
        return 0;
    case 2:
    case 3:
        return (int64_t)tw_draw_index(draft, 10) - 3;
    default: {
        uint64_t edge = (UINT64_C(1) << powers[tw_draw_index(draft, TW_COUNT_OF(powers))]) + near;
        return (int64_t)(tw_draw_one_in(draft, 5) ? -edge : edge);
    }
    }
}

double tw_draw_real(tw_draft *draft)
{
    static const double reals[] = {0,   1,    0.5,     2,       3,        0.1, 1.5,
                                   1e9, 1e18, FLT_MAX, FLT_MIN, INFINITY, NAN, 1e-9};
    double real = reals[tw_draw_index(draft, TW_COUNT_OF(reals))];
    return tw_draw_one_in(draft, 4) ? -real : real;
}

char *tw_draw_word(tw_draft *draft, const char *words)
{
    const char *chosen = words;
    size_t count = 1;
    for (const char *space = strchr(words, ' '); space; space = strchr(space + 1, ' '))
        if (tw_draw_one_in(draft, ++count))
            chosen = space + 1;
    size_t length = strcspn(chosen, " ");
    return memcpy(tw_draft_allocate(draft, length + 1, 1), chosen, length);
}

void *tw_draw_part(tw_draft *draft, const ProtobufCMessageDescriptor *kind)
{
    ProtobufCMessage *chosen = NULL;
    size_t count = 0;
    for (size_t i = 0; i < draft->parts.count; i++)
        if (draft->parts.items[i].message->descriptor == kind && tw_draw_one_in(draft, ++count))
            chosen = draft->parts.items[i].message;
    return chosen;
}

char *tw_draw_name(tw_draft *draft)
{
    const Onnx__NodeProto *node = tw_draw_part(draft, &onnx__node_proto__descriptor);
    size_t count = node ? node->n_input + node->n_output : 0;
    if (count == 0)
        return "";
    size_t index = tw_draw_index(draft, count);
    return index < node->n_input ? node->input[index] : node->output[index - node->n_input];
}

char *tw_draw_new_name(tw_draft *draft)
{
    char *name = tw_arena_format(draft->arena, "t%zx", tw_draw_index(draft, 1 << 16));
    TW_FUZZ_CHECK(name);
    return name;
}
