#include "core/graph/verify.h"

/* Whether the value is a leaf of the graph, or an output of one of its first node_count nodes. */
static bool is_defined(const tw_graph *graph, const tw_value *value, size_t node_count)
{
    if (value->id >= graph->values.count || graph->values.items[value->id] != value)
        return false;
    if (value->kind != TW_VALUE_COMPUTED)
        return true;
    const tw_node *producer = value->producer;
    return producer->id < node_count && graph->nodes.items[producer->id] == producer;
}

static tw_status verify_nodes(const tw_graph *graph)
{
    tw_segment segment = TW_FORWARD;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        if (node->site.segment < segment)
            return tw_fail(TW_INTERNAL, "node %zu (%s) comes after its segment has ended", id,
                           node->op->name);
        segment = node->site.segment;
        for (size_t i = 0; i < node->input_count; i++)
            if (!is_defined(graph, node->inputs[i], id))
                return tw_fail(TW_INTERNAL, "input %zu of node %zu (%s) is not defined before it",
                               i, id, node->op->name);
    }
    return NULL;
}

tw_status tw_graph_verify(const tw_graph *graph)
{
    size_t end = graph->nodes.count;
    for (size_t i = 0; i < graph->results.count; i++)
        if (!is_defined(graph, graph->results.items[i], end))
            return tw_fail(TW_INTERNAL, "result %zu is not defined", i);
    for (size_t i = 0; i < graph->assigned.count; i++) {
        const tw_value *variable = graph->assigned.items[i];
        if (!is_defined(graph, variable->assigned, end))
            return tw_fail(TW_INTERNAL, "the new value of '%s' is not defined", variable->name);
    }
    for (size_t i = 0; i < graph->checks.count; i++)
        if (!is_defined(graph, graph->checks.items[i].offender, end))
            return tw_fail(TW_INTERNAL, "check %zu is not defined", i);
    return verify_nodes(graph);
}
