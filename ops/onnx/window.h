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

#endif
