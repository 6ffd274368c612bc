/* The gradient of a lookup is a scatter into zeros. Where it is added to another gradient, as a
 * tied embedding's is, it can scatter into that one instead: no table of zeros is filled, and no
 * sum passes over two whole tables. */
#include "core/graph/fold.h"
#include "core/passes/chains.h"
#include "core/passes/passes.h"
#include "ops/rules.h"

enum {
    TABLE,
    INDICES,
    UPDATES,
};

/* The scatter into zeros that gives this term of a sum, and nothing else; otherwise NULL. */
static const tw_node *scatter_behind(const tw_readers *readers, const tw_value *term)
{
    while (tw_sole_reader(readers, term) && tw_producer_if(term, &tw_op_reshape))
        term = term->producer->inputs[0];
    const tw_node *scatter = tw_producer_if(term, &tw_op_scatter);
    if (!scatter || !tw_sole_reader(readers, term) || !tw_dtype_is_float(term->dtype))
        return NULL;
    const tw_scatter_attributes *attributes = scatter->attributes;
    tw_scalar element;
    bool starts_from_zeros =
        tw_value_is_uniform(scatter->inputs[TABLE], &element) && element.real == 0;
    return attributes->combiner == TW_COMBINE_ADD && starts_from_zeros ? scatter : NULL;
}

/* False if this term of the sum is no such scatter. */
static bool fuse_term(tw_rewriter *rewriter, const tw_readers *readers, const tw_node *sum,
                      const tw_value *term)
{
    const tw_node *scatter = scatter_behind(readers, term);
    const tw_value *result = sum->outputs[0];
    if (!scatter || term->dtype != result->dtype || !tw_sites_coincide(&scatter->site, &sum->site))
        return false;

    rewriter->target->site = scatter->site;
    const tw_scatter_attributes *attributes = scatter->attributes;
    tw_value *other = tw_rewriter_image(rewriter, tw_other_input(sum, term));
    tw_value *table = tw_reshape(tw_cast(other, result->dtype), scatter->outputs[0]->shape);
    tw_value *indices = tw_rewriter_image(rewriter, scatter->inputs[INDICES]);
    tw_value *updates = tw_rewriter_image(rewriter, scatter->inputs[UPDATES]);
    tw_value *total = tw_scatter(TW_COMBINE_ADD, table, indices, updates, attributes->axis);
    tw_rewriter_replace(rewriter, result, tw_reshape(total, result->shape));
    return true;
}

tw_status tw_fuse_scatter_sums(const tw_graph *graph, tw_graph **out_graph)
{
    *out_graph = NULL;
    if (!tw_graph_has_op(graph, &tw_op_scatter))
        return NULL;
    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    const tw_readers *readers = tw_find_readers(&rewriter);
    for (size_t id = 0; readers && id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        bool is_fused = tw_node_applies(node, TW_EW_ADD) &&
                        (fuse_term(&rewriter, readers, node, node->inputs[1]) ||
                         fuse_term(&rewriter, readers, node, node->inputs[0]));
        if (!is_fused)
            tw_rewriter_copy(&rewriter, node, node->site);
    }
    return tw_rewriter_finish(&rewriter, out_graph);
}
