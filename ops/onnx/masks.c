/* The ops that mark or keep elements according to where they lie. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

/* For the matrices in x's last two axes, the diagonal that each element is on: 0 for the main one,
 * and positive above it. */
static tw_value *diagonal_numbers(const tw_value *x)
{
    tw_value *rows = tw_iota(x->graph, x->shape.dims[x->shape.rank - 2]);
    tw_value *columns = tw_iota(x->graph, x->shape.dims[x->shape.rank - 1]);
    return tw_subtract(columns, tw_along_axis(rows, 0, 2));
}

static tw_value *lower_trilu(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    if (!tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK))
        return NULL;
    tw_value *k = tw_lowering_optional_input(lowering, 1)
                      ? tw_cast(tw_lowering_scalar(lowering, 1), TW_I64)
                      : tw_integer(lowering->graph, TW_I64, 0);
    tw_value *diagonals = diagonal_numbers(x);
    bool upper = tw_attribute_flag(lowering, "upper", true);
    return tw_mask(upper ? tw_less_equal(k, diagonals) : tw_less_equal(diagonals, k), x);
}

static tw_value *lower_eye_like(tw_lowering *lowering)
{
    const tw_value *x = lowering->inputs[0];
    if (!tw_lowering_expect_rank(lowering, 0, 2, 2))
        return NULL;
    tw_value *k = tw_integer(lowering->graph, TW_I64, tw_attribute_integer(lowering, "k", 0));
    tw_dtype dtype = tw_attribute_dtype(lowering, "dtype", x->dtype);
    return tw_cast(tw_equal(diagonal_numbers(x), k), dtype);
}

/* Widens an axis of size 1 to count bools, which are true at the position that it held. */
static tw_value *mark_positions(tw_value *positions, int axis, int64_t count)
{
    tw_value *all = tw_along_axis(tw_iota(positions->graph, count), axis, positions->shape.rank);
    return tw_equal(positions, all);
}

/* An index outside the depth is no error here: it marks nothing. */
static tw_value *lower_one_hot(tw_lowering *lowering)
{
    tw_value *indices = lowering->inputs[0];
    tw_value *values = lowering->inputs[2];
    int axis = tw_attribute_axis(lowering, "axis", -1, indices->shape.rank + 1);
    int64_t depth = tw_resolve_integer(lowering, 1, "depth", 1);
    if (depth < 1)
        return tw_lowering_fail(lowering, "'depth' is %" PRId64 "; expected at least 1", depth);
    tw_lowering_expect_shape(lowering, 2, TW_SHAPE(2));

    tw_value *positions = tw_cast(indices, TW_I64);
    bool can_be_negative = tw_dtype_is_signed(indices->dtype) || tw_dtype_is_float(indices->dtype);
    if (lowering->opset >= 11 && can_be_negative) {
        tw_value *from_end = tw_add(positions, tw_integer(lowering->graph, TW_I64, depth));
        positions = tw_select(tw_less(positions, tw_like(positions, 0)), from_end, positions);
    }
    tw_value *is_on = mark_positions(tw_unsqueeze(positions, axis), axis, depth);
    return tw_select(is_on, tw_narrow(values, 0, 1, 1), tw_narrow(values, 0, 0, 1));
}

static tw_value *mark_first_maximum(tw_value *x, int axis)
{
    tw_value *position = tw_reduce(TW_REDUCE_ARGMAX, x, tw_axis(axis));
    return tw_cast(mark_positions(position, axis, x->shape.dims[axis]), x->dtype);
}

/* Before opset 13, the axis and all those after it count as one. */
static tw_value *lower_hardmax(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    bool merges_axes = lowering->opset < 13;
    int axis = tw_attribute_axis(lowering, "axis", merges_axes ? 1 : -1, x->shape.rank);
    if (tw_shape_count(x->shape) == 0)
        return x;
    if (!merges_axes)
        return mark_first_maximum(x, axis);

    tw_shape matrix = TW_SHAPE(tw_shape_count_between(x->shape, 0, axis),
                               tw_shape_count_between(x->shape, axis, x->shape.rank));
    return tw_reshape(mark_first_maximum(tw_reshape(x, matrix), 1), x->shape);
}

const tw_onnx_op tw_onnx_mask_ops[] = {
    {"EyeLike", 9, {1, 1}, .lower = lower_eye_like},
    {"Hardmax", 1, {1, 1}, .lower = lower_hardmax},
    {"OneHot", 9, {3, 3}, .lower = lower_one_hot, .settings = TW_INPUTS_FROM(1)},
    {"Trilu", 14, {1, 2}, .lower = lower_trilu, .settings = TW_INPUT_BIT(1)},
    {0},
};
