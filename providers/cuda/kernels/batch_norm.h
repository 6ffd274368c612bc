/* The arguments of batch_norm.cu. */
#ifndef TW_CUDA_KERNELS_BATCH_NORM_H
#define TW_CUDA_KERNELS_BATCH_NORM_H

#include "divisor.h"
#include "summaries.h"

enum {
    TW_CUDA_BATCH_NORM_THREADS = 256
};

/* x is [rows, columns, run], counted in packs. In row-major order a column is a channel.
 * Channels-last, it is a pack of channels, and the run is 1.
 *
 * A block takes blockDim.x columns, and shares their packs with the other blocks along the grid's y
 * axis. Each leaves one partial result for a channel: they form [channels, splits]. */
typedef struct tw_cuda_batch_norm_arguments {
    int64_t rows, columns;
    tw_cuda_divisor run;
    int64_t channels;
    int32_t splits;
    int32_t is_channels_last;
    int32_t has_relu;
    float epsilon;
    float share; /* of one element in its channel's mean */
} tw_cuda_batch_norm_arguments;

#endif
