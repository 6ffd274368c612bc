/* Finding chains of nodes, each of which alone reads the one before, in a differentiated step. */
#ifndef TW_PASSES_CHAINS_H
#define TW_PASSES_CHAINS_H

#include "core/graph/rewrite.h"

typedef struct tw_readers {
    size_t count; /* of inputs and effects that are the value */
    const tw_node *last;
} tw_readers;

/* By the ids of the source's values. NULL on failure. */
const tw_readers *tw_find_readers(tw_rewriter *rewriter);

/* The node that reads the value, if nothing else does and it reads it once; otherwise NULL. */
static inline const tw_node *tw_sole_reader(const tw_readers *readers, const tw_value *value)
{
    return readers[value->id].count == 1 ? readers[value->id].last : NULL;
}

/* Whether the node applies this one operation to its inputs, in order. Under mixed precision it may
 * widen them first. */
bool tw_node_applies(const tw_node *node, tw_opcode opcode);

#endif
