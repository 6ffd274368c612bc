/* What convolution and pooling through oneDNN share. */
#ifndef TW_CPU_DNN_ONEDNN_WINDOW_H
#define TW_CPU_DNN_ONEDNN_WINDOW_H

#include "dnn/onednn/sequence.h"

typedef struct tw_onednn_window {
    dnnl_dims_t sizes, strides;
    dnnl_dims_t gaps; /* oneDNN's dilation, which is 0 for adjacent taps */
    dnnl_dims_t pads_begin, pads_end;
} tw_onednn_window;

/* Returns false for a window that oneDNN's generated code is not to be trusted with. */
bool tw_onednn_window_of(const tw_problem *problem, tw_onednn_window *out_window);

/* The format of a dense or channels-last operand, with oneDNN's own strides for axes of size 1. One
 * that is both counts as channels-last if the caller prefers that. */
tw_format tw_onednn_image_format(tw_sequence *sequence, const tw_layout *layout,
                                 bool prefers_channels_last);

#endif
