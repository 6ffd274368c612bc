/* What the kernels of the norms share with the provider. */
#ifndef TW_CUDA_KERNELS_NORMS_H
#define TW_CUDA_KERNELS_NORMS_H

#include "rows.h"
#include "summaries.h"

enum {
    /* The gradient of layer norm holds two rows and its columns' sums, and so fewer packs. */
    TW_CUDA_NORM_GRADIENT_PACKS = 2,
    /* The most threads in a block of group norm's kernels for channels-last images. */
    TW_CUDA_PIXEL_THREADS = 256,
};

typedef struct tw_cuda_parameter_sums_arguments {
    int64_t parts;
    int32_t channels;
} tw_cuda_parameter_sums_arguments;

typedef struct tw_cuda_layer_norm_arguments {
    tw_cuda_rows rows;
    float epsilon;
} tw_cuda_layer_norm_arguments;

/* Within a channel of a sample, both y and dx are
 *   (x - center) * x_factor + dy * dy_factor + offset */
typedef struct __attribute__((aligned(16))) tw_cuda_channel_formula {
    float center, x_factor, dy_factor, offset;
} tw_cuda_channel_formula;

typedef struct tw_cuda_group_norm_arguments {
    int32_t planes; /* samples times channels */
    int32_t channels, group_channels;
    int32_t pixels; /* in a plane */
    int32_t parts;  /* into which each plane is divided */
    float epsilon;
} tw_cuda_group_norm_arguments;

#endif
