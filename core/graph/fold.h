/* Computing values while the graph is being built, with the ops' evaluators. */
#ifndef TW_GRAPH_FOLD_H
#define TW_GRAPH_FOLD_H

#include "core/graph/graph.h"

/* Turns the outputs of a node that is not yet in the graph into constants, if its inputs are
 * constants and the work is small. Returns whether it did. */
bool tw_fold_node(tw_node *node);

/* The dense, perhaps unaligned elements of a value that decides a shape or an attribute. They last
 * as long as the graph. Inputs that the value depends on are marked as specialized. If it depends
 * on a variable or on more than budget.h allows (TW_UNSUPPORTED), or on an input without data
 * (TW_NOT_FOUND), fails the graph and returns NULL; the error calls the value by role, such as
 * "the shape". */
const void *tw_value_resolve(tw_value *value, const char *role);

/* The value whose elements this one shows through any views, or itself if it is no view. */
const tw_value *tw_value_behind_views(const tw_value *value);

/* Whether every element is one known number, as in a broadcast scalar constant. A constant is read
 * once, and then keeps its answer. */
bool tw_value_is_uniform(const tw_value *value, tw_scalar *out_element);

#endif
