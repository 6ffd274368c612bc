#include "core/step/node_flow.h"

static tw_status add_reads(tw_node_flow *flow, size_t node, tw_symbols symbols, tw_arena *arena)
{
    for (size_t i = 0; i < symbols.count; i++) {
        tw_read read = {node, symbols.items[i]};
        if (read.symbol != TW_LEFT_OUT && flow->producers[read.symbol] != node &&
            !TW_APPEND(arena, &flow->reads, read))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status add_statement(tw_node_flow *flow, const tw_statement *statement, tw_arena *arena)
{
    size_t node = statement->main_node;
    if (!tw_onnx_node_is(statement->node, "Shape") && !tw_onnx_node_is(statement->node, "Size"))
        TW_TRY(add_reads(flow, node, statement->inputs, arena));
    for (size_t i = 0; i < statement->subgraphs.count; i++)
        TW_TRY(add_reads(flow, node, statement->subgraphs.items[i]->outputs, arena));
    for (size_t i = 0; i < statement->outputs.count; i++)
        flow->producers[statement->outputs.items[i]] = node;
    return NULL;
}

tw_status tw_node_flow_find(const tw_model *model, tw_arena *arena, tw_node_flow *out_flow)
{
    tw_node_flow *flow = out_flow;
    *flow = (tw_node_flow){.node_count = model->proto->graph->n_node};
    TW_TRY(tw_outline_build(model, arena, &flow->outline));
    flow->producers = tw_arena_allocate(arena, flow->outline.symbol_count, sizeof(size_t));
    flow->follows_inputs = tw_arena_allocate(arena, flow->node_count, sizeof(bool));
    bool *is_input = tw_arena_allocate(arena, flow->outline.symbol_count, sizeof *is_input);
    if (!flow->producers || !flow->follows_inputs || !is_input)
        return tw_out_of_memory();

    for (size_t i = 0; i < flow->outline.symbol_count; i++)
        flow->producers[i] = TW_NO_NODE;
    for (size_t i = 0; i < flow->outline.statements.count; i++)
        TW_TRY(add_statement(flow, flow->outline.statements.items[i], arena));
    for (size_t i = 0; i < flow->outline.main.inputs.count; i++)
        is_input[flow->outline.main.inputs.items[i]] = true;
    for (size_t i = 0; i < flow->reads.count; i++) {
        tw_read read = flow->reads.items[i];
        size_t producer = flow->producers[read.symbol];
        flow->follows_inputs[read.node] |=
            producer == TW_NO_NODE ? is_input[read.symbol] : flow->follows_inputs[producer];
    }
    return NULL;
}
