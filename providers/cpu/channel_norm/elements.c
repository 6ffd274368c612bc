/* The two passes of a norm over its elements, a strip at a time. */
#include <string.h>

#include "channel_norm/plan.h"
#include "composites/partial_sums.h"

/* ---- Tasks ---- */

typedef struct task {
    int64_t part, slot, width;
    int64_t offset; /* of its channels in the sample's first row */
    tw_cpu_range rows;
} task;

static task task_at(const tw_norm_plan *plan, int64_t index)
{
    int64_t channel = index % plan->blocks * plan->width;
    int64_t sample = index / plan->blocks / plan->parts;
    int64_t part = index / plan->blocks % plan->parts;
    return (task){
        .part = part,
        .slot = sample * plan->channels + channel,
        .width = tw_cpu_min(plan->channels - channel, plan->width),
        .offset = (sample * plan->rows * plan->channels + channel) * plan->plane,
        .rows = {part * plan->part_rows, tw_cpu_min((part + 1) * plan->part_rows, plan->rows)},
    };
}

/* The elements of a task, from this row on, that are consecutive and taken together. */
static tw_cpu_range run_at(const tw_norm_plan *plan, const task *at, int64_t row)
{
    int64_t rows = tw_cpu_min(at->rows.end - row, plan->strip_rows);
    int64_t begin = at->offset + row * plan->channels * plan->plane;
    return (tw_cpu_range){begin, begin + rows * at->width * plan->plane};
}

/* Takes up to a tile from the start of a run. */
static tw_cpu_range take_strip(tw_cpu_range *run)
{
    tw_cpu_range strip = {run->begin, tw_cpu_min(run->begin + TW_CPU_TILE, run->end)};
    run->begin = strip.end;
    return strip;
}

/* An array by channel, repeated for each row of a strip. */
static const float *for_each_row(const tw_norm_plan *plan, const task *at, const float *by_channel,
                                 tw_cpu_tile *buffer)
{
    if (plan->strip_rows == 1)
        return by_channel;
    for (int64_t row = 0; row < plan->strip_rows; row++)
        memcpy(buffer->f32 + row * at->width, by_channel, at->width * sizeof(float));
    return buffer->f32;
}

/* ---- Elements as f32 ---- */

static float *place_of(const tw_norm_plan *plan, void *tensor, tw_cpu_range elements,
                       tw_cpu_tile *buffer)
{
    return tw_cpu_floats_place(plan->type, tensor, elements.begin, buffer->f32);
}

static const float *read_elements(const tw_norm_plan *plan, void *tensor, tw_cpu_range elements,
                                  tw_cpu_tile *buffer)
{
    return tw_cpu_floats_read(plan->type, tensor, elements.begin, elements.end - elements.begin,
                              buffer->f32);
}

/* values are at the elements' place. */
static void write_elements(const tw_norm_plan *plan, void *tensor, tw_cpu_range elements,
                           const float *values)
{
    tw_cpu_floats_write(plan->type, tensor, elements.begin, elements.end - elements.begin, values);
}

typedef struct strip_buffers {
    tw_cpu_tile x, dy, other;
} strip_buffers;

/* What both passes read. */
static tw_cpu_strip read_strip(const tw_cpu_share *share, tw_cpu_range elements,
                               const float *centers, strip_buffers *buffers)
{
    const tw_norm_plan *plan = share->plan;
    tw_cpu_strip strip = {
        .count = elements.end - elements.begin,
        .interleaved = plan->plane == 1,
        .x = read_elements(plan, share->operands[X], elements, &buffers->x),
        .centers = centers,
    };
    if (plan->is_gradient)
        strip.dy = read_elements(plan, share->operands[DY], elements, &buffers->dy);
    if (plan->is_gradient && plan->rectifies)
        strip.y = read_elements(plan, share->operands[SAVED_Y], elements, &buffers->other);
    return strip;
}

/* ---- Moments ---- */

/* What a task's moments are taken about. The mean is not yet known in the forward op, but a slot's
 * first element is near enough to it that the variance does not cancel. */
static const float *centers_of(const tw_cpu_share *share, const task *at, tw_cpu_tile *buffer)
{
    const tw_norm_plan *plan = share->plan;
    if (plan->rows == 0)
        return memset(buffer, 0, at->width * sizeof(float));
    if (!plan->is_gradient)
        return read_elements(plan, share->operands[X],
                             (tw_cpu_range){at->offset, at->offset + at->width}, buffer);
    const float *means = share->operands[MEAN];
    if (plan->group_size == 1)
        return means + at->slot;
    for (int64_t i = 0; i < at->width; i++)
        buffer->f32[i] = means[(at->slot + i) / plan->group_size];
    return buffer->f32;
}

/* Adds up the sums of a strip's rows, and puts them in the task's place among the parts. */
static void keep_sums(const tw_norm_plan *plan, const task *at, double *sums, double *parts)
{
    tw_cpu_add_rows(sums, plan->strip_rows, at->width, (tw_cpu_range){0, at->width});
    memcpy(parts + at->part * plan->slots + at->slot, sums, at->width * sizeof *sums);
}

static void sum_task(const tw_cpu_share *share, const task *at)
{
    const tw_norm_plan *plan = share->plan;
    tw_norm_workspace space = tw_norm_workspace_of(share);
    tw_cpu_tile by_channel, by_element;
    const float *centers = centers_of(share, at, &by_channel);
    if (at->part == 0)
        memcpy(space.centers + at->slot, centers, at->width * sizeof *centers);
    centers = for_each_row(plan, at, centers, &by_element);

    /* On the stack, so that threads do not keep writing to one cache line. */
    tw_cpu_tile sums, products;
    memset(&sums, 0, plan->strip_rows * at->width * sizeof(double));
    memset(&products, 0, plan->strip_rows * at->width * sizeof(double));
    for (int64_t row = at->rows.begin; row < at->rows.end; row += plan->strip_rows) {
        for (tw_cpu_range run = run_at(plan, at, row); run.begin < run.end;) {
            strip_buffers buffers;
            tw_cpu_strip strip = read_strip(share, take_strip(&run), centers, &buffers);
            plan->vectors->moments(&strip, sums.f64, products.f64);
        }
    }
    keep_sums(plan, at, sums.f64, space.sums);
    keep_sums(plan, at, products.f64, space.products);
}

void tw_norm_sum_moments(const tw_cpu_share *share)
{
    for (int64_t index = share->begin; index < share->end; index++) {
        task at = task_at(share->plan, index);
        sum_task(share, &at);
    }
}

/* ---- Applying the coefficients ---- */

typedef struct coefficients {
    const float *centers, *slopes, *offsets, *gains;
} coefficients;

/* A 16-bit norm is rounded before its addend, as it is unfused. Otherwise the fusion would change
 * which sums near 0 pass the ReLU, and with that the gradients. */
static void round_add_and_rectify(const tw_norm_plan *plan, float *y, const float *addend,
                                  int64_t count)
{
    tw_cpu_tile rounded;
    plan->type.narrow(&rounded, (const void *[]){y}, count);
    plan->type.widen(y, (const void *[]){&rounded}, count);
    plan->vectors->operations[TW_EW_ADD](y, (const void *[]){y, addend}, count);
    plan->vectors->operations[TW_EW_RELU](y, (const void *[]){y}, count);
}

static void write_y(const tw_cpu_share *share, tw_cpu_range elements, const coefficients *by)
{
    const tw_norm_plan *plan = share->plan;
    strip_buffers buffers;
    tw_cpu_strip strip = read_strip(share, elements, by->centers, &buffers);
    const float *addend = NULL;
    if (plan->input_count > ADDEND)
        addend = read_elements(plan, share->operands[ADDEND], elements, &buffers.other);
    bool rounds_first = addend && plan->type.narrow && plan->type.widen;
    strip.addend = rounds_first ? NULL : addend;
    strip.rectifies = plan->rectifies && !rounds_first;

    float *y = place_of(plan, tw_norm_output_at(share, Y), elements, &buffers.x);
    plan->vectors->normalize(&strip, by->slopes, by->offsets, NULL, y);
    if (rounds_first)
        round_add_and_rectify(plan, y, addend, strip.count);
    write_elements(plan, tw_norm_output_at(share, Y), elements, y);
}

static void write_gradients(const tw_cpu_share *share, tw_cpu_range elements,
                            const coefficients *by)
{
    const tw_norm_plan *plan = share->plan;
    bool wants_dx = plan->attributes.wanted & TW_NORM_DX;
    strip_buffers buffers;
    tw_cpu_strip strip = read_strip(share, elements, by->centers, &buffers);
    if (plan->attributes.wanted & TW_NORM_DADDEND)
        strip.daddend = place_of(plan, tw_norm_output_at(share, DADDEND), elements, &buffers.dy);

    float *dx = buffers.x.f32;
    if (wants_dx)
        dx = place_of(plan, tw_norm_output_at(share, DX), elements, &buffers.x);
    plan->vectors->normalize(&strip, by->slopes, by->offsets, by->gains, dx);
    if (wants_dx)
        write_elements(plan, tw_norm_output_at(share, DX), elements, dx);
    if (strip.daddend)
        write_elements(plan, tw_norm_output_at(share, DADDEND), elements, strip.daddend);
}

static void apply_to_task(const tw_cpu_share *share, const task *at)
{
    const tw_norm_plan *plan = share->plan;
    tw_norm_workspace space = tw_norm_workspace_of(share);
    tw_cpu_tile buffers[4];
    coefficients by = {
        .centers = for_each_row(plan, at, space.centers + at->slot, &buffers[0]),
        .slopes = for_each_row(plan, at, space.slopes + at->slot, &buffers[1]),
        .offsets = for_each_row(plan, at, space.offsets + at->slot, &buffers[2]),
    };
    if (plan->is_gradient)
        by.gains = for_each_row(plan, at, space.gains + at->slot, &buffers[3]);

    for (int64_t row = at->rows.begin; row < at->rows.end; row += plan->strip_rows) {
        for (tw_cpu_range run = run_at(plan, at, row); run.begin < run.end;) {
            if (plan->is_gradient)
                write_gradients(share, take_strip(&run), &by);
            else
                write_y(share, take_strip(&run), &by);
        }
    }
}

/* Backwards, so as to start with what the first pass has left in the cache. */
void tw_norm_apply_coefficients(const tw_cpu_share *share)
{
    const tw_norm_plan *plan = share->plan;
    if (plan->is_gradient && !(plan->attributes.wanted & (TW_NORM_DX | TW_NORM_DADDEND)))
        return;
    for (int64_t index = share->end - 1; index >= share->begin; index--) {
        task at = task_at(plan, index);
        apply_to_task(share, &at);
    }
}
