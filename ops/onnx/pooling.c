/* Pooling over windows and over whole images. */
#include "ops/onnx/registry.h"
#include "ops/onnx/window.h"

/* [N, C, ...] as [N, C, spatial elements]. */
static tw_value *flatten_planes(tw_value *x)
{
    int64_t count = tw_shape_count_between(x->shape, 2, x->shape.rank);
    return tw_reshape(x, TW_SHAPE(x->shape.dims[0], x->shape.dims[1], count));
}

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

/* For each position of the window and each of its taps, in a tensor [positions..., sizes...], the
 * row-major offset of the element that it reads in a plane of x; -1 for padding. */
static tw_value *tap_offsets(const tw_value *x, const tw_window *window, const int64_t *positions)
{
    int rank = (int)window->rank;
    tw_value *offsets = index_constant(x, 0);
    tw_value *inside = tw_integer(x->graph, TW_BOOL, true);
    for (int axis = 0; axis < rank; axis++) {
        tw_value *position = tw_along_axis(tw_iota(x->graph, positions[axis]), axis, 2 * rank);
        tw_value *tap =
            tw_along_axis(tw_iota(x->graph, window->sizes[axis]), rank + axis, 2 * rank);
        tw_value *start = tw_offset(tw_scale(position, (double)window->strides[axis]),
                                    (double)-window->pads_begin[axis]);
        tw_value *at = tw_add(start, tw_scale(tap, (double)window->dilations[axis]));

        tw_value *size = index_constant(x, x->shape.dims[2 + axis]);
        inside = tw_and(inside, tw_and(tw_less_equal(index_constant(x, 0), at), tw_less(at, size)));
        offsets = tw_add(tw_multiply(offsets, size), at);
    }
    return tw_select(inside, offsets, index_constant(x, -1));
}

/* The offset in its plane of the first element of each window that equals the maximum y. */
static tw_value *find_maxima(tw_value *x, tw_value *y, const tw_window *window)
{
    tw_value *offsets = tap_offsets(x, window, y->shape.dims + 2);
    tw_value *taps = tw_take(flatten_planes(x), offsets, 2);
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
    tw_value *planes = flatten_planes(lowering->inputs[0]);
    tw_value *maxima = tw_gather(planes, tw_reduce(TW_REDUCE_ARGMAX, planes, tw_axis(2)), 2);
    return tw_reshape(maxima, one_per_plane(lowering->inputs[0]->shape));
}

const tw_onnx_op tw_onnx_pooling_ops[] = {
    {"AveragePool", 1, {1, 1}, .lower = lower_average_pool},
    {"GlobalAveragePool", 1, {1, 1}, .lower = lower_global_average_pool},
    {"GlobalMaxPool", 1, {1, 1}, .lower = lower_global_max_pool},
    {"MaxPool", 1, {1, 1}, .lower = lower_max_pool},
    {0},
};
