/* The methods for convolution and pooling that take only the problems which they are best at. */
#ifndef TW_CPU_DNN_WINDOW_METHODS_H
#define TW_CPU_DNN_WINDOW_METHODS_H

#include "dnn/problem.h"

/* bf16, on a processor that multiplies it faster than f32. */
extern const tw_method tw_onednn_bf16_conv;

/* 3x3 windows of stride 1 over channels-last f32. The first also takes the input's gradient. */
extern const tw_method tw_winograd_conv, tw_winograd_weight_gradient;

/* Over channels-last images of one or two axes, in any float type but f64. */
extern const tw_method tw_banded_max_pool_gradient;

#endif
