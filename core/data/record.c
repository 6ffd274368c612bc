#include "core/data/record.h"

#include <inttypes.h>
#include <string.h>

#include "core/onnx/storage.h"
#include "core/onnx/wire.h"

typedef struct parser_memory {
    tw_arena *arena;
    bool ran_out;
} parser_memory;

/* What a feature shows without being parsed. */
typedef struct outline {
    tw_record_part name, raw_data;
} outline;

tw_status tw_record_take(tw_record_part *rest, tw_record_part *out_part)
{
    uint32_t size;
    if (rest->size < sizeof size)
        return tw_fail(TW_INVALID_DATA,
                       "it is cut short: found %zu bytes of its size, expected %zu", rest->size,
                       sizeof size);
    memcpy(&size, rest->bytes, sizeof size);
    size_t available = rest->size - sizeof size;
    if (size > available)
        return tw_fail(TW_INVALID_DATA, "it is cut short: found %zu bytes, expected %" PRIu32,
                       available, size);

    *out_part = (tw_record_part){rest->bytes + sizeof size, size};
    *rest = (tw_record_part){out_part->bytes + size, available - size};
    return NULL;
}

static void *parser_allocate(void *user_data, size_t bytes)
{
    parser_memory *memory = user_data;
    void *block = tw_arena_allocate(memory->arena, bytes, 1);
    memory->ran_out |= !block;
    return block;
}

/* The arena frees everything at once. */
static void parser_free(void *user_data, void *block)
{
    (void)user_data;
    (void)block;
}

static tw_status parse(tw_record_part feature, tw_arena *arena, tw_tensor *out_tensor)
{
    TW_TRY(tw_wire_scan_tensor(feature.bytes, feature.size, NULL, NULL));
    parser_memory memory = {.arena = arena};
    ProtobufCAllocator allocator = {parser_allocate, parser_free, &memory};
    const Onnx__TensorProto *proto =
        onnx__tensor_proto__unpack(&allocator, feature.size, feature.bytes);
    if (memory.ran_out)
        return tw_out_of_memory();
    if (!proto)
        return tw_fail(TW_INVALID_DATA, "it is damaged, or no TensorProto");
    if (proto->name[0] == '\0')
        return tw_fail(TW_INVALID_DATA, "it has no name; name it after the input that it feeds");
    if (tw_tensor_is_external(proto))
        return tw_fail(TW_INVALID_DATA, "'%s' has external data, expected it within the record",
                       proto->name);
    return tw_model_read_tensor(NULL, proto, arena, out_tensor);
}

/* The ONNX reader blames a model for what it finds wrong. */
static tw_status blame_data(tw_status status)
{
    if (tw_status_code(status) != TW_INVALID_MODEL)
        return status;
    tw_status recoded = tw_fail(TW_INVALID_DATA, "%s", tw_status_message(status));
    tw_status_destroy(status);
    return recoded;
}

tw_status tw_record_decode(tw_record_part feature, tw_arena *arena, tw_tensor *out_tensor)
{
    *out_tensor = (tw_tensor){0};
    TW_TRY(blame_data(parse(feature, arena, out_tensor)));
    if (tw_shape_count(out_tensor->shape) == 1)
        out_tensor->shape = TW_SCALAR_SHAPE;
    return NULL;
}

static void note_field(void *user_data, const tw_wire_field *field)
{
    outline *found = user_data;
    if (tw_wire_field_is(field, "name"))
        found->name = (tw_record_part){field->bytes, field->size};
    else if (tw_wire_field_is(field, "raw_data"))
        found->raw_data = (tw_record_part){field->bytes, field->size};
}

/* As for the parser, a name ends at a zero byte. */
static bool is_named(const outline *feature, const char *name)
{
    const char *characters = (const char *)feature->name.bytes;
    size_t length = strlen(name);
    return characters && strnlen(characters, feature->name.size) == length &&
           memcmp(characters, name, length) == 0;
}

tw_status tw_record_find(tw_record_part sample, const char *name, tw_arena *scratch,
                         const void **out_elements)
{
    tw_record_part feature;
    outline found;
    do {
        found = (outline){0};
        TW_TRY(tw_record_take(&sample, &feature));
        TW_TRY(blame_data(tw_wire_scan_tensor(feature.bytes, feature.size, note_field, &found)));
    } while (!is_named(&found, name));

    tw_tensor tensor = {.data = found.raw_data.bytes};
    if (!tensor.data)
        TW_TRY(tw_record_decode(feature, scratch, &tensor));
    *out_elements = tensor.data;
    return NULL;
}
