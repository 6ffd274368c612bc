#include "ops/onnx/subgraphs.h"

/* A loop splits a tensor that it reads rows of, unless that has many more rows than it can read. */
enum {
    MOST_ROWS_PER_ITERATION = 8
};

bool tw_subgraph_open(tw_lowering *lowering, const char *attribute, size_t argument_count,
                      tw_subgraph *out_subgraph)
{
    tw_attribute_require(lowering, attribute);
    const Onnx__GraphProto *proto = tw_attribute_graph(lowering, attribute);
    if (tw_lowering_failed(lowering))
        return false;
    *out_subgraph = (tw_subgraph){
        .attribute = attribute,
        .proto = proto,
        .arguments = tw_graph_allocate(lowering->graph, argument_count, sizeof(tw_operand)),
        .argument_count = argument_count,
        .results = tw_graph_allocate(lowering->graph, proto->n_output, sizeof(tw_operand)),
        .result_count = proto->n_output,
    };
    return !tw_lowering_failed(lowering);
}

bool tw_subgraph_lower(tw_lowering *lowering, const tw_subgraph *subgraph, tw_nesting nesting)
{
    if (tw_lowering_failed(lowering))
        return false;
    tw_control *control = lowering->control;
    tw_nesting outer = control->nesting;
    control->nesting = nesting;
    control->lower_subgraph(lowering, subgraph);
    control->nesting = outer;
    return !tw_lowering_failed(lowering);
}

/* ---- What is known only when the step runs ---- */

/* The sources of all earlier values are known. */
static const tw_value *find_varying_source(const tw_control *control, const tw_value *value)
{
    if (value->kind == TW_VALUE_CONSTANT || tw_shape_count(value->shape) == 0)
        return NULL;
    if (value->kind == TW_VALUE_VARIABLE || value == control->random_key)
        return value;
    if (value->kind == TW_VALUE_INPUT)
        return tw_dtype_is_float(value->dtype) || tw_shape_count(value->shape) > 1 ? value : NULL;

    const tw_node *node = value->producer;
    for (size_t i = 0; i < node->input_count; i++)
        if (control->varying_sources.items[node->inputs[i]->id])
            return control->varying_sources.items[node->inputs[i]->id];
    return node->op->level == TW_COMPOSITE || node->op->level == TW_COLLECTIVE ? value : NULL;
}

const tw_value *tw_varying_source(tw_control *control, const tw_value *value)
{
    tw_graph *graph = value->graph;
    while (!tw_graph_failed(graph) && control->varying_sources.count <= value->id) {
        const tw_value *next = graph->values.items[control->varying_sources.count];
        const tw_value *source = find_varying_source(control, next);
        if (!TW_APPEND(&graph->arena, &control->varying_sources, source))
            tw_graph_fail_with(graph, tw_out_of_memory());
    }
    return tw_graph_failed(graph) ? NULL : control->varying_sources.items[value->id];
}

/* ---- Values from outside ---- */

/* Of something that is built once from a value. */
typedef struct memo_key {
    size_t value_id, detail;
} memo_key;

static void remember(tw_graph *graph, tw_map *memo, memo_key key, void *result)
{
    const memo_key *kept = tw_arena_copy(&graph->arena, &key, sizeof key);
    if (!kept || !tw_map_put(memo, &graph->arena, kept, sizeof key, result))
        tw_graph_fail_with(graph, tw_out_of_memory());
}

static tw_value *guard_tensor(tw_control *control, tw_value *x)
{
    const tw_nesting *nesting = &control->nesting;
    if (x->id >= nesting->branch_start || !tw_dtype_is_float(x->dtype) ||
        !tw_varying_source(control, x))
        return x;

    memo_key key = {x->id, nesting->gate->id};
    tw_value *masked = tw_map_find(&control->guarded, &key, sizeof key);
    if (masked)
        return masked;
    masked = tw_mask(nesting->gate, x);
    if (!tw_graph_failed(x->graph))
        remember(x->graph, &control->guarded, key, masked);
    return masked;
}

tw_operand tw_guard(tw_control *control, tw_operand operand)
{
    const tw_value *gate = control->nesting.gate;
    if (gate && operand.tensor)
        return (tw_operand){.tensor = guard_tensor(control, operand.tensor)};
    if (!gate || !operand.sequence)
        return operand;

    tw_onnx_sequence guarded = {.dtype = operand.sequence->dtype};
    for (size_t i = 0; i < operand.sequence->count; i++)
        tw_onnx_sequence_append(&guarded, guard_tensor(control, operand.sequence->items[i]));
    return tw_onnx_sequence_operand(gate->graph, guarded);
}

static bool is_worth_splitting(const tw_nesting *nesting, const tw_value *x, int axis)
{
    int64_t rows = x->shape.dims[axis];
    return x->id < nesting->loop_start && x->kind != TW_VALUE_CONSTANT && rows <= TW_MOST_STEPS &&
           rows / MOST_ROWS_PER_ITERATION <= nesting->most_iterations;
}

tw_value *tw_lowering_row(tw_lowering *lowering, tw_value *x, int axis, int64_t index)
{
    tw_control *control = lowering->control;
    memo_key key = {x->id, (size_t)axis};
    tw_value **rows = tw_map_find(&control->rows, &key, sizeof key);
    if (!rows && is_worth_splitting(&control->nesting, x, axis)) {
        rows = tw_onnx_sequence_cut(x, axis, 1).items;
        if (!tw_lowering_failed(lowering))
            remember(lowering->graph, &control->rows, key, rows);
    }
    return tw_squeeze(rows ? rows[index] : tw_narrow(x, axis, index, 1), axis);
}

/* ---- Effects ---- */

tw_effects tw_effects_mark(const tw_graph *graph)
{
    return (tw_effects){graph->checks.count, graph->assigned.count, graph->history.count};
}

void tw_effects_confine(tw_effects mark, tw_value *condition)
{
    tw_graph *graph = condition->graph;
    for (size_t i = mark.check_count; i < graph->checks.count; i++) {
        tw_check *check = &graph->checks.items[i];
        check->offender =
            tw_select(condition, check->offender, tw_integer(graph, TW_I64, TW_NO_OFFENDER));
    }
    size_t end = graph->history.count;
    for (size_t i = mark.history_length; i < end; i++) {
        tw_assignment made = graph->history.items[i];
        if (made.replaced_at > mark.history_length)
            continue;
        tw_value *variable = made.variable;
        tw_value *before = made.replaced ? made.replaced : variable;
        if (variable->assigned != before)
            tw_graph_assign(variable, tw_select(condition, variable->assigned, before));
    }
}

void tw_effects_undo(tw_effects mark, tw_graph *graph)
{
    while (graph->history.count > mark.history_length) {
        tw_assignment made = graph->history.items[--graph->history.count];
        made.variable->assigned = made.replaced;
        made.variable->assigned_at = made.replaced_at;
    }
    graph->assigned.count = mark.assigned_count;
    graph->checks.count = mark.check_count;
}
