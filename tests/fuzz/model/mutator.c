#include "tests/fuzz/model/mutator.h"

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/model/draft.h"
#include "tests/fuzz/model/options.h"

static void mutate_opset(tw_draft *draft)
{
    Onnx__OperatorSetIdProto *import =
        tw_draw_part(draft, &onnx__operator_set_id_proto__descriptor);
    if (import)
        import->version = (int64_t)tw_draw_index(draft, TW_NEWEST_OPSET) + 1;
}

static void mutate_options(tw_draft *draft)
{
    Onnx__ModelProto *model = draft->model;
    if (model->n_metadata_props > 0 && tw_draw_one_in(draft, 3)) {
        model->n_metadata_props--;
        return;
    }
    const tw_fuzz_option *option =
        &tw_fuzz_model_options[tw_draw_index(draft, tw_fuzz_model_option_count)];
    Onnx__StringStringEntryProto *entry =
        tw_draft_create(draft, &onnx__string_string_entry_proto__descriptor);
    entry->key = (char *)option->name;
    entry->value = option->values ? tw_draw_word(draft, option->values) : tw_draw_name(draft);
    TW_DRAFT_APPEND(draft, model, metadata_props, entry);
}

static void mutate(tw_draft *draft)
{
    static const struct {
        void (*apply)(tw_draft *draft);
        size_t weight;
    } mutations[] = {
        {tw_mutate_size_everywhere, 4},
        {tw_mutate_shape, 3},
        {tw_mutate_type, 2},
        {tw_mutate_elements, 4},
        {tw_mutate_storage, 1},
        {tw_mutate_attribute, 6},
        {tw_mutate_op, 2},
        {tw_mutate_wiring, 2},
        {tw_mutate_by_inserting, 2},
        {mutate_opset, 1},
        {mutate_options, 2},
    };
    size_t chosen = 0;
    size_t total = 0;
    for (size_t i = 0; i < TW_COUNT_OF(mutations); i++) {
        total += mutations[i].weight;
        if (tw_draw_index(draft, total) < mutations[i].weight)
            chosen = i;
    }
    mutations[chosen].apply(draft);
}

/* ---- Crossing ---- */

static void take_attribute(tw_draft *draft, tw_draft *other)
{
    Onnx__NodeProto *node = tw_draw_part(draft, &onnx__node_proto__descriptor);
    Onnx__AttributeProto *attribute = tw_draw_part(other, &onnx__attribute_proto__descriptor);
    if (node && attribute && !tw_onnx_attribute(node, attribute->name))
        TW_DRAFT_APPEND(draft, node, attribute, attribute);
}

static void rename_list(tw_draft *draft, char **names, size_t count, const char *prefix)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i][0] != '\0')
            names[i] = tw_arena_format(draft->arena, "%s%s", prefix, names[i]);
        TW_FUZZ_CHECK(names[i]);
    }
}

static void rename_tensors(tw_draft *draft, const char *prefix)
{
    for (size_t i = 0; i < draft->parts.count; i++) {
        tw_part part = draft->parts.items[i];
        Onnx__NodeProto *node = tw_part_node(part);
        Onnx__FunctionProto *function = tw_part_function(part);
        if (node) {
            rename_list(draft, node->input, node->n_input, prefix);
            rename_list(draft, node->output, node->n_output, prefix);
        } else if (function) {
            rename_list(draft, function->input, function->n_input, prefix);
            rename_list(draft, function->output, function->n_output, prefix);
        } else if (tw_part_tensor(part)) {
            rename_list(draft, &tw_part_tensor(part)->name, 1, prefix);
        } else if (part.message->descriptor == &onnx__value_info_proto__descriptor) {
            rename_list(draft, &((Onnx__ValueInfoProto *)part.message)->name, 1, prefix);
        }
    }
}

/* The other model's inputs become copies of tensors of this one, and its outputs are added. */
static void take_nodes(tw_draft *draft, tw_draft *other)
{
    rename_tensors(other, tw_draw_new_name(draft));
    Onnx__GraphProto *graph = draft->model->graph;
    const Onnx__GraphProto *source = other->model->graph;
    for (size_t i = 0; i < source->n_input; i++) {
        Onnx__NodeProto *copy = tw_draft_create(draft, &onnx__node_proto__descriptor);
        copy->op_type = "Identity";
        TW_DRAFT_APPEND(draft, copy, input, tw_draw_name(draft));
        TW_DRAFT_APPEND(draft, copy, output, source->input[i]->name);
        TW_DRAFT_APPEND(draft, graph, node, copy);
    }
    for (size_t i = 0; i < source->n_initializer; i++)
        TW_DRAFT_APPEND(draft, graph, initializer, source->initializer[i]);
    for (size_t i = 0; i < source->n_node; i++)
        TW_DRAFT_APPEND(draft, graph, node, source->node[i]);
    for (size_t i = 0; i < source->n_output; i++)
        TW_DRAFT_APPEND(draft, graph, output, source->output[i]);
    for (size_t i = 0; i < other->model->n_functions; i++)
        TW_DRAFT_APPEND(draft, draft->model, functions, other->model->functions[i]);
}

/* ---- From bytes to bytes ---- */

static tw_arena open_arena(void)
{
    tw_arena arena = {0};
    tw_fuzz_expect_ok(tw_context_create(NULL, &arena.context));
    return arena;
}

static void close_arena(tw_arena *arena)
{
    tw_arena_release(arena);
    tw_context_destroy(arena->context);
}

static size_t pack(const tw_draft *draft, unsigned char *out_bytes, size_t capacity)
{
    if (onnx__model_proto__get_packed_size(draft->model) > capacity)
        return 0;
    return onnx__model_proto__pack(draft->model, out_bytes);
}

size_t tw_fuzz_mutate_model(unsigned char *bytes, size_t size, size_t capacity, unsigned seed)
{
    tw_arena arena = open_arena();
    tw_draft draft;
    size_t new_size = 0;
    if (tw_draft_parse(bytes, size, &arena, seed, &draft)) {
        mutate(&draft);
        new_size = pack(&draft, bytes, capacity);
    }
    close_arena(&arena);
    return new_size;
}

size_t tw_fuzz_cross_models(const unsigned char *first, size_t first_size,
                            const unsigned char *second, size_t second_size,
                            unsigned char *out_bytes, size_t capacity, unsigned seed)
{
    tw_arena arena = open_arena();
    tw_draft draft;
    tw_draft other;
    size_t size = 0;
    if (tw_draft_parse(first, first_size, &arena, seed, &draft) &&
        tw_draft_parse(second, second_size, &arena, ~seed, &other)) {
        if (tw_draw_one_in(&draft, 3))
            take_attribute(&draft, &other);
        else
            take_nodes(&draft, &other);
        size = pack(&draft, out_bytes, capacity);
    }
    close_arena(&arena);
    return size;
}
