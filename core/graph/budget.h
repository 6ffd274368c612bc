/* What a model may cost while its graph is built. A small file can ask for any amount, through
 * loops or through the sizes that it names, so the limits are on totals. See docs/limits.md.
 *
 * These functions fail the graph as unsupported, and return false, past a limit. */
#ifndef TW_GRAPH_BUDGET_H
#define TW_GRAPH_BUDGET_H

#include "core/graph/graph.h"

/* Of the nodes, values and constants that lowering makes. The model's own weights do not count. */
#define TW_MOST_LOWERED_BYTES ((size_t)1 << 30)
/* Of one tensor that is computed before the step runs. */
#define TW_MOST_COMPUTED_ELEMENTS 20000000
/* Over all the tensors that are computed because a shape or a setting depends on them. */
#define TW_MOST_RESOLVING_OPERATIONS 100000000

/* Reports that a limit on a total has been passed, which ends lowering. */
void tw_budget_exceed(tw_graph *graph, const char *format, ...) TW_PRINTF(2, 3);

/* Counts memory that is about to be taken, if graph->budget.limits_bytes is set. The graph's own
 * functions call this for what they allocate. */
bool tw_budget_take_bytes(tw_graph *graph, size_t count, size_t item_size);

/* role is what needs the tensor or the work, such as "the shape". */
bool tw_budget_allow_tensor(tw_graph *graph, tw_shape shape, const char *role);
bool tw_budget_take_operations(tw_graph *graph, double operations, const char *role);

#endif
