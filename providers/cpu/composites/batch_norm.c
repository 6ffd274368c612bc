/* Training-mode batch norm and its gradient, on channels-first or channels-last tensors. Both make
 * three passes: sum two moments of each channel in parts, turn the sums into a few coefficients,
 * and apply those to every element. The parts depend on the shape alone, and so does the result. */
#include <math.h>
#include <string.h>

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
    /* The cost of a channel's coefficients, in the units of tw_cpu_work_plan. */
    CHANNEL_COST = 32,
};

/* x is [rows, channels, plane] in memory. A task is one part of the rows for one block of channels:
 * up to a tile of them if plane is 1, and otherwise one. */
typedef struct norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    bool is_gradient;
    double epsilon;
    int64_t rows, channels, plane;
    int64_t width, blocks;
    int64_t parts, part_rows;
} norm_plan;

/* ---- Scratch ---- */

typedef struct workspace {
    double *sums, *products;         /* [parts, channels] */
    float *slopes, *offsets, *gains; /* [channels] */
} workspace;

static size_t workspace_bytes(const norm_plan *plan)
{
    return plan->channels * (2 * plan->parts * sizeof(double) + 3 * sizeof(float));
}

static workspace workspace_of(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = {.sums = share->scratch};
    space.products = space.sums + plan->parts * plan->channels;
    space.slopes = (float *)(space.products + plan->parts * plan->channels);
    space.offsets = space.slopes + plan->channels;
    space.gains = space.offsets + plan->channels;
    return space;
}

/* ---- Tasks ---- */

typedef struct task {
    int64_t part, channel, width;
    tw_cpu_range rows;
} task;

static task task_at(const norm_plan *plan, int64_t index)
{
    task found = {.part = index / plan->blocks, .channel = index % plan->blocks * plan->width};
    found.width = tw_cpu_min(plan->channels - found.channel, plan->width);
    found.rows = (tw_cpu_range){found.part * plan->part_rows,
                                tw_cpu_min((found.part + 1) * plan->part_rows, plan->rows)};
    return found;
}

static int64_t offset_of(const norm_plan *plan, int64_t row, int64_t channel)
{
    return (row * plan->channels + channel) * plan->plane;
}

static tw_cpu_strip strip_of(const tw_cpu_share *share, const task *at, int64_t row,
                             const float *centers)
{
    const norm_plan *plan = share->plan;
    int64_t offset = offset_of(plan, row, at->channel);
    return (tw_cpu_strip){
        .count = at->width * plan->plane,
        .interleaved = plan->plane == 1,
        .x = (const float *)share->operands[X] + offset,
        .dy = plan->is_gradient ? (const float *)share->operands[DY] + offset : NULL,
        .centers = centers,
    };
}

/* What moments are taken about. The mean is not yet known in the forward op, but the channel's
 * first element is near enough to it that the variance does not cancel. */
static const float *centers_of(const tw_cpu_share *share, int64_t channel)
{
    const norm_plan *plan = share->plan;
    if (plan->is_gradient)
        return (const float *)share->operands[MEAN] + channel;
    return (const float *)share->operands[X] + offset_of(plan, 0, channel);
}

/* ---- The passes ---- */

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
        for (int64_t row = at.rows.begin; row < at.rows.end; row++) {
            tw_cpu_strip strip = strip_of(share, &at, row, centers_of(share, at.channel));
            plan->vectors->moments(&strip, sums, products);
        }
        memcpy(space.sums + at.part * plan->channels + at.channel, sums, bytes);
        memcpy(space.products + at.part * plan->channels + at.channel, products, bytes);
    }
}

static double total(const norm_plan *plan, const double *parts, int64_t channel)
{
    double sum = 0;
    for (int64_t part = 0; part < plan->parts; part++)
        sum += parts[part * plan->channels + channel];
    return sum;
}

static void find_statistics(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    const float *scales = share->operands[SCALE], *biases = share->operands[BIAS];
    float *means = share->operands[NEW_MEAN], *variances = share->operands[NEW_VARIANCE];
    double count = (double)(plan->rows * plan->plane);

    for (int64_t channel = share->begin; channel < share->end; channel++) {
        double drift = total(plan, space.sums, channel) / count;
        double variance = total(plan, space.products, channel) / count - drift * drift;
        if (variance < 0)
            variance = 0;
        double center = count > 0 ? *centers_of(share, channel) : 0;

        means[channel] = (float)(center + drift);
        variances[channel] = (float)variance;
        space.slopes[channel] = (float)(scales[channel] / sqrt(variance + plan->epsilon));
        space.offsets[channel] = biases[channel];
    }
}

/* With n the normalized x: dx = scale / deviation * (dy - mean(dy) - n * mean(dy * n)). */
static void find_gradients(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    const float *scales = share->operands[SCALE], *variances = share->operands[VARIANCE];
    float *dscales = share->operands[DSCALE], *dbiases = share->operands[DBIAS];
    double count = (double)(plan->rows * plan->plane);

    for (int64_t channel = share->begin; channel < share->end; channel++) {
        double deviation = sqrt(variances[channel] + plan->epsilon);
        double dbias = total(plan, space.sums, channel);
        double dscale = count > 0 ? total(plan, space.products, channel) / deviation : 0;
        double gain = scales[channel] / deviation;

        dscales[channel] = (float)dscale;
        dbiases[channel] = (float)dbias;
        space.gains[channel] = (float)gain;
        space.slopes[channel] = (float)(-gain * dscale / count / deviation);
        space.offsets[channel] = (float)(-gain * dbias / count);
    }
}

static void apply_coefficients(const tw_cpu_share *share)
{
    const norm_plan *plan = share->plan;
    workspace space = workspace_of(share);
    const float *means = share->operands[plan->is_gradient ? MEAN : NEW_MEAN];
    float *out = share->operands[plan->is_gradient ? DX : Y];

    for (int64_t index = share->begin; index < share->end; index++) {
        task at = task_at(plan, index);
        for (int64_t row = at.rows.begin; row < at.rows.end; row++) {
            tw_cpu_strip strip = strip_of(share, &at, row, means + at.channel);
            plan->vectors->normalize(&strip, space.slopes + at.channel, space.offsets + at.channel,
                                     space.gains + at.channel,
                                     out + offset_of(plan, row, at.channel));
        }
    }
}

/* ---- Planning ---- */

static void plan_tasks(norm_plan *plan, const tw_layout *x, int threads)
{
    int64_t count = tw_cpu_line_count(x, 1);
    plan->channels = x->dims[1];
    plan->plane = tw_cpu_max(plan->channels > 1 ? x->strides[1] : count, 1);
    plan->rows = count / plan->plane;
    plan->width = plan->plane == 1 ? tw_cpu_max(tw_cpu_min(plan->channels, TW_CPU_TILE), 1) : 1;
    plan->blocks = tw_cpu_pieces(plan->channels, plan->width);

    int64_t parts =
        tw_cpu_min(ENOUGH_TASKS / tw_cpu_max(plan->blocks, 1), count * plan->width / SMALLEST_PART);
    plan->parts = tw_cpu_max(tw_cpu_min(parts, plan->rows), 1);
    plan->part_rows = tw_cpu_pieces(plan->rows, plan->parts);

    int64_t cost = 3 * plan->part_rows * plan->width * plan->plane;
    tw_cpu_work strips = tw_cpu_work_plan(threads, plan->parts * plan->blocks, cost);
    tw_cpu_work channels =
        tw_cpu_work_plan(threads, plan->channels, CHANNEL_COST + 2 * plan->parts);
    plan->schedule = (tw_cpu_schedule){{
        {sum_moments, strips},
        {plan->is_gradient ? find_gradients : find_statistics, channels},
        {apply_coefficients, strips},
    }};
}

/* Operands shaped like x must be packed like it, and those by channel contiguous. */
static bool fits(const tw_layout *operands, size_t count, const tw_layout *x)
{
    for (const tw_layout *operand = operands; operand < operands + count; operand++) {
        if (!tw_cpu_is_packed_like(operand, operand->rank == 1 ? operand : x))
            return false;
    }
    return true;
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_layout *x = &node->inputs[X];
    if (!fits(node->inputs, node->input_count, x) || !fits(node->outputs, node->output_count, x))
        return tw_cpu_decline(out_reason, "the operands of %s have gaps or differ in layout",
                              node->op);
    return tw_cpu_supports_f32(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    norm_plan plan = {
        .vectors = tw_cpu_vectors_of(device),
        .is_gradient = strcmp(node->op, TW_OP_BATCH_NORM_GRADIENT) == 0,
        .epsilon = ((const tw_norm_attributes *)node->attributes)->epsilon,
    };
    plan_tasks(&plan, &node->inputs[X], device->threads);
    *out_scratch_bytes = workspace_bytes(&plan);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_batch_norm = TW_CPU_KERNEL(TW_OP_BATCH_NORM, supports, prepare);
const tw_kernel_def tw_cpu_batch_norm_gradient =
    TW_CPU_KERNEL(TW_OP_BATCH_NORM_GRADIENT, supports, prepare);
