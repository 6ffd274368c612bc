/* MaxRoiPool, whose bins are data and can have any size.
 *
 * Each plane's elements are ranked from the greatest down, the earlier first among equals. A table
 * holds the best rank in every rectangle whose sides are powers of two, and four such rectangles
 * cover any bin. One gather then reads the winners, so the gradient goes to them alone. The table
 * has about log2(height) * log2(width) numbers for each element of the input, however many regions
 * there are. The channels are last throughout, so that one lookup serves them all. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

/* A region is an example's number, then x and y of its first corner, then of its last. */
enum {
    EXAMPLE_COLUMN = 0,
    X_COLUMN = 1,
    Y_COLUMN = 2,
    TO_LAST_CORNER = 2,
    COLUMN_COUNT = 5,
};

/* The bins along one axis, each covered by two spans of 2^level elements. All are [regions, bins]
 * with an axis of size 1 for the other direction. */
typedef struct bin_cover {
    tw_value *level;
    tw_value *starts[2];
    tw_value *is_empty;
} bin_cover;

/* The number of powers of two up to size. */
static int count_levels(int64_t size)
{
    int levels = 1;
    while (size >> levels > 0)
        levels++;
    return levels;
}

/* ---- Bins ---- */

/* Other runtimes find the edges of bins in f32, and its rounding can move one by an element. */
static tw_value *round_to_f32(tw_value *x)
{
    return tw_cast(tw_cast(x, TW_F32), TW_F64);
}

/* A column of the regions, scaled to the image and rounded with halves away from 0. */
static tw_value *read_corner(tw_lowering *lowering, int column)
{
    tw_value *given = tw_cast(tw_narrow(lowering->inputs[1], 1, column, 1), TW_F64);
    double scale = tw_attribute_real(lowering, "spatial_scale", 1);
    tw_value *scaled = round_to_f32(tw_scale(given, scale));
    tw_value *magnitude = tw_unary(TW_EW_FLOOR, tw_offset(tw_unary(TW_EW_ABS, scaled), 0.5));
    return tw_multiply(tw_unary(TW_EW_SIGN, scaled), magnitude);
}

static tw_value *clamped_edge(tw_value *edge, int64_t size)
{
    tw_value *at_least_zero = tw_maximum(edge, tw_like(edge, 0));
    return tw_cast(tw_minimum(at_least_zero, tw_like(edge, (double)size)), TW_I64);
}

static bin_cover cover_ranges(tw_value *begin, tw_value *end, int64_t size)
{
    tw_graph *graph = begin->graph;
    tw_value *length = tw_subtract(end, begin);
    tw_value *level = tw_integer(graph, TW_I64, 0);
    for (int higher = 1; higher < count_levels(size); higher++) {
        tw_value *fits = tw_less_equal(tw_integer(graph, TW_I64, (int64_t)1 << higher), length);
        level = tw_select(fits, tw_integer(graph, TW_I64, higher), level);
    }
    tw_value *span = tw_binary(TW_EW_SHIFT_LEFT, tw_like(length, 1), level);
    bin_cover cover = {level, {begin, tw_subtract(end, span)}, NULL};
    cover.is_empty = tw_less_equal(length, tw_like(length, 0));
    return cover;
}

/* axis is 0 for the height and 1 for the width. */
static bin_cover cover_bins(tw_lowering *lowering, int axis, int64_t bins)
{
    int column = axis == 0 ? Y_COLUMN : X_COLUMN;
    tw_value *first = tw_unsqueeze(read_corner(lowering, column), 2);
    tw_value *last = tw_unsqueeze(read_corner(lowering, column + TO_LAST_CORNER), 2);
    tw_value *length = tw_maximum(tw_offset(tw_subtract(last, first), 1), tw_like(first, 1));
    tw_value *pitch = round_to_f32(tw_divide(length, tw_like(length, (double)bins)));

    tw_value *bin = tw_along_axis(tw_cast(tw_iota(lowering->graph, bins), TW_F64), 1 + axis, 3);
    tw_value *begin = tw_unary(TW_EW_FLOOR, round_to_f32(tw_multiply(bin, pitch)));
    tw_value *end = tw_unary(TW_EW_CEIL, round_to_f32(tw_multiply(tw_offset(bin, 1), pitch)));
    int64_t size = lowering->inputs[0]->shape.dims[2 + axis];
    begin = clamped_edge(tw_add(first, begin), size);
    return cover_ranges(begin, clamped_edge(tw_add(first, end), size), size);
}

/* [regions, 1, 1] */
static tw_value *read_examples(tw_lowering *lowering)
{
    int64_t count = lowering->inputs[0]->shape.dims[0];
    tw_value *examples = tw_cast(tw_narrow(lowering->inputs[1], 1, EXAMPLE_COLUMN, 1), TW_I64);
    tw_check_each(
        examples, tw_in_range(examples, 0, count), "batch index",
        tw_graph_format(lowering->graph, "one of the %" PRId64 " examples, from 0", count));
    return tw_unsqueeze(examples, 2);
}

/* ---- The table ---- */

/* Stacks, along the first axis, the least of the 1, 2, 4, ... elements that start at each position
 * of an axis. Spans that would leave the axis are never looked up. */
static tw_value *stack_levels(tw_value *ranks, int axis)
{
    tw_value *levels[64] = {ranks};
    int count = count_levels(ranks->shape.dims[axis]);
    for (int level = 1; level < count; level++) {
        tw_value *half = levels[level - 1];
        levels[level] = tw_minimum(half, tw_shift(half, axis, -((int64_t)1 << (level - 1)), 0));
    }
    return tw_concat(levels, (size_t)count, 0);
}

/* order is [examples, elements, channels]. The table has a row of channels for each level of
 * height, level of width, example, y and x. */
static tw_value *build_table(tw_value *order, tw_shape image)
{
    tw_dtype dtype = order->shape.dims[1] <= INT32_MAX ? TW_I32 : TW_I64;
    tw_value *counting = tw_cast(tw_iota(order->graph, order->shape.dims[1]), dtype);
    counting = tw_broadcast(tw_along_axis(counting, 1, 3), order->shape);
    tw_value *ranks = tw_scatter(TW_COMBINE_REPLACE, tw_zeros_like(counting), order, counting, 1);
    ranks = tw_reshape(ranks, TW_SHAPE(image.dims[0], image.dims[2], image.dims[3], image.dims[1]));

    tw_value *table = stack_levels(stack_levels(ranks, 2), 1);
    if (tw_graph_failed(order->graph))
        return table;
    return tw_reshape(table, TW_SHAPE(tw_shape_count_between(table->shape, 0, 3), image.dims[1]));
}

/* The row-major position of inner, which lies on an axis of this size, within outer. */
static tw_value *nest(tw_value *outer, int64_t size, tw_value *inner)
{
    return tw_add(tw_multiply(outer, tw_integer(outer->graph, TW_I64, size)), inner);
}

/* The best rank in each bin, as [regions, bins down, bins across, channels]. */
static tw_value *look_up(tw_value *table, tw_shape image, tw_value *examples, const bin_cover *down,
                         const bin_cover *across)
{
    tw_value *levels = nest(down->level, count_levels(image.dims[3]), across->level);
    tw_value *plane = nest(levels, image.dims[0], examples);
    tw_value *best = NULL;
    for (int corner = 0; corner < 4; corner++) {
        tw_value *line = nest(plane, image.dims[2], down->starts[corner / 2]);
        tw_value *ranks = tw_take(table, nest(line, image.dims[3], across->starts[corner % 2]), 0);
        best = best ? tw_minimum(best, ranks) : ranks;
    }
    return tw_cast(best, TW_I64);
}

/* Reads source [examples, elements, channels] at positions [regions, ..., channels]. */
static tw_value *read_planes(tw_value *source, tw_value *examples, tw_value *positions)
{
    tw_value *rows = nest(tw_unsqueeze(examples, 3), source->shape.dims[1], positions);
    if (tw_graph_failed(source->graph))
        return source;
    int64_t channels = source->shape.dims[2];
    tw_shape all_elements = TW_SHAPE(tw_shape_count_between(source->shape, 0, 2), channels);
    tw_shape all_bins = TW_SHAPE(tw_shape_count_between(rows->shape, 0, 3), channels);
    tw_value *found = tw_gather(tw_reshape(source, all_elements), tw_reshape(rows, all_bins), 0);
    return tw_reshape(found, rows->shape);
}

static tw_value *lower_max_roi_pool(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers bins = tw_attribute_integers(lowering, "pooled_shape");
    if (bins.count != 2 || bins.items[0] < 1 || bins.items[1] < 1)
        return tw_lowering_fail(lowering, "'pooled_shape' is %s; expected two positive numbers",
                                tw_lowering_format(lowering, bins));
    tw_shape regions = TW_SHAPE(lowering->inputs[1]->shape.dims[0], COLUMN_COUNT);
    if (!tw_lowering_expect_rank(lowering, 0, 4, 4) ||
        !tw_lowering_expect_rank(lowering, 1, 2, 2) ||
        !tw_lowering_expect_shape(lowering, 1, regions))
        return NULL;

    tw_value *examples = read_examples(lowering);
    bin_cover down = cover_bins(lowering, 0, bins.items[0]);
    bin_cover across = cover_bins(lowering, 1, bins.items[1]);

    tw_value *pixels = tw_swap_axes(tw_merge_axes_from(x, 2), 1, 2);
    tw_value *order = tw_sort_order(pixels, 1, true);
    tw_value *ranks = look_up(build_table(order, x->shape), x->shape, examples, &down, &across);
    tw_value *maxima = read_planes(pixels, examples, read_planes(order, examples, ranks));
    tw_value *is_empty = tw_unsqueeze(tw_or(down.is_empty, across.is_empty), 3);
    return tw_move_axis(tw_mask(tw_not(is_empty), maxima), 3, 1);
}

const tw_onnx_op tw_onnx_roi_pool_ops[] = {
    {"MaxRoiPool", 1, {2, 2}, .lower = lower_max_roi_pool, .settings = TW_INPUT_BIT(1)},
    {0},
};
