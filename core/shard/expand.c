#include "core/shard/expand.h"

#include "core/graph/rewrite.h"
#include "ops/collectives/reshard.h"

static void expand(tw_rewriter *rewriter, const tw_node *node)
{
    rewriter->target->site = node->site;
    tw_value *shard = tw_rewriter_image(rewriter, node->inputs[0]);
    tw_rewriter_replace(rewriter, node->outputs[0], tw_reshard_expand(node, shard));
}

tw_status tw_expand_reshards(const tw_graph *graph, tw_graph **out_graph)
{
    *out_graph = NULL;
    if (!tw_graph_has_op(graph, &tw_op_reshard))
        return NULL;

    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    for (size_t id = 0; id < graph->nodes.count && !tw_graph_failed(rewriter.target); id++) {
        const tw_node *node = graph->nodes.items[id];
        if (node->op == &tw_op_reshard)
            expand(&rewriter, node);
        else
            tw_rewriter_copy(&rewriter, node, node->site);
    }
    return tw_rewriter_finish(&rewriter, out_graph);
}
