/* Planning the kernels of plan.h. */
#include <string.h>

#include "channel_norm/plan.h"

enum {
    /* The rows are cut into parts until there are this many tasks, or they get this small. */
    ENOUGH_TASKS = 256,
    SMALLEST_PART = 16384,
    /* With this many groups for each thread, whole groups make even shares. */
    ENOUGH_GROUPS = 8,
    /* The cost of a channel's coefficients, in the units of tw_cpu_work_plan. */
    CHANNEL_COST = 32,
};

/* All three steps on one group after another, which stays in the cache. Each task is one slot. */
static void normalize_groups(const tw_cpu_share *share)
{
    const tw_norm_plan *plan = share->plan;
    for (int64_t group = share->begin; group < share->end; group++) {
        tw_cpu_share tasks = *share, groups = *share;
        tasks.begin = group * plan->group_size;
        tasks.end = tasks.begin + plan->group_size;
        groups.begin = group;
        groups.end = group + 1;
        tw_norm_sum_moments(&tasks);
        tw_norm_find_coefficients(&groups);
        tw_norm_apply_coefficients(&tasks);
    }
}

static bool has_groups(const tw_node_view *node)
{
    return strcmp(node->op, TW_OP_GROUP_NORM) == 0 ||
           strcmp(node->op, TW_OP_GROUP_NORM_GRADIENT) == 0;
}

static void plan_geometry(tw_norm_plan *plan, const tw_node_view *node)
{
    const tw_layout *x = &node->inputs[X];
    plan->samples = has_groups(node) ? x->dims[0] : 1;
    plan->channels = x->dims[1];
    plan->slots = plan->samples * plan->channels;
    plan->groups = has_groups(node) ? plan->samples * plan->attributes.groups : plan->channels;
    plan->group_size = has_groups(node) ? plan->channels / plan->attributes.groups : 1;

    int64_t slot_count = tw_cpu_line_count(x, 1) / tw_cpu_max(plan->samples, 1);
    plan->plane = tw_cpu_max(plan->channels > 1 ? x->strides[1] : slot_count, 1);
    plan->rows = slot_count / plan->plane;
    plan->width = plan->plane == 1 ? tw_cpu_max(tw_cpu_min(plan->channels, TW_CPU_TILE), 1) : 1;
    plan->blocks = tw_cpu_pieces(plan->channels, plan->width);

    int64_t parts = tw_cpu_min(ENOUGH_TASKS / tw_cpu_max(plan->samples * plan->blocks, 1),
                               slot_count * plan->width / SMALLEST_PART);
    plan->parts = tw_cpu_max(tw_cpu_min(parts, plan->rows), 1);
    plan->part_rows = tw_cpu_pieces(plan->rows, plan->parts);

    bool are_rows_adjacent = plan->plane == 1 && plan->blocks == 1;
    int64_t strip_rows = are_rows_adjacent ? TW_CPU_TILE / plan->width : 1;
    plan->strip_rows = tw_cpu_max(tw_cpu_min(strip_rows, plan->part_rows), 1);
}

static tw_cpu_schedule plan_schedule(const tw_norm_plan *plan, int threads)
{
    int64_t task_cost = 3 * plan->part_rows * plan->width * plan->plane;
    int64_t channel_cost = CHANNEL_COST + 2 * plan->parts;
    tw_cpu_pass parameters = {0};
    if (plan->attributes.wanted & (TW_NORM_DSCALE | TW_NORM_DBIAS))
        parameters = (tw_cpu_pass){tw_norm_sum_over_samples,
                                   tw_cpu_work_plan(threads, plan->channels, 2 * plan->samples)};

    if (plan->width == 1 && plan->parts == 1 && plan->groups / threads >= ENOUGH_GROUPS) {
        int64_t cost = plan->group_size * (2 * task_cost + channel_cost);
        return (tw_cpu_schedule){
            {{normalize_groups, tw_cpu_work_plan(threads, plan->groups, cost)}, parameters}};
    }
    tw_cpu_work tasks =
        tw_cpu_work_plan(threads, plan->samples * plan->parts * plan->blocks, task_cost);
    tw_cpu_work groups = tw_cpu_work_plan(threads, plan->groups, plan->group_size * channel_cost);
    return (tw_cpu_schedule){{
        {tw_norm_sum_moments, tasks},
        {tw_norm_find_coefficients, groups},
        {tw_norm_apply_coefficients, tasks},
        parameters,
    }};
}

static bool is_gradient(const tw_node_view *node)
{
    return node->input_count > DY;
}

static bool has_relu(const tw_node_view *node)
{
    return strcmp(node->op, TW_OP_BATCH_NORM_RELU) == 0 ||
           strcmp(node->op, TW_OP_BATCH_NORM_RELU_GRADIENT) == 0;
}

static bool is_shaped_like_x(const tw_node_view *node, size_t operand)
{
    if (operand >= node->input_count)
        return operand - node->input_count == Y || operand - node->input_count == DADDEND;
    return operand == X || operand >= (is_gradient(node) ? DY : ADDEND);
}

/* Operands shaped like x must be packed like it, and the others dense. */
static bool has_fitting_layouts(const tw_node_view *node)
{
    const tw_layout *x = &node->inputs[X];
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tw_layout *operand = tw_cpu_operand(node, i);
        bool is_like_x = is_shaped_like_x(node, i);
        if (tw_cpu_count(operand) > 0 &&
            !(is_like_x ? tw_cpu_is_packed_like(operand, x) : tw_cpu_is_dense(operand)))
            return false;
    }
    bool keeps_samples_together = tw_cpu_count(x) == x->dims[0] * x->strides[0];
    return !has_groups(node) || keeps_samples_together || tw_cpu_count(x) == 0;
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (!has_fitting_layouts(node))
        return tw_cpu_decline(out_reason, "the operands of %s have gaps or differ in layout",
                              node->op);
    return tw_cpu_supports_up_to_f32(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    tw_norm_plan plan = {
        .vectors = vectors,
        .type = tw_cpu_floats_of(vectors, node->inputs[X].dtype),
        .input_count = node->input_count,
        .is_gradient = is_gradient(node),
        .rectifies = has_relu(node),
        .attributes = *(const tw_norm_attributes *)node->attributes,
    };
    plan_geometry(&plan, node);
    plan.schedule = plan_schedule(&plan, device->threads);
    *out_scratch_bytes = tw_norm_workspace_bytes(&plan);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_batch_norm = TW_CPU_KERNEL(TW_OP_BATCH_NORM, supports, prepare);
const tw_kernel_def tw_cpu_batch_norm_gradient =
    TW_CPU_KERNEL(TW_OP_BATCH_NORM_GRADIENT, supports, prepare);
const tw_kernel_def tw_cpu_batch_norm_relu =
    TW_CPU_KERNEL(TW_OP_BATCH_NORM_RELU, supports, prepare);
const tw_kernel_def tw_cpu_batch_norm_relu_gradient =
    TW_CPU_KERNEL(TW_OP_BATCH_NORM_RELU_GRADIENT, supports, prepare);
const tw_kernel_def tw_cpu_group_norm = TW_CPU_KERNEL(TW_OP_GROUP_NORM, supports, prepare);
const tw_kernel_def tw_cpu_group_norm_gradient =
    TW_CPU_KERNEL(TW_OP_GROUP_NORM_GRADIENT, supports, prepare);
