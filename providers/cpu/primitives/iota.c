/* Iota. A task is one element. */
#include "kernels.h"

typedef struct iota_plan {
    tw_cpu_schedule schedule;
    int64_t stride;
} iota_plan;

static void count_up(const tw_cpu_share *share)
{
    int64_t stride = ((const iota_plan *)share->plan)->stride;
    int64_t *y = share->operands[0];
    for (int64_t i = share->begin, end = share->end; i < end; i++)
        y[i * stride] = i;
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_layout *y = &node->outputs[0];
    iota_plan plan = {.stride = y->strides[0]};
    plan.schedule.passes[0] =
        (tw_cpu_pass){count_up, tw_cpu_work_plan(device->threads, y->dims[0], 1)};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_iota = TW_CPU_KERNEL(TW_OP_IOTA, tw_cpu_supports_any, prepare);
