/* What a norm and its gradient know of some of the elements that share statistics. */
#ifndef TW_CUDA_KERNELS_SUMMARIES_H
#define TW_CUDA_KERNELS_SUMMARIES_H

typedef struct tw_cuda_moments {
    float count, mean;
    float squares; /* the sum of the squared differences from the mean */
} tw_cuda_moments;

/* Sums of a gradient g, and of g times x less its mean, which may have been normalized. */
typedef struct __attribute__((aligned(8))) tw_cuda_gradient_sums {
    float plain, weighted;
} tw_cuda_gradient_sums;

#endif
