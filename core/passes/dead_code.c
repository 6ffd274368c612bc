#include "core/graph/rewrite.h"
#include "core/passes/passes.h"

static bool is_used(const tw_node *node, const size_t *uses)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (uses[node->outputs[i]->id] > 0)
            return true;
    return false;
}

tw_status tw_drop_dead_code(const tw_graph *graph, tw_graph **out_graph)
{
    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    size_t *uses = tw_rewriter_count_effects(&rewriter);
    if (!uses)
        return tw_rewriter_finish(&rewriter, out_graph);

    for (size_t id = graph->nodes.count; id-- > 0;) {
        const tw_node *node = graph->nodes.items[id];
        if (!is_used(node, uses))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            uses[node->inputs[i]->id]++;
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        if (is_used(node, uses))
            tw_rewriter_copy(&rewriter, node, node->site);
    }
    return tw_rewriter_finish(&rewriter, out_graph);
}
