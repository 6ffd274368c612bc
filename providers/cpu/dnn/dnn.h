/* Matmul, convolution and pooling. oneDNN and OpenBLAS carry them out, except for the shapes where
 * the provider's own methods are faster. */
#ifndef TW_CPU_DNN_DNN_H
#define TW_CPU_DNN_DNN_H

#include "device.h"

/* The libraries' state for one device. */
typedef struct tw_dnn tw_dnn;

tw_code tw_dnn_create(tw_dnn **out_dnn, tw_message *out_error);
/* Accepts NULL. */
void tw_dnn_destroy(tw_dnn *dnn);
/* Such as "oneDNN 2.6.3, OpenBLAS 0.3.21". */
void tw_dnn_describe(tw_message *out_libraries);
/* Whether the kernels below can use the processor's own bf16 instructions. */
bool tw_dnn_has_fast_bf16(void);
/* The entry of the provider's table. */
bool tw_dnn_prefers_channels_last(tw_device *device, const tw_node_view *node);

extern const tw_kernel_def tw_cpu_matmul, tw_cpu_fused_matmul;
extern const tw_kernel_def tw_cpu_conv, tw_cpu_conv_input_gradient, tw_cpu_conv_weight_gradient;
extern const tw_kernel_def tw_cpu_pool, tw_cpu_max_pool_gradient, tw_cpu_mean_pool_gradient;

#endif
