#include "core/onnx/uses.h"

#include "core/onnx/parts.h"

/* Like the next two functions, gives false when memory runs out. */
static bool define(tw_uses *uses, tw_arena *arena, const char *name, tw_usage usage)
{
    if (name[0] == '\0')
        return true;
    tw_usage *copy = tw_arena_copy(arena, &usage, sizeof usage);
    return copy && tw_map_put_name(&uses->by_name, arena, name, copy);
}

static bool define_names(const tw_model *model, tw_arena *arena, tw_uses *uses)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    bool has_memory = true;
    for (size_t i = 0; i < model->inputs.count; i++)
        has_memory &= define(uses, arena, model->inputs.items[i].name, (tw_usage){0});
    for (size_t i = 0; i < graph->n_initializer; i++)
        has_memory &= define(uses, arena, graph->initializer[i]->name, (tw_usage){0});
    for (size_t i = 0; i < graph->n_node; i++) {
        tw_usage made = {.producer = graph->node[i], .producer_index = i};
        for (size_t j = 0; j < made.producer->n_output; j++)
            has_memory &= define(uses, arena, made.producer->output[j], made);
    }
    return has_memory;
}

static bool add_uses(tw_uses *uses, tw_arena *arena, const Onnx__NodeProto *node, size_t index)
{
    for (size_t i = 0; i < node->n_input; i++) {
        tw_usage *usage = tw_map_find_name(&uses->by_name, node->input[i]);
        if (usage && !TW_APPEND(arena, &usage->uses, (tw_use){node, index, i}))
            return false;
    }
    return true;
}

/* Functions, and the subgraphs in them, cannot see the main graph's names. */
static bool is_in_subgraph(const tw_model *model, const tw_parts *parts, tw_part part)
{
    const Onnx__GraphProto *main_graph = model->proto->graph;
    if (tw_part_graph(parts->items[part.parent]) == main_graph)
        return false;
    while (part.parent != 0)
        part = parts->items[part.parent];
    return tw_part_graph(part) == main_graph;
}

static tw_status add_inner_uses(const tw_model *model, tw_arena *scratch, tw_arena *arena,
                                tw_uses *uses)
{
    tw_parts parts;
    TW_TRY(tw_parts_list(model->proto, scratch, &parts));
    for (size_t i = 0; i < parts.count; i++) {
        const Onnx__NodeProto *node = tw_part_node(parts.items[i]);
        if (node && is_in_subgraph(model, &parts, parts.items[i]) &&
            !add_uses(uses, arena, node, TW_IN_SUBGRAPH))
            return tw_out_of_memory();
    }
    return NULL;
}

tw_status tw_uses_index(const tw_model *model, tw_arena *arena, tw_uses *out_uses)
{
    *out_uses = (tw_uses){0};
    const Onnx__GraphProto *graph = model->proto->graph;
    if (!define_names(model, arena, out_uses))
        return tw_out_of_memory();
    for (size_t i = 0; i < graph->n_node; i++)
        if (!add_uses(out_uses, arena, graph->node[i], i))
            return tw_out_of_memory();
    for (size_t i = 0; i < graph->n_output; i++) {
        tw_usage *usage = tw_map_find_name(&out_uses->by_name, graph->output[i]->name);
        usage->is_output = true;
    }

    tw_arena scratch = {.context = arena->context};
    tw_status status = add_inner_uses(model, &scratch, arena, out_uses);
    tw_arena_release(&scratch);
    return status;
}

const tw_usage *tw_uses_of(const tw_uses *uses, const char *name)
{
    static const tw_usage unused;
    const tw_usage *usage = tw_map_find_name(&uses->by_name, name);
    return usage ? usage : &unused;
}

bool tw_uses_defines(const tw_uses *uses, const char *name)
{
    return tw_map_find_name(&uses->by_name, name) != NULL;
}

const char *tw_uses_origin(const tw_uses *uses, const char *name)
{
    const Onnx__NodeProto *node;
    while ((node = tw_uses_of(uses, name)->producer) && tw_onnx_node_is(node, "Identity"))
        name = tw_onnx_input(node, 0);
    return name;
}

bool tw_use_reads_only_shape(tw_use use)
{
    return tw_onnx_node_is(use.node, "Shape") || tw_onnx_node_is(use.node, "Size") ||
           (tw_onnx_node_is(use.node, "CastLike") && use.input == 1);
}

bool tw_onnx_node_is_layer(const Onnx__NodeProto *node)
{
    return tw_onnx_node_is(node, "Conv") || tw_onnx_node_is(node, "ConvTranspose") ||
           tw_onnx_node_is(node, "Gemm") || tw_onnx_node_is(node, "MatMul");
}

bool tw_onnx_node_keeps_values(const Onnx__NodeProto *node)
{
    return tw_onnx_node_is(node, "Identity") || tw_onnx_node_is(node, "Cast") ||
           tw_onnx_node_is(node, "CastLike");
}

const char *tw_onnx_input(const Onnx__NodeProto *node, size_t index)
{
    return index < node->n_input ? node->input[index] : "";
}

const char *tw_onnx_output(const Onnx__NodeProto *node, size_t index)
{
    return index < node->n_output ? node->output[index] : "";
}
