/* GELU and its gradient, computed in f32 whatever the operands' type. A task is one tile. */
#include "kernels.h"
#include "port.h"

enum {
    MAX_INPUTS = 2,
    /* The cost of an element, in the units of tw_cpu_work_plan. */
    ELEMENT_COST = 8,
};

typedef struct gelu_plan {
    tw_cpu_schedule schedule;
    tw_cpu_span *span;
    size_t input_count;
    tw_cpu_port inputs[MAX_INPUTS], output;
} gelu_plan;

static void run_tiles(const tw_cpu_share *share)
{
    const gelu_plan *plan = share->plan;
    void *output = share->operands[plan->input_count];
    tw_cpu_range range = tw_cpu_share_range(share, TW_CPU_TILE, plan->output.walk.count);

    for (int64_t position = range.begin; position < range.end; position += TW_CPU_TILE) {
        int64_t count = tw_cpu_min(range.end - position, TW_CPU_TILE);
        tw_cpu_tile buffers[MAX_INPUTS];
        const void *args[MAX_INPUTS] = {NULL};
        for (size_t i = 0; i < plan->input_count; i++)
            args[i] = tw_cpu_port_read(&plan->inputs[i], share->operands[i], position, count,
                                       &buffers[i]);
        void *results = tw_cpu_port_place(&plan->output, output, position, &buffers[0]);
        plan->span(results, args, count);
        tw_cpu_port_write(&plan->output, output, position, count, results);
    }
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    bool uses_tanh = ((const tw_gelu_attributes *)node->attributes)->uses_tanh != 0;
    bool is_gradient = node->input_count == MAX_INPUTS;
    tw_cpu_order order = tw_cpu_order_by_stride(node->outputs, TW_CPU_ALL_AXES);
    gelu_plan plan = {
        .span = is_gradient ? vectors->gelu_gradient[uses_tanh] : vectors->gelu[uses_tanh],
        .input_count = node->input_count,
        .output = tw_cpu_port_for_output(vectors, node->outputs, &order, TW_F32),
    };
    for (size_t i = 0; i < node->input_count; i++)
        plan.inputs[i] = tw_cpu_port_for_input(vectors, &node->inputs[i], &order, TW_F32);

    int64_t tiles = tw_cpu_pieces(plan.output.walk.count, TW_CPU_TILE);
    plan.schedule.passes[0] = (tw_cpu_pass){
        run_tiles, tw_cpu_work_plan(device->threads, tiles, ELEMENT_COST * TW_CPU_TILE)};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_gelu = TW_CPU_KERNEL(TW_OP_GELU, tw_cpu_supports_up_to_f32, prepare);
const tw_kernel_def tw_cpu_gelu_gradient =
    TW_CPU_KERNEL(TW_OP_GELU_GRADIENT, tw_cpu_supports_up_to_f32, prepare);
