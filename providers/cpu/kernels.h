/* The kernels other than matmul, convolution and pooling, which are in dnn/dnn.h, and the entries
 * that kernels have in common. */
#ifndef TW_CPU_KERNELS_H
#define TW_CPU_KERNELS_H

#include "device.h"
#include "parallel.h"

/* Primitives, which take every type, and inputs with any strides. */
extern const tw_kernel_def tw_cpu_copy, tw_cpu_elementwise;
extern const tw_kernel_def tw_cpu_reduce, tw_cpu_arg_reduce, tw_cpu_scan, tw_cpu_sort;
extern const tw_kernel_def tw_cpu_gather, tw_cpu_scatter, tw_cpu_iota, tw_cpu_random;

/* Composites, which compute in f32 and leave f64 to the primitives. These take f16 and bf16 too. */
extern const tw_kernel_def tw_cpu_softmax, tw_cpu_softmax_gradient;
extern const tw_kernel_def tw_cpu_cross_entropy, tw_cpu_cross_entropy_gradient;
extern const tw_kernel_def tw_cpu_batch_norm, tw_cpu_batch_norm_gradient;
extern const tw_kernel_def tw_cpu_batch_norm_relu, tw_cpu_batch_norm_relu_gradient;
extern const tw_kernel_def tw_cpu_group_norm, tw_cpu_group_norm_gradient;
extern const tw_kernel_def tw_cpu_layer_norm, tw_cpu_layer_norm_gradient;
extern const tw_kernel_def tw_cpu_rms_norm, tw_cpu_rms_norm_gradient;
extern const tw_kernel_def tw_cpu_gelu, tw_cpu_gelu_gradient;
extern const tw_kernel_def tw_cpu_attention, tw_cpu_attention_gradient;
extern const tw_kernel_def tw_cpu_linear_cross_entropy, tw_cpu_linear_cross_entropy_gradient;
extern const tw_kernel_def tw_cpu_linear_cross_entropy_with_gradient;
extern const tw_kernel_def tw_cpu_dropout;
/* These take f32 alone, and treat subnormals as zeros where those are slow. */
extern const tw_kernel_def tw_cpu_sgd, tw_cpu_adam, tw_cpu_lamb, tw_cpu_gradient_norm;

/* ---- For supports ---- */

/* Counts the inputs and then the outputs. */
const tw_layout *tw_cpu_operand(const tw_node_view *node, size_t index);

/* Whether every operand has a known type. */
bool tw_cpu_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason);
/* Whether every float operand is f32. */
bool tw_cpu_supports_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason);
/* The same, and whether every operand is dense and row-major. */
bool tw_cpu_supports_dense_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason);
/* Whether every float operand is f32, bf16 or f16. */
bool tw_cpu_supports_up_to_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason);
/* The same, and whether every operand is dense and row-major. */
bool tw_cpu_supports_dense_up_to_f32(tw_device *device, const tw_node_view *node,
                                     tw_message *out_reason);

/* ---- For prepare, launch and release ---- */

/* Makes the kernel a copy of plan, which tw_cpu_release frees. */
tw_code tw_cpu_keep(const void *plan, size_t size, tw_kernel **out_kernel, tw_message *out_error);
tw_code tw_cpu_out_of_memory(tw_message *out_error);
void tw_cpu_release(tw_kernel *kernel);

/* What a launch does: one or more passes over the operands, each ending before the next starts. */
#define TW_CPU_MAX_PASSES 4

typedef struct tw_cpu_pass {
    tw_cpu_worker *worker; /* NULL skips the pass */
    tw_cpu_work work;
} tw_cpu_pass;

typedef struct tw_cpu_schedule {
    tw_cpu_pass passes[TW_CPU_MAX_PASSES];
} tw_cpu_schedule;

/* Launches a kernel whose plan begins with a tw_cpu_schedule. */
tw_code tw_cpu_launch(tw_kernel *kernel, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error);

/* The definition of such a kernel, and of one with its own way to launch and release. */
#define TW_CPU_KERNEL(op, supports, prepare) \
    TW_CPU_CUSTOM_KERNEL(op, supports, prepare, tw_cpu_launch, tw_cpu_release)
#define TW_CPU_CUSTOM_KERNEL(op, supports, prepare, launch, release)  \
    {                                                                 \
        sizeof(tw_kernel_def), op, supports, prepare, launch, release \
    }

#endif
