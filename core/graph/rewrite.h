/* The frame of a pass: building a new graph while walking an old one.
 *
 * The new graph borrows constants from the old one, which must outlive it. Inputs, results and
 * checks keep their positions. */
#ifndef TW_GRAPH_REWRITE_H
#define TW_GRAPH_REWRITE_H

#include "core/graph/graph.h"

typedef struct tw_rewriter {
    const tw_graph *source;
    tw_graph *target;  /* errors of the pass stick to it */
    tw_arena arena;    /* for the pass's own use; released when it ends */
    tw_value **images; /* by the ids of the source's values */
} tw_rewriter;

/* For a pass that need not copy a graph which lacks its op. */
bool tw_graph_has_op(const tw_graph *graph, const tw_op *op);

/* After success, the caller must call tw_rewriter_finish. */
TW_MUST_USE tw_status tw_rewriter_start(tw_rewriter *rewriter, const tw_graph *source);
/* Carries over the results, assignments, checks and kept values. In debug builds, verifies the new
 * graph. */
TW_MUST_USE tw_status tw_rewriter_finish(tw_rewriter *rewriter, tw_graph **out_graph);

/* Zeroed memory that lasts until the pass ends. On failure, fails the target and returns NULL. */
void *tw_rewriter_allocate(tw_rewriter *rewriter, size_t count, size_t item_size);

/* What stands for a source value in the target. Leaves are copied on first use. */
tw_value *tw_rewriter_image(tw_rewriter *rewriter, const tw_value *value);
/* The images of a node's inputs, or NULL on failure. */
tw_value **tw_rewriter_inputs(tw_rewriter *rewriter, const tw_node *node);
/* image must have the value's type and shape. */
void tw_rewriter_replace(tw_rewriter *rewriter, const tw_value *value, tw_value *image);
/* Builds the same node on its inputs' images, at the given site. */
void tw_rewriter_copy(tw_rewriter *rewriter, const tw_node *node, tw_site site);

/* By value id, how many of those effects of the source use each value. NULL on failure. */
size_t *tw_rewriter_count_effects(tw_rewriter *rewriter);

#endif
