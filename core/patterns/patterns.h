/* Recognising, by their structure, the composites that exporters spell out in simpler ops. */
#ifndef TW_PATTERNS_PATTERNS_H
#define TW_PATTERNS_PATTERNS_H

#include "core/graph/fusion.h"
#include "core/graph/graph.h"

/* Rewrites, in place, a graph that has not been differentiated yet. What is replaced stays behind
 * as dead code, so no value is invalidated, but a replacement has no tally.
 *
 * A value is live if a result, an assignment or a check needs it, or one of the kept values, which
 * are those that the caller will go on to use. Each of these is updated, unless it is NULL. Errors
 * stick to the graph. */
void tw_recognize_patterns(tw_graph *graph, tw_fusions disabled, tw_value **kept,
                           size_t kept_count);

#endif
