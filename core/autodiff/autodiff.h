/* Reverse-mode differentiation. Gradients are ordinary nodes, appended to the same graph. */
#ifndef TW_AUTODIFF_AUTODIFF_H
#define TW_AUTODIFF_AUTODIFF_H

#include "core/graph/graph.h"

/* Where the backward pass starts: a value, and the gradient that flows into it. */
typedef struct tw_seed {
    tw_value *value;
    tw_value *gradient;
} tw_seed;

/* Appends the backward segment, only for nodes that lie between the sources and the seeds. Sets
 * each source's entry of out_gradients, to NULL if it is NULL or no seed depends on it
 * differentiably. Errors stick to the graph. */
void tw_differentiate(tw_graph *graph, const tw_seed *seeds, size_t seed_count,
                      tw_value *const *sources, size_t source_count, tw_value **out_gradients);

#endif
