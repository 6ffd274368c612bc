#include "kernels.h"

static bool declines(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    return tw_cpu_decline(out_reason, "%s is decomposed", node->op);
}

const tw_kernel_def tw_cpu_linear_cross_entropy =
    TW_CPU_KERNEL(TW_OP_LINEAR_CROSS_ENTROPY, declines, NULL);
const tw_kernel_def tw_cpu_linear_cross_entropy_gradient =
    TW_CPU_KERNEL(TW_OP_LINEAR_CROSS_ENTROPY_GRADIENT, declines, NULL);
const tw_kernel_def tw_cpu_linear_cross_entropy_with_gradient =
    TW_CPU_KERNEL(TW_OP_LINEAR_CROSS_ENTROPY_WITH_GRADIENT, declines, NULL);
