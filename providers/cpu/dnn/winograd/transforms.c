/* Each transform is a small matrix, applied to the columns of a square and then to its rows. */
#include "dnn/winograd/transforms.h"

#include "vector/lanes.h"

typedef struct line {
    lanes at[TW_WINOGRAD_PATCH];
} line;

typedef line line_transform(line in);

/* ---- The matrices ---- */

static inline line b_transposed(line d)
{
    return (line){{d.at[0] - d.at[2], d.at[1] + d.at[2], d.at[2] - d.at[1], d.at[1] - d.at[3]}};
}

static inline line g(line taps)
{
    lanes ends = taps.at[0] + taps.at[2];
    return (line){{taps.at[0], (ends + taps.at[1]) * 0.5F, (ends - taps.at[1]) * 0.5F, taps.at[2]}};
}

static inline line g_transposed(line points)
{
    lanes mean = (points.at[1] + points.at[2]) * 0.5F;
    return (line){{points.at[0] + mean, (points.at[1] - points.at[2]) * 0.5F, mean + points.at[3]}};
}

static inline line a(line dy)
{
    return (line){{dy.at[0], dy.at[0] + dy.at[1], dy.at[0] - dy.at[1], -dy.at[1]}};
}

static inline line a_transposed(line points)
{
    const lanes *m = points.at;
    return (line){{m[0] + m[1] + m[2], m[1] - m[2] - m[3]}};
}

/* ---- Squares ---- */

/* Constant where it is used, so that the loops over it unroll. */
typedef struct matrix {
    int rows, columns;
    line_transform *times;
} matrix;

SPECIALIZED void transform_vector(matrix by, const float *const *sources, float *const *targets,
                                  int64_t start, int64_t left)
{
    line columns[TW_WINOGRAD_PATCH];
#pragma GCC unroll 4
    for (int j = 0; j < by.columns; j++) {
        line column = {0};
#pragma GCC unroll 4
        for (int i = 0; i < by.columns; i++)
            column.at[i] = load_lanes(sources[i * by.columns + j] + start, left);
        columns[j] = by.times(column);
    }
#pragma GCC unroll 4
    for (int i = 0; i < by.rows; i++) {
        line row = {0};
#pragma GCC unroll 4
        for (int j = 0; j < by.columns; j++)
            row.at[j] = columns[j].at[i];
        row = by.times(row);
#pragma GCC unroll 4
        for (int j = 0; j < by.rows; j++)
            store_lanes(targets[i * by.rows + j] + start, left, row.at[j]);
    }
}

SPECIALIZED void transform(matrix by, const float *const *sources, float *const *targets,
                           int64_t count)
{
    int64_t start = 0;
    for (; start + LANES <= count; start += LANES)
        transform_vector(by, sources, targets, start, LANES);
    if (start < count)
        transform_vector(by, sources, targets, start, count - start);
}

static void from_patch(const float *const *sources, float *const *targets, int64_t count)
{
    transform((matrix){4, 4, b_transposed}, sources, targets, count);
}

static void from_filter(const float *const *sources, float *const *targets, int64_t count)
{
    transform((matrix){4, 3, g}, sources, targets, count);
}

static void from_tile(const float *const *sources, float *const *targets, int64_t count)
{
    transform((matrix){4, 2, a}, sources, targets, count);
}

static void to_tile(const float *const *sources, float *const *targets, int64_t count)
{
    transform((matrix){2, 4, a_transposed}, sources, targets, count);
}

static void to_filter(const float *const *sources, float *const *targets, int64_t count)
{
    transform((matrix){3, 4, g_transposed}, sources, targets, count);
}

const tw_winograd_transforms TW_CPU_FOR_THIS_ISA(tw_winograd_transforms) = {
    from_patch, from_filter, from_tile, to_tile, to_filter,
};
