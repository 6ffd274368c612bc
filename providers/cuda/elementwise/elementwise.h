/* Kernels in which each element stands alone, and the steps that other routines borrow. */
#ifndef TW_CUDA_ELEMENTWISE_H
#define TW_CUDA_ELEMENTWISE_H

#include "routine.h"

extern const tw_kernel_def tw_cuda_copy_kernel;
extern const tw_kernel_def tw_cuda_elementwise_kernel;
extern const tw_kernel_def tw_cuda_gelu_kernel;
extern const tw_kernel_def tw_cuda_gelu_gradient_kernel;
extern const tw_kernel_def tw_cuda_dropout_kernel;
extern const tw_kernel_def tw_cuda_iota_kernel;
extern const tw_kernel_def tw_cuda_random_kernel;

/* Takes any strides, as TW_OP_COPY does. If the types differ, it casts. */
void tw_cuda_add_copy(tw_cuda_builder *builder, tw_cuda_tensor source, tw_cuda_tensor target);
void tw_cuda_add_zeros(tw_cuda_builder *builder, tw_cuda_tensor target);

/* Runs a program as TW_OP_ELEMENTWISE does. operands holds the inputs and then the outputs. */
void tw_cuda_add_program(tw_cuda_builder *builder, const tw_instruction *program, size_t length,
                         const tw_cuda_tensor *operands, size_t input_count);

#endif
