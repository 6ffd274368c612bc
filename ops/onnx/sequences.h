/* Sequences exist only while a model is lowered: each is a list of tensors whose length is known.
 * Errors follow lowering.h. */
#ifndef TW_OPS_ONNX_SEQUENCES_H
#define TW_OPS_ONNX_SEQUENCES_H

#include "ops/onnx/lowering.h"

/* The most iterations of one loop, and the most parts that one tensor is cut into. */
#define TW_MOST_STEPS 100000

/* Empty when zeroed. Copies share their items, which never change, but each may be appended to. */
struct tw_onnx_sequence {
    tw_dtype dtype; /* TW_NO_DTYPE takes that of the first item */
    tw_value **items;
    size_t count, capacity;
};

/* A copy that lasts as long as the graph. */
tw_operand tw_onnx_sequence_operand(tw_graph *graph, tw_onnx_sequence sequence);
/* Fails, and gives an empty one, unless the input is a sequence. */
tw_onnx_sequence tw_lowering_sequence(tw_lowering *lowering, size_t index);

/* Takes constant time on average. */
void tw_onnx_sequence_append(tw_onnx_sequence *sequence, tw_value *item);

/* Fails as unsupported, and returns false, if a tensor would be cut into too many parts. */
bool tw_allow_steps(tw_graph *graph, uint64_t count);
/* Cuts an axis into parts of this size, of which the last may be smaller. */
tw_onnx_sequence tw_onnx_sequence_cut(tw_value *x, int axis, int64_t size);
/* Joins the items along a new axis, which may count from the end. There is at least one. */
tw_value *tw_onnx_sequence_stack(tw_lowering *lowering, tw_onnx_sequence sequence, int64_t axis);

#endif
