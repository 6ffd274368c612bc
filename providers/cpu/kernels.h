/* The kernels that are written here rather than taken from a library, and their common entries. */
#ifndef TW_CPU_KERNELS_H
#define TW_CPU_KERNELS_H

#include "device.h"

extern const tw_kernel_def tw_cpu_copy;

/* For supports: whether every operand has a known type. */
bool tw_cpu_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason);

/* For prepare: makes the kernel a copy of plan, which tw_cpu_release frees. */
tw_code tw_cpu_keep(const void *plan, size_t size, tw_kernel **out_kernel, tw_message *out_error);
void tw_cpu_release(tw_kernel *kernel);

#endif
