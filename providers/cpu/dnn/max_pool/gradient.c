/* The gradient of max pooling over channels-last images, in one pass. A task is a band of an
 * image's rows of dx, which it sums in f32. It visits every window that reaches the band, so one
 * that straddles two bands is searched twice, and no two tasks write to the same element. */
#include <stdlib.h>
#include <string.h>

#include "dnn/general/geometry.h"
#include "dnn/max_pool/route.h"
#include "dnn/strides.h"
#include "dnn/window_methods.h"
#include "floats.h"
#include "kernels.h"

enum {
    /* A band is about as high as this many windows are apart. */
    BAND_STRIDES = 4,
    /* Fewer would leave most of a vector empty. */
    FEWEST_CHANNELS = 4,
};

enum {
    X,
    DY,
    DX,
};

/* For f16 and bf16, each worker has a band of dx, the rows of x around it and a row of dy in
 * scratch, as f32. */
typedef struct pool_plan {
    const tw_pool_router *router;
    tw_cpu_floats type;
    tw_window_axis height, width;
    int64_t channels;
    int64_t x_row, dy_row; /* in elements */
    int64_t bands, band_rows;
    int64_t worker_floats;
    tw_cpu_work work;
} pool_plan;

/* ---- Geometry ---- */

static int64_t extent_of(const tw_window_axis *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

/* How many of the evenly spaced positions from start on lie before the limit. */
static int64_t count_before(int64_t limit, int64_t start, int64_t step, int64_t count)
{
    if (start >= limit)
        return 0;
    return start + (count - 1) * step < limit ? count : tw_cpu_pieces(limit - start, step);
}

/* The taps of an output that lie among these positions of x. */
static tw_cpu_range taps_within(const tw_window_axis *axis, int64_t output, tw_cpu_range positions)
{
    int64_t start = tw_tap_position(axis, output, 0);
    return (tw_cpu_range){count_before(positions.begin, start, axis->dilation, axis->taps),
                          count_before(positions.end, start, axis->dilation, axis->taps)};
}

/* The outputs whose windows overlap these positions of x. */
static tw_cpu_range outputs_over(const tw_window_axis *axis, tw_cpu_range positions)
{
    int64_t first_tap = -axis->pad, last_tap = first_tap + extent_of(axis) - 1;
    return (tw_cpu_range){count_before(positions.begin, last_tap, axis->stride, axis->outputs),
                          count_before(positions.end, first_tap, axis->stride, axis->outputs)};
}

/* ---- Bands ---- */

/* Rows are numbered within the image. */
typedef struct band {
    tw_cpu_range dx_rows, x_rows;
    float *dx;
    const float *x;
} band;

static void route_row(const pool_plan *plan, const band *in, int64_t output_row, const float *dy)
{
    const tw_window_axis *height = &plan->height, *width = &plan->width;
    tw_cpu_range rows = taps_within(height, output_row, in->x_rows);
    tw_cpu_range written = taps_within(height, output_row, in->dx_rows);
    if (written.begin == written.end)
        return;
    int64_t x_row = tw_tap_position(height, output_row, rows.begin) - in->x_rows.begin;
    int64_t dx_row = tw_tap_position(height, output_row, written.begin) - in->dx_rows.begin;

    tw_pool_window window = {
        .channels = plan->channels,
        .rows = rows.end - rows.begin,
        .row_step = height->dilation * plan->x_row,
        .column_step = width->dilation * plan->channels,
        .dx_rows = {written.begin - rows.begin, written.end - rows.begin},
    };
    for (int64_t output = 0; output < width->outputs; output++) {
        tw_cpu_range columns = taps_within(width, output, (tw_cpu_range){0, width->inputs});
        int64_t start = tw_tap_position(width, output, columns.begin) * plan->channels;
        window.columns = columns.end - columns.begin;
        window.x = in->x + x_row * plan->x_row + start;
        window.dx = in->dx + dx_row * plan->x_row + start;
        window.dy = dy + output * plan->channels;
        plan->router->route(&window);
    }
}

/* The rows of x that the windows of these outputs cover. */
static tw_cpu_range rows_under(const tw_window_axis *axis, tw_cpu_range outputs)
{
    if (outputs.begin >= outputs.end)
        return (tw_cpu_range){0, 0};
    int64_t last = tw_tap_position(axis, outputs.end - 1, axis->taps - 1);
    return (tw_cpu_range){tw_cpu_max(tw_tap_position(axis, outputs.begin, 0), 0),
                          tw_cpu_min(last + 1, axis->inputs)};
}

static void route_band(const tw_cpu_share *share, int64_t image, tw_cpu_range dx_rows)
{
    const pool_plan *plan = share->plan;
    float *dy_buffer = NULL, *dx_buffer = NULL, *x_buffer = NULL;
    if (plan->type.widen) {
        dy_buffer = (float *)share->scratch + share->worker * plan->worker_floats;
        dx_buffer = dy_buffer + plan->dy_row;
        x_buffer = dx_buffer + plan->band_rows * plan->x_row;
    }
    tw_cpu_range outputs = outputs_over(&plan->height, dx_rows);
    band in = {.dx_rows = dx_rows, .x_rows = rows_under(&plan->height, outputs)};

    int64_t first_row = image * plan->height.inputs;
    in.x = tw_cpu_floats_read(plan->type, share->operands[X],
                              (first_row + in.x_rows.begin) * plan->x_row,
                              (in.x_rows.end - in.x_rows.begin) * plan->x_row, x_buffer);
    int64_t start = (first_row + dx_rows.begin) * plan->x_row;
    int64_t count = (dx_rows.end - dx_rows.begin) * plan->x_row;
    in.dx = tw_cpu_floats_place(plan->type, share->operands[DX], start, dx_buffer);
    memset(in.dx, 0, count * sizeof(float));

    for (int64_t row = outputs.begin; row < outputs.end; row++) {
        int64_t dy_start = (image * plan->height.outputs + row) * plan->dy_row;
        route_row(
            plan, &in, row,
            tw_cpu_floats_read(plan->type, share->operands[DY], dy_start, plan->dy_row, dy_buffer));
    }
    tw_cpu_floats_write(plan->type, share->operands[DX], start, count, in.dx);
}

static void route_bands(const tw_cpu_share *share)
{
    const pool_plan *plan = share->plan;
    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t top = task % plan->bands * plan->band_rows;
        route_band(share, task / plan->bands,
                   (tw_cpu_range){top, tw_cpu_min(top + plan->band_rows, plan->height.inputs)});
    }
}

/* ---- The method ---- */

static bool is_suitable(const tw_problem *problem)
{
    const tw_layout *x = &problem->operands[X];
    return problem->op == TW_DNN_MAX_POOL_GRADIENT && problem->window.rank <= 2 &&
           x->dtype != TW_F64 && tw_is_channels_last(x) && x->dims[1] >= FEWEST_CHANNELS &&
           tw_count_from(x, 2) <= INT32_MAX;
}

static void arrange(tw_problem *problem)
{
    if (!is_suitable(problem))
        return;
    problem->operands[DY] = tw_as_channels_last(&problem->operands[DY]);
    problem->operands[DX] = tw_as_channels_last(&problem->operands[DX]);
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    if (!is_suitable(problem))
        return TW_UNSUPPORTED;
    const tw_layout *x = &problem->operands[X];
    tw_geometry geometry = tw_geometry_of(problem);
    pool_plan plan = {
        .router = TW_CPU_TABLE_OF(device, tw_pool_router),
        .type = tw_cpu_floats_of(tw_cpu_vectors_of(device), x->dtype),
        .height = geometry.height,
        .width = geometry.width,
        .channels = x->dims[1],
        .x_row = geometry.width.inputs * x->dims[1],
        .dy_row = geometry.width.outputs * x->dims[1],
    };
    int64_t height = plan.height.inputs, reach = extent_of(&plan.height) - 1;
    int64_t stride = tw_cpu_min(plan.height.stride, height);
    plan.band_rows = tw_cpu_min(tw_cpu_max(BAND_STRIDES * stride, 2 * reach), height);
    plan.bands = tw_cpu_pieces(height, plan.band_rows);
    plan.work = tw_cpu_work_plan(problem->threads, x->dims[0] * plan.bands,
                                 4 * plan.band_rows * plan.x_row);
    if (plan.type.widen) {
        int64_t x_rows = tw_cpu_min(plan.band_rows + 2 * reach, height);
        plan.worker_floats = plan.dy_row + (plan.band_rows + x_rows) * plan.x_row;
    }
    *out_scratch_bytes = plan.work.workers * plan.worker_floats * sizeof(float);
    return tw_cpu_keep(&plan, sizeof plan, (tw_kernel **)out_state, out_error);
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)problem, (void)out_error;
    const pool_plan *plan = state;
    tw_cpu_work_run(plan->work, route_bands, plan, operands, scratch);
    return TW_OK;
}

const tw_method tw_banded_max_pool_gradient = {
    .takes_halves = true,
    .arrange = arrange,
    .prepare = prepare,
    .run = run,
    .release = free,
};
