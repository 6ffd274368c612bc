/* Uniform random numbers, and dropout, which draws the same ones. A task is one tile. */
#include "kernels.h"
#include "port.h"

_Static_assert(TW_CPU_TILE % TW_CPU_RANDOM_BLOCK == 0, "tiles must start blocks");

/* The cost of a number, in the units of tw_cpu_work_plan. */
enum {
    DRAW_COST = 8
};

typedef struct random_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    int64_t count;
    uint64_t stream;

    /* For dropout. */
    float ratio, scale;
    tw_cpu_port x, y;
} random_plan;

static random_plan plan_draws(const tw_device *device, const tw_node_view *node, uint64_t stream,
                              tw_cpu_worker *worker)
{
    int64_t count = tw_cpu_count(&node->outputs[0]);
    tw_cpu_work work = tw_cpu_work_plan(device->threads, tw_cpu_pieces(count, TW_CPU_TILE),
                                        DRAW_COST * TW_CPU_TILE);
    return (random_plan){.schedule.passes = {{worker, work}},
                         .vectors = tw_cpu_vectors_of(device),
                         .count = count,
                         .stream = stream};
}

static void draw(const tw_cpu_share *share)
{
    const random_plan *plan = share->plan;
    const uint64_t *key = share->operands[0];
    float *y = share->operands[1];
    tw_cpu_range range = tw_cpu_share_range(share, TW_CPU_TILE, plan->count);
    plan->vectors->uniform(y + range.begin, *key, plan->stream, range.begin,
                           range.end - range.begin);
}

static tw_code prepare_random(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                              size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_random_attributes *attributes = node->attributes;
    random_plan plan = plan_draws(device, node, attributes->stream, draw);
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_random =
    TW_CPU_KERNEL(TW_OP_RANDOM, tw_cpu_supports_dense_f32, prepare_random);

static void drop_out(const tw_cpu_share *share)
{
    const random_plan *plan = share->plan;
    const uint64_t *key = share->operands[1];
    tw_cpu_dropping dropping = {*key, plan->stream, plan->ratio, plan->scale};
    tw_cpu_range range = tw_cpu_share_range(share, TW_CPU_TILE, plan->count);

    for (int64_t position = range.begin; position < range.end; position += TW_CPU_TILE) {
        tw_cpu_tile buffer;
        int64_t count = tw_cpu_min(range.end - position, TW_CPU_TILE);
        const float *x = tw_cpu_port_read(&plan->x, share->operands[0], position, count, &buffer);
        float *y = tw_cpu_port_place(&plan->y, share->operands[2], position, &buffer);
        plan->vectors->drop(&dropping, y, x, position, count);
        tw_cpu_port_write(&plan->y, share->operands[2], position, count, y);
    }
}

static tw_code prepare_dropout(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                               size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_dropout_attributes *attributes = node->attributes;
    random_plan plan = plan_draws(device, node, attributes->stream, drop_out);
    plan.ratio = (float)attributes->ratio;
    plan.scale = (float)(1 / (1 - attributes->ratio));
    tw_cpu_order order = tw_cpu_order_row_major(node->inputs);
    plan.x = tw_cpu_port_for_input(plan.vectors, node->inputs, &order, TW_F32);
    plan.y = tw_cpu_port_for_output(plan.vectors, node->outputs, &order, TW_F32);
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_dropout =
    TW_CPU_KERNEL(TW_OP_DROPOUT, tw_cpu_supports_up_to_f32, prepare_dropout);
