/* Convolution and pooling nodes for tests of the CPU provider. */
#ifndef TW_TESTS_CPU_WINDOWS_H
#define TW_TESTS_CPU_WINDOWS_H

#include "tests/cpu/direct.h"

typedef enum tw_windowed_op {
    TW_WINDOWED_CONV,
    TW_WINDOWED_CONV_INPUT_GRADIENT,
    TW_WINDOWED_CONV_WEIGHT_GRADIENT,
    TW_WINDOWED_MAX_POOL,
    TW_WINDOWED_MAX_POOL_GRADIENT,
    TW_WINDOWED_MEAN_POOL,
    TW_WINDOWED_MEAN_POOL_GRADIENT,
    TW_WINDOWED_OP_COUNT,
} tw_windowed_op;

/* The sizes of a convolution. Pooling keeps its groups * channels channels. */
typedef struct tw_windowed {
    tw_window window;
    int64_t input_sizes[TW_MAX_SPATIAL_RANK];
    int64_t images, groups;
    int64_t channels, filters; /* in one group */
} tw_windowed;

/* One image and group, under a square window with equal strides and pads. */
tw_windowed tw_windowed_square(int64_t channels, int64_t side, int64_t taps, int64_t stride,
                               int64_t pad);

tw_direct_case tw_windowed_case(tw_graph *graph, tw_windowed_op op, tw_dtype dtype,
                                const tw_windowed *sizes);

void tw_make_channels_last(tw_layout *layout);

#endif
