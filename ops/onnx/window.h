/* The attributes that convolutions and pooling share. */
#ifndef TW_OPS_ONNX_WINDOW_H
#define TW_OPS_ONNX_WINDOW_H

#include "ops/onnx/lowering.h"

/* Reads kernel_shape, strides, dilations, pads and auto_pad, for a window that slides over the
 * first input. weights is NULL for pooling, and otherwise the second input, which gives the
 * kernel's sizes. Returns false on failure. */
bool tw_lowering_window(tw_lowering *lowering, const tw_value *weights, tw_window *out_window);

/* The same window, with the padding at each end that gives ceil_mode its last position. */
tw_window tw_lowering_ceil_window(tw_lowering *lowering, const tw_window *window);

/* Reads the same attributes, with output_padding and output_shape, for a window that slides over
 * the output and has a position for each element of the first input. Gives the output's spatial
 * sizes, which may reach any distance past the last position. Returns false on failure. */
bool tw_lowering_transposed_window(tw_lowering *lowering, const tw_value *weights,
                                   tw_window *out_window, int64_t *out_sizes);

/* Reads strides, dilations and pads, for 1 to TW_MAX_RANK sizes. Returns false on failure. */
bool tw_lowering_block_window(tw_lowering *lowering, tw_integers block_shape,
                              tw_window *out_window);

/* The distance from the first tap of the first position to just past the last of the last. */
int64_t tw_window_reach(const tw_window *window, int axis, int64_t positions);

/* For each position of the window and each of its taps, in a tensor [positions..., taps...], the
 * row-major offset of the element that it meets in a plane of these sizes; -1 for padding. */
tw_value *tw_window_offsets(tw_graph *graph, const tw_window *window, const int64_t *sizes);

#endif
