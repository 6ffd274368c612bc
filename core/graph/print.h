/* A graph as text, for people and tests. */
#ifndef TW_GRAPH_PRINT_H
#define TW_GRAPH_PRINT_H

#include "core/base/text.h"
#include "core/graph/graph.h"

const char *tw_segment_name(tw_segment segment);

/* Appends a line for each node and effect, such as
 *     %5 f32[4, 10] = matmul(input, %4)  # forward, Gemm 'fc'
 * with any attributes in braces after the inputs. */
void tw_graph_print(const tw_graph *graph, tw_text *text);

#endif
