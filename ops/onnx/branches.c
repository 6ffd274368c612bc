/* If. A condition that is known once shapes are leaves only its branch. Under any other, the step
 * computes both branches and selects, so that one plan serves every batch. */
#include "ops/onnx/registry.h"
#include "ops/onnx/subgraphs.h"

static bool open_branch(tw_lowering *lowering, const char *attribute, tw_subgraph *out_branch)
{
    if (!tw_subgraph_open(lowering, attribute, 0, out_branch))
        return false;
    if (out_branch->result_count != lowering->output_count)
        tw_lowering_fail(lowering, "'%s' has %zu outputs; expected %zu, like the node", attribute,
                         out_branch->result_count, lowering->output_count);
    return !tw_lowering_failed(lowering);
}

static void take_branch(tw_lowering *lowering, const tw_subgraph *branch)
{
    if (tw_subgraph_lower(lowering, branch, lowering->control->nesting))
        for (size_t i = 0; i < branch->result_count; i++)
            tw_lowering_set_operand(lowering, i, branch->results[i]);
}

static bool lower_gated(tw_lowering *lowering, const tw_subgraph *branch, tw_value *taken)
{
    tw_nesting nesting = lowering->control->nesting;
    nesting.gate = nesting.gate ? tw_and(nesting.gate, taken) : taken;
    nesting.branch_start = lowering->graph->values.count;

    tw_effects before = tw_effects_mark(lowering->graph);
    if (!tw_subgraph_lower(lowering, branch, nesting))
        return false;
    tw_effects_confine(before, taken);
    return !tw_lowering_failed(lowering);
}

/* The choice of one output between the two branches. */
typedef struct selection {
    tw_lowering *lowering;
    tw_value *condition;
    size_t output;
} selection;

static const char *describe(tw_graph *graph, tw_operand operand)
{
    if (operand.sequence)
        return tw_graph_format(graph, "a sequence of length %zu", operand.sequence->count);
    return tw_graph_format(graph, "%s %s", tw_dtype_name(operand.tensor->dtype),
                           tw_shape_format(operand.tensor->shape).text);
}

static tw_value *refuse(const selection *choice, tw_operand if_true, tw_operand if_false)
{
    tw_graph *graph = choice->lowering->graph;
    const tw_value *source = tw_varying_source(choice->lowering->control, choice->condition);
    if (!source)
        return &graph->placeholder;
    return tw_graph_fail(graph, TW_UNSUPPORTED,
                         "the condition depends on '%s', so both branches must give the same type "
                         "and shape, but for output '%s' they give %s and %s",
                         source->producer ? source->producer->op->name : source->name,
                         choice->lowering->node->output[choice->output], describe(graph, if_true),
                         describe(graph, if_false));
}

static tw_value *select_tensor(const selection *choice, tw_value *if_true, tw_value *if_false)
{
    if (if_true->dtype != if_false->dtype || !tw_shape_equal(if_true->shape, if_false->shape))
        return refuse(choice, (tw_operand){.tensor = if_true}, (tw_operand){.tensor = if_false});
    return tw_select(choice->condition, if_true, if_false);
}

static tw_operand select_operand(const selection *choice, tw_operand if_true, tw_operand if_false)
{
    const tw_onnx_sequence *first = if_true.sequence;
    const tw_onnx_sequence *second = if_false.sequence;
    if (!first && !second)
        return (tw_operand){.tensor = select_tensor(choice, if_true.tensor, if_false.tensor)};
    if (!first || !second || first->count != second->count)
        return (tw_operand){.tensor = refuse(choice, if_true, if_false)};

    tw_onnx_sequence selected = {.dtype = first->dtype};
    for (size_t i = 0; i < first->count; i++)
        tw_onnx_sequence_append(&selected,
                                select_tensor(choice, first->items[i], second->items[i]));
    return tw_onnx_sequence_operand(choice->lowering->graph, selected);
}

static void take_both(tw_lowering *lowering, tw_value *condition, const tw_subgraph *if_true,
                      const tw_subgraph *if_false)
{
    if (!lower_gated(lowering, if_true, condition) ||
        !lower_gated(lowering, if_false, tw_not(condition)))
        return;
    for (size_t i = 0; i < lowering->output_count; i++) {
        selection choice = {lowering, condition, i};
        if (lowering->wanted[i])
            tw_lowering_set_operand(
                lowering, i, select_operand(&choice, if_true->results[i], if_false->results[i]));
    }
}

static tw_value *lower_if(tw_lowering *lowering)
{
    tw_value *condition = tw_lowering_scalar(lowering, 0);
    if (condition->dtype != TW_BOOL)
        return tw_lowering_fail(lowering, "the condition has type %s; expected bool",
                                tw_dtype_name(condition->dtype));
    tw_subgraph if_true;
    tw_subgraph if_false;
    if (!open_branch(lowering, "then_branch", &if_true) ||
        !open_branch(lowering, "else_branch", &if_false))
        return NULL;

    if (tw_varying_source(lowering->control, condition))
        take_both(lowering, condition, &if_true, &if_false);
    else
        take_branch(lowering, tw_resolve_integer(lowering, 0, "cond", 0) ? &if_true : &if_false);
    return lowering->outputs[0];
}

const tw_onnx_op tw_onnx_branch_ops[] = {
    {"If", 1, {1, 1}, .lower = lower_if},
    {0},
};
