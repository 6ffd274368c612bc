/* One sweep of one pattern over a graph: who uses each value, and replacing values in place.
 *
 * A pattern sees the graph as it was when the sweep began. It builds with the ordinary builders,
 * and only once it is sure of a match. */
#ifndef TW_PATTERNS_MATCHER_H
#define TW_PATTERNS_MATCHER_H

#include "core/graph/graph.h"

typedef struct tw_matcher tw_matcher;
typedef void (*tw_pattern)(tw_matcher *matcher, const tw_node *anchor);

/* Tries the pattern at each live node, whose site new nodes take. The rest is as for
 * tw_recognize_patterns. */
void tw_sweep_pattern(tw_graph *graph, tw_pattern pattern, tw_value **kept, size_t kept_count);

/* One input of a live node. */
typedef struct tw_use {
    const tw_node *node;
    const struct tw_use *next;
} tw_use;

/* These take values that are older than the sweep. */

/* In the order of the nodes. NULL if there are none. */
const tw_use *tw_first_use(const tw_matcher *matcher, const tw_value *value);
/* Counts effects and kept values too. */
size_t tw_use_count(const tw_matcher *matcher, const tw_value *value);
/* NULL unless the value has just one use, and that is by a node. */
const tw_node *tw_sole_user(const tw_matcher *matcher, const tw_value *value);

/* True the first time in the sweep that it is asked of this value. */
bool tw_is_first_visit(tw_matcher *matcher, const tw_value *value);

/* Whether the ONNX node or loss that made the node checks its data. */
bool tw_is_checked(const tw_matcher *matcher, const tw_node *node);

/* Has all users of a computed value read another of its type and shape. The nodes of one match go
 * before the first node that has an output replaced, so they must not read anything later. */
void tw_replace(tw_matcher *matcher, const tw_value *value, tw_value *replacement);

#endif
