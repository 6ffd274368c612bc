/* Convolution and its gradients through im2col and GEMM.
 *
 * For one image and group, the patches are a matrix with a row for each input channel and tap, and
 * a column for each output position. Then y = w patches, dw = dy patches^T, and dpatches = w^T dy.
 * The matrix exists only a tile at a time, one for each thread. No two tasks write to the same
 * element, so the order of every sum is fixed. */
#include <omp.h>
#include <string.h>

#include "dnn/general/gemm.h"
#include "dnn/general/geometry.h"
#include "parallel.h"

#define TILE_SIDE INT64_C(256)

typedef struct conv {
    tw_dtype dtype;
    int64_t element_size;
    tw_geometry geometry;
    int64_t images, groups;
    int64_t channels, filters; /* in one group */
    int64_t taps, rows;
    char *x, *w, *y;
} conv;

/* A block of one image's and group's patches, stored densely at data. */
typedef struct tile {
    int64_t image, group;
    int64_t row, row_count;
    int64_t column, column_count;
    char *data;
} tile;

static char *channel_of_x(const conv *c, const tile *t, int64_t channel)
{
    int64_t plane = (t->image * c->groups + t->group) * c->channels + channel;
    return c->x + plane * c->geometry.inputs * c->element_size;
}

/* The columns of w that meet the tile's rows, and those of y that meet its columns. */

static char *block_of_w(const conv *c, const tile *t)
{
    return c->w + (t->group * c->filters * c->rows + t->row) * c->element_size;
}

static char *block_of_y(const conv *c, const tile *t)
{
    int64_t plane = (t->image * c->groups + t->group) * c->filters;
    return c->y + (plane * c->geometry.outputs + t->column) * c->element_size;
}

static bool is_inside(const tw_window_axis *axis, int64_t position)
{
    return position >= 0 && position < axis->inputs;
}

/* For each of the tile's columns, where a tap lies in a channel of x, or -1 for padding. */
static void locate_tap(const tw_geometry *geometry, const tile *t, int64_t tap,
                       int64_t *out_offsets)
{
    const tw_window_axis *depth = &geometry->depth, *height = &geometry->height;
    const tw_window_axis *width = &geometry->width;
    int64_t tap_line = tap / width->taps, tap_in_line = tap % width->taps;
    for (int64_t i = 0; i < t->column_count;) {
        int64_t line = (t->column + i) / width->outputs, output = (t->column + i) % width->outputs;
        int64_t d = tw_tap_position(depth, line / height->outputs, tap_line / height->taps);
        int64_t h = tw_tap_position(height, line % height->outputs, tap_line % height->taps);
        bool line_is_inside = is_inside(depth, d) && is_inside(height, h);
        for (; output < width->outputs && i < t->column_count; output++, i++) {
            int64_t w = tw_tap_position(width, output, tap_in_line);
            bool inside = line_is_inside && is_inside(width, w);
            out_offsets[i] = inside ? (d * height->inputs + h) * width->inputs + w : -1;
        }
    }
}

typedef enum direction {
    GATHER_FROM_X,
    ADD_TO_X,
} direction;

static void move_row(tw_dtype dtype, direction way, const int64_t *offsets, int64_t count,
                     void *channel, void *row)
{
    for (int64_t i = 0; i < count; i++) {
        if (way == GATHER_FROM_X)
            tw_real_store(dtype, row, i,
                          offsets[i] < 0 ? 0 : tw_real_load(dtype, channel, offsets[i]));
        else if (offsets[i] >= 0)
            tw_real_add(dtype, channel, offsets[i], tw_real_load(dtype, row, i));
    }
}

/* Goes tap by tap, since the rows of one tap share their offsets. */
static void move_tile(const conv *c, const tile *t, direction way)
{
    int64_t offsets[TILE_SIDE];
    for (int64_t first = 0; first < tw_cpu_min(c->taps, t->row_count); first++) {
        locate_tap(&c->geometry, t, (t->row + first) % c->taps, offsets);
        for (int64_t row = first; row < t->row_count; row += c->taps)
            move_row(c->dtype, way, offsets, t->column_count,
                     channel_of_x(c, t, (t->row + row) / c->taps),
                     t->data + row * t->column_count * c->element_size);
    }
}

static void set_rows(tile *t, int64_t row, int64_t end)
{
    t->row = row;
    t->row_count = tw_cpu_min(TILE_SIDE, end - row);
}

static void set_columns(const conv *c, tile *t, int64_t column)
{
    t->column = column;
    t->column_count = tw_cpu_min(TILE_SIDE, c->geometry.outputs - column);
}

static tw_matrix row_major(int64_t rows, int64_t columns, int64_t row_stride)
{
    return (tw_matrix){rows, columns, row_stride, 1};
}

static tw_matrix transposed(tw_matrix matrix)
{
    if (matrix.row_stride == 1)
        return row_major(1, matrix.rows, matrix.rows);
    return (tw_matrix){matrix.columns, matrix.rows, 1, matrix.row_stride};
}

static void add_to_y(const conv *c, const tile *t)
{
    move_tile(c, t, GATHER_FROM_X);
    tw_gemm gemm = {
        .dtype = c->dtype,
        .accumulates = t->row > 0,
        .a = row_major(c->filters, t->row_count, c->rows),
        .b = row_major(t->row_count, t->column_count, t->column_count),
        .c_row_stride = c->geometry.outputs,
    };
    tw_gemm_run(&gemm, block_of_w(c, t), t->data, block_of_y(c, t));
}

static void add_to_dx(const conv *c, const tile *t)
{
    tw_gemm gemm = {
        .dtype = c->dtype,
        .a = transposed(row_major(c->filters, t->row_count, c->rows)),
        .b = row_major(c->filters, t->column_count, c->geometry.outputs),
        .c_row_stride = t->column_count,
    };
    tw_gemm_run(&gemm, block_of_w(c, t), block_of_y(c, t), t->data);
    move_tile(c, t, ADD_TO_X);
}

static void add_to_dw(const conv *c, const tile *t)
{
    move_tile(c, t, GATHER_FROM_X);
    tw_gemm gemm = {
        .dtype = c->dtype,
        .accumulates = t->image > 0 || t->column > 0,
        .a = row_major(c->filters, t->column_count, c->geometry.outputs),
        .b = transposed(row_major(t->row_count, t->column_count, t->column_count)),
        .c_row_stride = c->rows,
    };
    tw_gemm_run(&gemm, block_of_y(c, t), t->data, block_of_w(c, t));
}

/* Every thread of the team calls the next three, each with a tile of its own. */

static void compute_y(const conv *c, tile t)
{
#pragma omp for collapse(2) schedule(static)
    for (int64_t part = 0; part < c->images * c->groups; part++) {
        for (int64_t column = 0; column < c->geometry.outputs; column += TILE_SIDE) {
            t.image = part / c->groups;
            t.group = part % c->groups;
            set_columns(c, &t, column);
            for (int64_t row = 0; row < c->rows; row += TILE_SIDE) {
                set_rows(&t, row, c->rows);
                add_to_y(c, &t);
            }
        }
    }
}

static void compute_channels_of_dx(const conv *c, tile t, int64_t first, int64_t count)
{
    memset(channel_of_x(c, &t, first), 0, (size_t)(count * c->geometry.inputs * c->element_size));
    int64_t end = (first + count) * c->taps;
    for (int64_t row = first * c->taps; row < end; row += TILE_SIDE) {
        set_rows(&t, row, end);
        for (int64_t column = 0; column < c->geometry.outputs; column += TILE_SIDE) {
            set_columns(c, &t, column);
            add_to_dx(c, &t);
        }
    }
}

static void compute_dx(const conv *c, tile t)
{
    int64_t step = c->taps < TILE_SIDE ? TILE_SIDE / c->taps : 1;
#pragma omp for collapse(2) schedule(static)
    for (int64_t part = 0; part < c->images * c->groups; part++) {
        for (int64_t channel = 0; channel < c->channels; channel += step) {
            t.image = part / c->groups;
            t.group = part % c->groups;
            compute_channels_of_dx(c, t, channel, tw_cpu_min(step, c->channels - channel));
        }
    }
}

static void compute_dw(const conv *c, tile t, int threads)
{
    int64_t step = tw_cpu_min(TILE_SIDE, tw_cpu_pieces(c->groups * c->rows, threads));
#pragma omp for collapse(2) schedule(static)
    for (int64_t group = 0; group < c->groups; group++) {
        for (int64_t row = 0; row < c->rows; row += step) {
            t.group = group;
            set_rows(&t, row, tw_cpu_min(row + step, c->rows));
            for (t.image = 0; t.image < c->images; t.image++) {
                for (int64_t column = 0; column < c->geometry.outputs; column += TILE_SIDE) {
                    set_columns(c, &t, column);
                    add_to_dw(c, &t);
                }
            }
        }
    }
}

static size_t tile_bytes(const tw_problem *problem)
{
    int64_t rows = tw_cpu_min(TILE_SIDE, tw_count_from(&problem->operands[problem->w], 1));
    return (size_t)(rows * TILE_SIDE) * tw_dtype_size(tw_problem_dtype(problem));
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    (void)device, (void)out_state, (void)out_error;
    *out_scratch_bytes = (size_t)problem->threads * tile_bytes(problem);
    return TW_OK;
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)state, (void)out_error;
    const tw_layout *w = &problem->operands[problem->w];
    conv c = {
        .dtype = w->dtype,
        .element_size = (int64_t)tw_dtype_size(w->dtype),
        .geometry = tw_geometry_of(problem),
        .images = problem->operands[problem->x].dims[0],
        .groups = problem->groups,
        .channels = w->dims[1],
        .filters = w->dims[0] / problem->groups,
        .taps = tw_count_from(w, 2),
        .rows = tw_count_from(w, 1),
        .x = operands[problem->x],
        .w = operands[problem->w],
        .y = operands[problem->y],
    };

    tw_gemm_begin();
#pragma omp parallel num_threads(problem->threads)
    {
        tile t = {.data = (char *)scratch + (size_t)omp_get_thread_num() * tile_bytes(problem)};
        if (problem->op == TW_DNN_CONV)
            compute_y(&c, t);
        else if (problem->op == TW_DNN_CONV_INPUT_GRADIENT)
            compute_dx(&c, t);
        else
            compute_dw(&c, t, problem->threads);
    }
    tw_gemm_end();
    return TW_OK;
}

const tw_method tw_general_conv = {.needs_dense = true, .prepare = prepare, .run = run};
