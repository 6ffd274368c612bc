#include "core/onnx/inference.h"

#include <string.h>

#include "core/onnx/model.h"

/* Operands' positions. Batch norm's outputs after the first are a mean and a variance by turns. */
enum {
    DROPOUT_MODE = 2,
    BATCH_NORM_MEAN = 3,
    BATCH_NORM_VARIANCE = 4
};

/* Rewrites one graph or function body. The maps are sets of names. */
typedef struct rewriter {
    tw_arena *arena;
    const tw_map *needed; /* anywhere in the model, apart from the main graph's later outputs */
    tw_map statistics;
    TW_VECTOR(Onnx__NodeProto *) nodes;
} rewriter;

/* Like every function here that gives a bool, fails only when memory runs out. */
static bool add_names(tw_map *set, tw_arena *arena, char **names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i][0] != '\0' && !tw_map_put_name(set, arena, names[i], names[i]))
            return false;
    return true;
}

/* How many of a graph's outputs stay even if they are statistics. A model needs at least one. */
static size_t kept_output_count(const tw_parts *parts, tw_part graph)
{
    size_t count = tw_part_graph(graph)->n_output;
    return tw_parts_owner(parts, graph) || count == 0 ? count : 1;
}

static bool add_needed_names(tw_map *set, tw_arena *arena, const tw_parts *parts, tw_part part)
{
    const Onnx__NodeProto *node = tw_part_node(part);
    const Onnx__FunctionProto *function = tw_part_function(part);
    const Onnx__GraphProto *graph = tw_part_graph(part);
    if (node)
        return add_names(set, arena, node->input, node->n_input);
    if (function)
        return add_names(set, arena, function->output, function->n_output);
    for (size_t i = 0; graph && i < kept_output_count(parts, part); i++)
        if (!add_names(set, arena, &graph->output[i]->name, 1))
            return false;
    return true;
}

static void stop_dropout(Onnx__NodeProto *node)
{
    if (node->n_input > DROPOUT_MODE)
        node->n_input = DROPOUT_MODE;
}

static void clear_training_mode(Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__AttributeProto *attribute = node->attribute[i];
        if (strcmp(attribute->name, "training_mode") != 0)
            continue;
        attribute->has_i = true;
        attribute->i = 0;
        attribute->ref_attr_name = NULL;
    }
}

static bool add_identity(rewriter *body, char **input, char **output)
{
    Onnx__NodeProto *node = tw_arena_allocate(body->arena, 1, sizeof *node);
    if (!node)
        return false;
    onnx__node_proto__init(node);
    node->op_type = "Identity";
    node->n_input = node->n_output = 1;
    node->input = input;
    node->output = output;
    return TW_APPEND(body->arena, &body->nodes, node);
}

static bool stop_batch_norm(rewriter *body, Onnx__NodeProto *node)
{
    clear_training_mode(node);
    if (node->n_output <= 1 || node->n_input <= BATCH_NORM_VARIANCE)
        return true;

    for (size_t i = 1; i < node->n_output; i++) {
        char **stored = &node->input[i % 2 == 1 ? BATCH_NORM_MEAN : BATCH_NORM_VARIANCE];
        if (tw_map_find_name(body->needed, node->output[i]) &&
            !add_identity(body, stored, &node->output[i]))
            return false;
    }
    size_t count = node->n_output - 1;
    node->n_output = 1;
    return add_names(&body->statistics, body->arena, node->output + 1, count);
}

static bool rewrite_nodes(rewriter *body, Onnx__NodeProto ***nodes, size_t *count)
{
    for (size_t i = 0; i < *count; i++) {
        Onnx__NodeProto *node = (*nodes)[i];
        if (!TW_APPEND(body->arena, &body->nodes, node))
            return false;
        if (tw_onnx_node_is(node, "Dropout"))
            stop_dropout(node);
        if (tw_onnx_node_is(node, "BatchNormalization") && !stop_batch_norm(body, node))
            return false;
    }
    *nodes = body->nodes.items;
    *count = body->nodes.count;
    return true;
}

static void drop_statistics(const rewriter *body, Onnx__ValueInfoProto **values, size_t first,
                            size_t *count)
{
    size_t kept = first;
    for (size_t i = first; i < *count; i++)
        if (!tw_map_find_name(&body->statistics, values[i]->name))
            values[kept++] = values[i];
    *count = kept;
}

static bool rewrite_part(rewriter *body, const tw_parts *parts, tw_part part)
{
    Onnx__FunctionProto *function = tw_part_function(part);
    Onnx__GraphProto *graph = tw_part_graph(part);
    if (function) {
        if (!rewrite_nodes(body, &function->node, &function->n_node))
            return false;
        drop_statistics(body, function->value_info, 0, &function->n_value_info);
    } else if (graph) {
        if (!rewrite_nodes(body, &graph->node, &graph->n_node))
            return false;
        drop_statistics(body, graph->value_info, 0, &graph->n_value_info);
        drop_statistics(body, graph->output, kept_output_count(parts, part), &graph->n_output);
    }
    return true;
}

tw_status tw_set_for_inference(const tw_parts *parts, tw_arena *arena)
{
    tw_map needed = {0};
    for (size_t i = 0; i < parts->count; i++)
        if (!add_needed_names(&needed, arena, parts, parts->items[i]))
            return tw_out_of_memory();

    for (size_t i = 0; i < parts->count; i++)
        if (!rewrite_part(&(rewriter){.arena = arena, .needed = &needed}, parts, parts->items[i]))
            return tw_out_of_memory();
    return NULL;
}
