/* Batch norm, group norm and their gradients, on channels-first or channels-last tensors. Batch
 * norm is taken as the group norm of one sample, the whole batch, with a group for each channel.
 *
 * All four take three steps: sum two moments of each channel in parts, turn each group's sums into
 * a few coefficients, and apply those to every element. The parts depend on the shape alone, and so
 * does the result. */
#include <math.h>
#include <string.h>

#include "composites/partial_sums.h"
#include "kernels.h"
#include "vector/vectors.h"
#include "walk.h"

/* The operands of the forward op, and of the gradient, which begins the same way. */
enum {
    X,
    SCALE,
    BIAS,
    Y,
    NEW_MEAN,
    NEW_VARIANCE
};
enum {
    MEAN = SCALE + 1,
    VARIANCE,
    DY,
    DX,
    DSCALE,
    DBIAS
};

enum {
    /* The rows are cut into parts until there are this many tasks, or they get this small. */
    ENOUGH_TASKS = 256,
    SMALLEST_PART = 16384,
    /* With this many groups for each thread, whole groups make even shares. */
    ENOUGH_GROUPS = 8,
    /* The cost of a channel's coefficients, in the units of tw_cpu_work_plan. */
    CHANNEL_COST = 32,
};

/* x is [samples, rows, channels, plane] in memory. A task is one part of a sample's rows for one
 * block of channels: up to a tile of them if plane is 1, and otherwise one. A slot is one channel
 * of one sample; slots and groups are numbered through all samples. */
typedef struct norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    bool is_gradient;
    tw_norm_attributes attributes;
    int64_t samples, rows, channels, plane;
    int64_t slots, groups, group_size;
    int64_t width, blocks;
    int64_t parts, part_rows;
} norm_plan;

/* ---- Scratch ---- */

typedef struct workspace {
    double *sums, *products; /* [parts, slots]; the first part comes to hold the totals */
    float *centers, *slopes, *offsets, *gains; /* [slots] */
} workspace;

static size_t workspace_bytes(const norm_plan *plan)
{
    return plan->slots * (2 * plan->parts * sizeof(double) + 4 * sizeof(float));
}

static workspace workspace_of(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = {.sums = share->scratch};
    space.products = space.sums + plan->parts * plan->slots;
    space.centers = (float *)(space.products + plan->parts * plan->slots);
    space.slopes = space.centers + plan->slots;
    space.offsets = space.slopes + plan->slots;
    space.gains = space.offsets + plan->slots;
    return space;
}

/* ---- Tasks ---- */

typedef struct task {
    int64_t part, slot, width;
    int64_t offset; /* of its channels in the sample's first row */
    tw_cpu_range rows;
} task;

static int64_t offset_of(const norm_plan *plan, int64_t slot)
{
    int64_t sample = slot / plan->channels, channel = slot % plan->channels;
    return (sample * plan->rows * plan->channels + channel) * plan->plane;
}

static task task_at(const norm_plan *plan, int64_t index)
{
    int64_t channel = index % plan->blocks * plan->width;
    int64_t sample = index / plan->blocks / plan->parts;
    task found = {
        .part = index / plan->blocks % plan->parts,
        .slot = sample * plan->channels + channel,
        .width = tw_cpu_min(plan->channels - channel, plan->width),
    };
    found.offset = offset_of(plan, found.slot);
    found.rows = (tw_cpu_range){found.part * plan->part_rows,
                                tw_cpu_min((found.part + 1) * plan->part_rows, plan->rows)};
    return found;
}

static int64_t start_of(const norm_plan *plan, const task *at, int64_t row)
{
    return at->offset + row * plan->channels * plan->plane;
}

static tw_cpu_strip strip_of(const tw_cpu_share *share, const task *at, int64_t row,
                             const float *centers)
{
    const norm_plan *plan = share->plan;
    int64_t start = start_of(plan, at, row);
    return (tw_cpu_strip){
        .count = at->width * plan->plane,
        .interleaved = plan->plane == 1,
        .x = (const float *)share->operands[X] + start,
        .dy = plan->is_gradient ? (const float *)share->operands[DY] + start : NULL,
        .centers = centers,
    };
}

/* What a task's moments are taken about. The mean is not yet known in the forward op, but a slot's
 * first element is near enough to it that the variance does not cancel. */
static const float *centers_of(const tw_cpu_share *share, const task *at, float *buffer)
{
    const norm_plan *plan = share->plan;
    if (!plan->is_gradient)
        return (const float *)share->operands[X] + at->offset;
    const float *means = share->operands[MEAN];
    if (plan->group_size == 1)
        return means + at->slot;
    for (int64_t i = 0; i < at->width; i++)
        buffer[i] = means[(at->slot + i) / plan->group_size];
    return buffer;
}

static double first_element(const tw_cpu_share *share, int64_t slot)
{
    const norm_plan *plan = share->plan;
    return plan->rows > 0 ? ((const float *)share->operands[X])[offset_of(plan, slot)] : 0;
}

/* ---- The first and the last step, on tasks ---- */

static void sum_moments(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    for (int64_t index = share->begin; index < share->end; index++) {
        task at = task_at(plan, index);
        /* On the stack, so that threads do not keep writing to one cache line. */
        double sums[TW_CPU_TILE], products[TW_CPU_TILE];
        size_t bytes = at.width * sizeof(double);
        memset(sums, 0, bytes);
        memset(products, 0, bytes);
        float buffer[TW_CPU_TILE];
        const float *centers = centers_of(share, &at, buffer);
        for (int64_t row = at.rows.begin; row < at.rows.end; row++) {
            tw_cpu_strip strip = strip_of(share, &at, row, centers);
            plan->vectors->moments(&strip, sums, products);
        }
        memcpy(space.sums + at.part * plan->slots + at.slot, sums, bytes);
        memcpy(space.products + at.part * plan->slots + at.slot, products, bytes);
    }
}

static void apply_coefficients(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    if (plan->is_gradient && !(plan->attributes.wanted & TW_NORM_DX))
        return;
    workspace space = workspace_of(share);
    float *out = share->operands[plan->is_gradient ? DX : Y];
    for (int64_t index = share->begin; index < share->end; index++) {
        task at = task_at(plan, index);
        for (int64_t row = at.rows.begin; row < at.rows.end; row++) {
            tw_cpu_strip strip = strip_of(share, &at, row, space.centers + at.slot);
            plan->vectors->normalize(&strip, space.slopes + at.slot, space.offsets + at.slot,
                                     space.gains + at.slot, out + start_of(plan, &at, row));
        }
    }
}

/* ---- The step between, on groups ---- */

static tw_cpu_range slots_of(const norm_plan *plan, int64_t group)
{
    return (tw_cpu_range){group * plan->group_size, (group + 1) * plan->group_size};
}

static void find_statistics(const tw_cpu_share *share, const workspace *space, int64_t group)
{
    const norm_plan *plan = share->plan;
    const float *scales = share->operands[SCALE], *biases = share->operands[BIAS];
    tw_cpu_range slots = slots_of(plan, group);
    double slot_count = (double)(plan->rows * plan->plane);
    double count = slot_count * (double)plan->group_size;

    double mean = 0, variance = 0;
    for (int64_t slot = slots.begin; slot < slots.end; slot++)
        mean += first_element(share, slot) * slot_count + space->sums[slot];
    mean /= count;
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        double shift = first_element(share, slot) - mean;
        variance += space->products[slot] + shift * (2 * space->sums[slot] + shift * slot_count);
    }
    variance = variance < 0 ? 0 : variance / count;
    ((float *)share->operands[NEW_MEAN])[group] = (float)mean;
    ((float *)share->operands[NEW_VARIANCE])[group] = (float)variance;

    double factor = 1 / sqrt(variance + plan->attributes.epsilon);
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->centers[slot] = (float)mean;
        space->slopes[slot] = (float)(scales[slot % plan->channels] * factor);
        space->offsets[slot] = biases[slot % plan->channels];
    }
}

/* With n the normalized x and g = dy * scale: dx = (g - mean(g) - n * mean(g * n)) / deviation.
 * Leaves each slot's sum of dy * n in products. */
static void find_slopes(const tw_cpu_share *share, const workspace *space, int64_t group)
{
    const norm_plan *plan = share->plan;
    const float *scales = share->operands[SCALE];
    const float *means = share->operands[MEAN], *variances = share->operands[VARIANCE];
    tw_cpu_range slots = slots_of(plan, group);
    double count = (double)(plan->rows * plan->plane * plan->group_size);
    double factor = count > 0 ? 1 / sqrt(variances[group] + plan->attributes.epsilon) : 0;

    double sum = 0, product = 0;
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->products[slot] *= factor;
        sum += scales[slot % plan->channels] * space->sums[slot];
        product += scales[slot % plan->channels] * space->products[slot];
    }
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->centers[slot] = means[group];
        space->gains[slot] = (float)(scales[slot % plan->channels] * factor);
        space->slopes[slot] = (float)(-factor * factor * product / count);
        space->offsets[slot] = (float)(-factor * sum / count);
    }
}

static void find_coefficients(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    tw_cpu_range slots = tw_cpu_share_range(share, plan->group_size, plan->slots);
    tw_cpu_add_rows(space.sums, plan->parts, plan->slots, slots);
    tw_cpu_add_rows(space.products, plan->parts, plan->slots, slots);
    for (int64_t group = share->begin; group < share->end; group++) {
        if (plan->is_gradient)
            find_slopes(share, &space, group);
        else
            find_statistics(share, &space, group);
    }
}

/* All three steps on one group after another, which stays in the cache. Each task is one slot. */
static void normalize_groups(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    for (int64_t group = share->begin; group < share->end; group++) {
        tw_cpu_share tasks = *share, groups = *share;
        tasks.begin = slots_of(plan, group).begin;
        tasks.end = slots_of(plan, group).end;
        groups.begin = group;
        groups.end = group + 1;
        sum_moments(&tasks);
        find_coefficients(&groups);
        apply_coefficients(&tasks);
    }
}

/* ---- The parameters' gradients, on channels ---- */

static void sum_over_samples(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    tw_cpu_range channels = {share->begin, share->end};
    if (plan->attributes.wanted & TW_NORM_DSCALE)
        tw_cpu_sum_rows(share->operands[DSCALE], space.products, plan->samples, plan->channels,
                        channels);
    if (plan->attributes.wanted & TW_NORM_DBIAS)
        tw_cpu_sum_rows(share->operands[DBIAS], space.sums, plan->samples, plan->channels,
                        channels);
}

/* ---- Planning ---- */

static bool has_groups(const tw_node_view *node)
{
    return strcmp(node->op, TW_OP_GROUP_NORM) == 0 ||
           strcmp(node->op, TW_OP_GROUP_NORM_GRADIENT) == 0;
}

static void plan_geometry(norm_plan *plan, const tw_node_view *node)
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
}

static tw_cpu_schedule plan_schedule(const norm_plan *plan, int threads)
{
    int64_t task_cost = 3 * plan->part_rows * plan->width * plan->plane;
    int64_t channel_cost = CHANNEL_COST + 2 * plan->parts;
    tw_cpu_pass parameters = {0};
    if (plan->attributes.wanted & (TW_NORM_DSCALE | TW_NORM_DBIAS))
        parameters = (tw_cpu_pass){sum_over_samples,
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
        {sum_moments, tasks},
        {find_coefficients, groups},
        {apply_coefficients, tasks},
        parameters,
    }};
}

static bool is_gradient(const tw_node_view *node)
{
    return node->input_count > DY;
}

/* Operands shaped like x must be packed like it, and the others dense. */
static bool has_fitting_layouts(const tw_node_view *node)
{
    const tw_layout *x = &node->inputs[X];
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tw_layout *operand = tw_cpu_operand(node, i);
        bool is_like_x = i == X || (is_gradient(node) ? i == DY || i == DX : i == Y);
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
    return tw_cpu_supports_f32(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    norm_plan plan = {
        .vectors = tw_cpu_vectors_of(device),
        .is_gradient = is_gradient(node),
        .attributes = *(const tw_norm_attributes *)node->attributes,
    };
    plan_geometry(&plan, node);
    plan.schedule = plan_schedule(&plan, device->threads);
    *out_scratch_bytes = workspace_bytes(&plan);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_batch_norm = TW_CPU_KERNEL(TW_OP_BATCH_NORM, supports, prepare);
const tw_kernel_def tw_cpu_batch_norm_gradient =
    TW_CPU_KERNEL(TW_OP_BATCH_NORM_GRADIENT, supports, prepare);
const tw_kernel_def tw_cpu_group_norm = TW_CPU_KERNEL(TW_OP_GROUP_NORM, supports, prepare);
const tw_kernel_def tw_cpu_group_norm_gradient =
    TW_CPU_KERNEL(TW_OP_GROUP_NORM_GRADIENT, supports, prepare);
