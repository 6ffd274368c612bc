/* Pooling over windows and over whole images. */
#include <inttypes.h>

#include "ops/onnx/registry.h"
#include "ops/onnx/window.h"

/* [N, C, ...] as [N, C, 1, ...]. */
static tw_shape one_per_plane(tw_shape shape)
{
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    return shape;
}

static tw_value *index_constant(const tw_value *model, int64_t number)
{
    return tw_integer(model->graph, TW_I64, number);
}

/* The offset in its plane of the first element of each window that equals the maximum y. */
static tw_value *find_maxima(tw_value *x, tw_value *y, const tw_window *window)
{
    tw_value *offsets = tw_window_offsets(x->graph, window, x->shape.dims + 2);
    tw_value *taps = tw_take(tw_merge_axes_from(x, 2), offsets, 2);
    tw_shape padded = y->shape;
    for (int axis = 0; axis < window->rank; axis++)
        padded.dims[padded.rank++] = 1;

    tw_value *inside = tw_less_equal(index_constant(x, 0), offsets);
    tw_value *is_maximum = tw_and(inside, tw_not(tw_less(taps, tw_reshape(y, padded))));
    tw_value *candidates = tw_select(is_maximum, offsets, index_constant(x, INT64_MAX));
    tw_axes tap_axes = tw_axes_between(y->shape.rank, padded.rank);
    return tw_drop_axes(tw_reduce(TW_REDUCE_MIN, candidates, tap_axes), tap_axes);
}

/* Turns row-major offsets in a plane of shape into column-major ones. */
static tw_value *column_major(tw_value *offsets, tw_shape shape)
{
    tw_value *result = index_constant(offsets, 0);
    for (int axis = shape.rank - 1; axis >= 2; axis--) {
        tw_value *size = index_constant(offsets, shape.dims[axis]);
        result = tw_add(tw_multiply(result, size), tw_binary(TW_EW_REMAINDER, offsets, size));
        offsets = tw_divide(offsets, size);
    }
    return result;
}

/* The positions of the maxima in all of x, flattened. */
static tw_value *max_pool_indices(tw_lowering *lowering, tw_value *x, tw_value *y,
                                  const tw_window *window)
{
    tw_value *offsets = find_maxima(x, y, window);
    if (tw_attribute_flag(lowering, "storage_order", false))
        offsets = column_major(offsets, x->shape);

    tw_shape planes = one_per_plane(x->shape);
    tw_value *plane = tw_reshape(tw_iota(x->graph, tw_shape_count(planes)), planes);
    tw_value *plane_size = index_constant(x, tw_shape_count_between(x->shape, 2, x->shape.rank));
    return tw_add(tw_multiply(plane, plane_size), offsets);
}

static tw_value *lower_max_pool(tw_lowering *lowering)
{
    tw_window declared;
    if (!tw_lowering_window(lowering, NULL, &declared))
        return NULL;
    tw_window window = tw_lowering_ceil_window(lowering, &declared);

    /* The primitive takes floats, and f32 holds the bytes that the op also allows. */
    tw_dtype dtype = lowering->inputs[0]->dtype;
    tw_value *x = tw_cast(lowering->inputs[0], dtype == TW_I8 || dtype == TW_U8 ? TW_F32 : dtype);
    tw_value *y = tw_pool(TW_POOL_MAX, x, &window);
    if (tw_lowering_wants(lowering, 1) && !tw_lowering_failed(lowering))
        tw_lowering_set_output(lowering, 1, max_pool_indices(lowering, x, y, &window));
    return tw_cast(y, dtype);
}

/* How many of a window's taps along an axis lie less than distance past its first. */
static int64_t taps_within(const tw_window *window, int axis, int64_t distance)
{
    if (distance <= 0)
        return 0;
    int64_t taps = (distance - 1) / window->dilations[axis] + 1;
    return taps < window->sizes[axis] ? taps : window->sizes[axis];
}

/* For each position along an axis of the means y, the window's size over its number of taps that
 * count. NULL if all are 1, and on failure. */
static tw_value *divisor_corrections(tw_lowering *lowering, const tw_window *declared, int axis,
                                     const tw_value *y)
{
    /* The part that counts, from the start of the padding. What ceil_mode adds never does. */
    int64_t begin = declared->pads_begin[axis];
    int64_t end = begin + lowering->inputs[0]->shape.dims[2 + axis];
    if (tw_attribute_flag(lowering, "count_include_pad", false)) {
        begin = 0;
        end += declared->pads_end[axis];
    }

    int64_t positions = y->shape.dims[2 + axis];
    double *factors = tw_graph_allocate(lowering->graph, (size_t)positions, sizeof *factors);
    if (!factors)
        return NULL;
    bool needed = false;
    for (int64_t i = 0; i < positions; i++) {
        int64_t start = i * declared->strides[axis];
        int64_t counted =
            taps_within(declared, axis, end - start) - taps_within(declared, axis, begin - start);
        factors[i] = counted > 0 ? (double)declared->sizes[axis] / (double)counted : 0;
        needed = needed || counted != declared->sizes[axis];
    }
    if (!needed)
        return NULL;
    tw_value *vector = tw_graph_borrow_constant(y->graph, TW_F64, TW_SHAPE(positions), factors);
    return tw_along_axis(tw_cast(vector, tw_dtype_accumulator(y->dtype)), 2 + axis, y->shape.rank);
}

static tw_value *lower_average_pool(tw_lowering *lowering)
{
    tw_window declared;
    if (!tw_lowering_window(lowering, NULL, &declared))
        return NULL;
    tw_window window = tw_lowering_ceil_window(lowering, &declared);
    tw_value *y = tw_pool(TW_POOL_MEAN, lowering->inputs[0], &window);

    /* The primitive always divides by the window's size. */
    tw_value *correction = NULL;
    for (int axis = 0; axis < window.rank && !tw_lowering_failed(lowering); axis++) {
        tw_value *factors = divisor_corrections(lowering, &declared, axis, y);
        if (factors)
            correction = correction ? tw_multiply(correction, factors) : factors;
    }
    return correction ? tw_cast(tw_multiply(tw_widen(y), correction), y->dtype) : y;
}

static tw_value *lower_global_average_pool(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK);
    return tw_mean(x, tw_axes_between(2, x->shape.rank));
}

/* As in MaxPool, and unlike in ReduceMax, the first of equal maxima gets all of the gradient. */
static tw_value *lower_global_max_pool(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK))
        return NULL;
    tw_value *planes = tw_merge_axes_from(lowering->inputs[0], 2);
    tw_value *maxima = tw_gather(planes, tw_reduce(TW_REDUCE_ARGMAX, planes, tw_axis(2)), 2);
    return tw_reshape(maxima, one_per_plane(lowering->inputs[0]->shape));
}

static double read_norm_order(tw_lowering *lowering)
{
    int64_t order = tw_attribute_integer(lowering, "p", 2);
    if (order >= 1)
        return (double)order;
    tw_lowering_fail(lowering, "'p' is %" PRId64 "; expected at least 1", order);
    return 1;
}

static tw_value *norm_terms(tw_value *x, double order)
{
    if (order == 2)
        return tw_square(x);
    tw_value *magnitude = tw_unary(TW_EW_ABS, x);
    return order == 1 ? magnitude : tw_binary(TW_EW_POWER, magnitude, tw_like(x, order));
}

/* The root's slope at 0 is infinite, so such sums go around it and get a gradient of 0. */
static tw_value *norm_from_sum(tw_value *sum, double order)
{
    if (order == 1)
        return sum;
    tw_value *is_zero = tw_equal(sum, tw_like(sum, 0));
    tw_value *base = tw_select(is_zero, tw_like(sum, 1), sum);
    tw_value *root =
        order == 2 ? tw_sqrt(base) : tw_binary(TW_EW_POWER, base, tw_like(sum, 1 / order));
    return tw_select(is_zero, tw_like(sum, 0), root);
}

static tw_value *lower_lp_pool(tw_lowering *lowering)
{
    tw_window declared;
    if (!tw_lowering_window(lowering, NULL, &declared))
        return NULL;
    tw_window window = tw_lowering_ceil_window(lowering, &declared);
    double taps = 1;
    for (int axis = 0; axis < window.rank; axis++)
        taps *= (double)window.sizes[axis];

    double order = read_norm_order(lowering);
    tw_value *mean = tw_pool(TW_POOL_MEAN, norm_terms(lowering->inputs[0], order), &window);
    return norm_from_sum(tw_scale(mean, taps), order);
}

static tw_value *lower_global_lp_pool(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK);
    double order = read_norm_order(lowering);
    return norm_from_sum(tw_sum(norm_terms(x, order), tw_axes_between(2, x->shape.rank)), order);
}

const tw_onnx_op tw_onnx_pooling_ops[] = {
    {"AveragePool", 1, {1, 1}, .lower = lower_average_pool},
    {"GlobalAveragePool", 1, {1, 1}, .lower = lower_global_average_pool},
    {"GlobalLpPool", 1, {1, 1}, .lower = lower_global_lp_pool, .widens = true},
    {"GlobalMaxPool", 1, {1, 1}, .lower = lower_global_max_pool},
    {"LpPool", 1, {1, 1}, .lower = lower_lp_pool, .widens = true},
    {"MaxPool", 1, {1, 1}, .lower = lower_max_pool},
    {0},
};
