#include "kernels.h"

static bool declines(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    return tw_cpu_decline(out_reason, "%s is decomposed", node->op);
}

const tw_kernel_def tw_cpu_gelu = TW_CPU_KERNEL(TW_OP_GELU, declines, NULL);
const tw_kernel_def tw_cpu_gelu_gradient = TW_CPU_KERNEL(TW_OP_GELU_GRADIENT, declines, NULL);
