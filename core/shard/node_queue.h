/* Visiting some of a graph's nodes against the flow, in time that does not depend on the others. */
#ifndef TW_SHARD_NODE_QUEUE_H
#define TW_SHARD_NODE_QUEUE_H

#include "core/graph/graph.h"

/* A heap, in the nodes' graph. Empty when zeroed. */
typedef TW_VECTOR(const tw_node *) tw_node_queue;

/* False when memory runs out. */
TW_MUST_USE bool tw_node_queue_add(tw_node_queue *queue, const tw_node *node);

/* Removes the node with the highest id, however often it was added. NULL if there is none. */
const tw_node *tw_node_queue_take_latest(tw_node_queue *queue);

#endif
