/* Choosing the order in which a result's axes lie in memory. A result follows the node's inputs, so
 * that an order which a convolution or a transpose has started is kept without copies.
 *
 * A choice depends on the node and its inputs' strides alone. So a recomputed node gets the strides
 * that it had the first time, and with them the same rounding. */
#ifndef TW_PLAN_ORDERS_H
#define TW_PLAN_ORDERS_H

#include "core/device/target.h"
#include "core/graph/graph.h"

/* Takes dense layouts of a node's inputs and then its outputs, and reorders the outputs, and the
 * inputs that must match them. given holds the strides that the inputs have. Returns whether a
 * layout changed. The kernel may still decline. */
bool tw_propose_layouts(const tw_node *node, const tw_target *target, const tw_layout *given,
                        tw_layout *layouts);

/* Without gaps, but with the axes in the same order. Dense if an axis is broadcast. */
tw_layout tw_layout_packed(const tw_layout *layout);

/* Marks, by value id, what the host or the update reads. Those want row-major elements, which a
 * kernel that is free to choose had better write at once. None of them is ever recomputed. */
void tw_mark_row_major_values(const tw_graph *graph, bool *marks);

#endif
