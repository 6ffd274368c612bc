/* A sliding window over exactly three axes, of which the first ones may have size 1. */
#ifndef TW_CPU_DNN_GENERAL_GEOMETRY_H
#define TW_CPU_DNN_GENERAL_GEOMETRY_H

#include "dnn/problem.h"

typedef struct tw_window_axis {
    int64_t inputs, outputs;
    int64_t taps, stride, dilation, pad;
} tw_window_axis;

typedef struct tw_geometry {
    tw_window_axis depth, height, width;
    int64_t inputs, outputs; /* the elements in one channel of x and of y */
} tw_geometry;

tw_geometry tw_geometry_of(const tw_problem *problem);

/* Where along x a tap of an output lies; outside 0 to inputs - 1 for padding. */
static inline int64_t tw_tap_position(const tw_window_axis *axis, int64_t output, int64_t tap)
{
    return output * axis->stride + tap * axis->dilation - axis->pad;
}

/* Access to arrays of f32 or f64. A sum of two f32 that passes through double rounds the same. */

static inline double tw_real_load(tw_dtype dtype, const void *array, int64_t index)
{
    return dtype == TW_F32 ? ((const float *)array)[index] : ((const double *)array)[index];
}

static inline void tw_real_store(tw_dtype dtype, void *array, int64_t index, double value)
{
    if (dtype == TW_F32)
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

static inline void tw_real_add(tw_dtype dtype, void *array, int64_t index, double value)
{
    tw_real_store(dtype, array, index, tw_real_load(dtype, array, index) + value);
}

#endif
