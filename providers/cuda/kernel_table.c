#include "kernel_table.h"

#include "blas/blas.h"
#include "dnn/dnn.h"
#include "elementwise/elementwise.h"
#include "messages.h"
#include "optimizers/optimizers.h"
#include "reductions/reductions.h"
#include "rows/rows.h"

const tw_kernel_def *const tw_cuda_kernels[] = {
    /* elementwise/ */
    &tw_cuda_copy_kernel,
    &tw_cuda_elementwise_kernel,
    &tw_cuda_gelu_kernel,
    &tw_cuda_gelu_gradient_kernel,
    &tw_cuda_dropout_kernel,
    &tw_cuda_iota_kernel,
    &tw_cuda_random_kernel,

    /* reductions/ */
    &tw_cuda_reduce_kernel,
    &tw_cuda_wide_sum_kernel,
    &tw_cuda_scan_kernel,
    &tw_cuda_sort_kernel,
    &tw_cuda_gather_kernel,
    &tw_cuda_scatter_kernel,

    /* rows/ */
    &tw_cuda_softmax_kernel,
    &tw_cuda_softmax_gradient_kernel,
    &tw_cuda_cross_entropy_kernel,
    &tw_cuda_cross_entropy_gradient_kernel,
    &tw_cuda_layer_norm_kernel,
    &tw_cuda_layer_norm_gradient_kernel,
    &tw_cuda_rms_norm_kernel,
    &tw_cuda_rms_norm_gradient_kernel,
    &tw_cuda_group_norm_kernel,
    &tw_cuda_group_norm_gradient_kernel,

    /* optimizers/ */
    &tw_cuda_sgd_kernel,
    &tw_cuda_adam_kernel,
    &tw_cuda_lamb_kernel,
    &tw_cuda_gradient_norm_kernel,

    /* blas/ */
    &tw_cuda_matmul_kernel,
    &tw_cuda_fused_matmul_kernel,
    &tw_cuda_attention_kernel,
    &tw_cuda_attention_gradient_kernel,
    &tw_cuda_linear_cross_entropy_kernel,
    &tw_cuda_linear_cross_entropy_gradient_kernel,
    &tw_cuda_linear_cross_entropy_with_gradient_kernel,

    /* dnn/ */
    &tw_cuda_conv_kernel,
    &tw_cuda_conv_input_gradient_kernel,
    &tw_cuda_conv_weight_gradient_kernel,
    &tw_cuda_pool_kernel,
    &tw_cuda_max_pool_gradient_kernel,
    &tw_cuda_mean_pool_gradient_kernel,
    &tw_cuda_batch_norm_kernel,
    &tw_cuda_batch_norm_gradient_kernel,
    &tw_cuda_batch_norm_relu_kernel,
    &tw_cuda_batch_norm_relu_gradient_kernel,
};

const size_t tw_cuda_kernel_count = TW_CUDA_COUNT_OF(tw_cuda_kernels);
