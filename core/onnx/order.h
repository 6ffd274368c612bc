/* Checking the names that connect nodes, and putting the nodes in an order in which they can run.
 */
#ifndef TW_ONNX_ORDER_H
#define TW_ONNX_ORDER_H

#include "core/onnx/parts.h"

/* Covers the main graph, subgraphs and functions. A node moves only to come before one that needs
 * it, so an order that is already valid stays. */
TW_MUST_USE tw_status tw_order_nodes(const tw_parts *parts, tw_arena *scratch);

#endif
