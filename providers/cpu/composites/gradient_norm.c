/* The gradient norm: the squares are summed by blocks into scratch, and the blocks' sums in order.
 */
#include <math.h>
#include <stdlib.h>

#include "composites/blocks.h"
#include "kernels.h"
#include "subnormals.h"
#include "vector/vectors.h"

typedef struct gradient_norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    size_t input_count;
    int64_t block_count;
    tw_cpu_blocked_tensor inputs[];
} gradient_norm_plan;

static void sum_blocks(const tw_cpu_share *share)
{
    const gradient_norm_plan *plan = share->plan;
    double *sums = share->scratch;
    tw_cpu_float_mode mode = tw_cpu_flush_subnormals();
    tw_cpu_block block = {0};
    for (int64_t index = share->begin; index < share->end; index++) {
        block = tw_cpu_block_at(plan->inputs, index, block.tensor);
        const float *gradient = share->operands[block.tensor];
        sums[index] = plan->vectors->sum_of_squares(gradient + block.first, 0, block.count);
    }
    tw_cpu_restore_float_mode(mode);
}

static void find_norm(const tw_cpu_share *share)
{
    const gradient_norm_plan *plan = share->plan;
    const double *sums = share->scratch;
    double total = 0;
    for (int64_t index = 0; index < plan->block_count; index++)
        total += sums[index];
    *(float *)share->operands[plan->input_count] = (float)sqrt(total);
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count; i++) {
        if (!tw_cpu_is_packed_like(&node->inputs[i], &node->inputs[i]))
            return tw_cpu_decline(out_reason, "operand %zu of %s has gaps", i, node->op);
    }
    return tw_cpu_supports_f32(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    gradient_norm_plan *plan = calloc(1, sizeof *plan + node->input_count * sizeof plan->inputs[0]);
    if (!plan)
        return tw_cpu_out_of_memory(out_error);
    tw_cpu_blocking blocking =
        tw_cpu_cut_into_blocks(plan->inputs, node->inputs, node->input_count, 1);
    plan->vectors = tw_cpu_vectors_of(device);
    plan->input_count = node->input_count;
    plan->block_count = blocking.count;
    plan->schedule = (tw_cpu_schedule){{
        {sum_blocks, tw_cpu_work_plan(device->threads, blocking.count, blocking.mean_size)},
        {find_norm, tw_cpu_work_plan(device->threads, 1, blocking.count)},
    }};
    *out_scratch_bytes = blocking.count * sizeof(double);
    *out_kernel = (tw_kernel *)plan;
    return TW_OK;
}

const tw_kernel_def tw_cpu_gradient_norm = TW_CPU_KERNEL(TW_OP_GRADIENT_NORM, supports, prepare);
