/* The invariants that every stage relies on. */
#ifndef TW_GRAPH_VERIFY_H
#define TW_GRAPH_VERIFY_H

#include "core/graph/graph.h"

/* Fails with TW_INTERNAL unless every value that is used belongs to the graph and is defined before
 * its use, and the segments are in order. */
TW_MUST_USE tw_status tw_graph_verify(const tw_graph *graph);

#endif
