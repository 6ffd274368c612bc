/* What the ops over batches of token sequences share. */
#ifndef TW_OPS_ONNX_TOKENS_H
#define TW_OPS_ONNX_TOKENS_H

#include "ops/onnx/lowering.h"

/* Fails and returns false unless input 0 is a float, and each input from begin to end - 1 that is
 * present has its type. */
bool tw_tokens_expect_floats(tw_lowering *lowering, size_t begin, size_t end);

/* Makes an input [batch, length, heads * size] into [batch, length, heads, size]. The attribute
 * gives the number of heads. */
tw_value *tw_tokens_unpack_heads(tw_lowering *lowering, size_t index, const char *attribute);

/* An input that holds an integer for each sequence, as i64 [batch]. */
tw_value *tw_tokens_per_sequence(tw_lowering *lowering, size_t index, int64_t batch);
/* The same, with a check at each step that they are from 0 to most. subject names one of them. */
tw_value *tw_tokens_checked_counts(tw_lowering *lowering, size_t index, int64_t batch, int64_t most,
                                   const char *subject);

#endif
