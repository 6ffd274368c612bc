/* The Reduce ops, ArgMax and ArgMin. */
#include <math.h>

#include "ops/onnx/registry.h"

/* These leave the reduced axes in place. */
typedef tw_value *(*reducer)(tw_value *x, tw_axes axes);

static tw_value *product(tw_value *x, tw_axes axes)
{
    return tw_reduce(TW_REDUCE_PRODUCT, x, axes);
}

static tw_value *largest(tw_value *x, tw_axes axes)
{
    return tw_reduce(TW_REDUCE_MAX, x, axes);
}

static tw_value *smallest(tw_value *x, tw_axes axes)
{
    return tw_reduce(TW_REDUCE_MIN, x, axes);
}

static tw_value *sum_of_squares(tw_value *x, tw_axes axes)
{
    return tw_sum(tw_square(tw_widen(x)), axes);
}

static tw_value *l1_norm(tw_value *x, tw_axes axes)
{
    return tw_sum(tw_unary(TW_EW_ABS, x), axes);
}

/* At the origin the root is bypassed, which makes the gradient 0 as in PyTorch rather than NaN. */
static tw_value *l2_norm(tw_value *x, tw_axes axes)
{
    tw_value *squares = sum_of_squares(tw_as_real(x), axes);
    tw_value *nonzero = tw_not(tw_equal(squares, tw_like(squares, 0)));
    return tw_mask(nonzero, tw_sqrt(tw_select(nonzero, squares, tw_like(squares, 1))));
}

static tw_value *log_sum(tw_value *x, tw_axes axes)
{
    return tw_logarithm(tw_sum(tw_as_real(x), axes));
}

static tw_value *log_sum_exp(tw_value *x, tw_axes axes)
{
    x = tw_as_real(x);
    tw_value *peak = largest(tw_stop_gradient(x), axes);
    tw_value *shift = tw_mask(tw_less(tw_unary(TW_EW_ABS, peak), tw_like(x, INFINITY)), peak);
    return tw_add(log_sum(tw_exp(tw_subtract(x, shift)), axes), shift);
}

enum reduce_variant {
    SUM,
    MEAN,
    PRODUCT,
    LARGEST,
    SMALLEST,
    SUM_OF_SQUARES,
    L1_NORM,
    L2_NORM,
    LOG_SUM,
    LOG_SUM_EXP,
};

static const reducer reducers[] = {
    [SUM] = tw_sum,        [MEAN] = tw_mean,
    [PRODUCT] = product,   [LARGEST] = largest,
    [SMALLEST] = smallest, [SUM_OF_SQUARES] = sum_of_squares,
    [L1_NORM] = l1_norm,   [L2_NORM] = l2_norm,
    [LOG_SUM] = log_sum,   [LOG_SUM_EXP] = log_sum_exp,
};

static tw_value *apply_keepdims(tw_lowering *lowering, tw_value *reduced, tw_axes axes)
{
    return tw_attribute_flag(lowering, "keepdims", true) ? reduced : tw_drop_axes(reduced, axes);
}

static tw_value *lower_reduce(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int variant = lowering->op->variant;
    tw_integers listed = tw_moved_integers(lowering, "axes", 1, variant == SUM ? 13 : 18);
    tw_axes axes = tw_lowering_axes(lowering, listed, x->shape.rank);
    /* Even over no axes, the steps around the reduction apply, such as ReduceL1's magnitude. */
    if (listed.count == 0 && !tw_attribute_flag(lowering, "noop_with_empty_axes", false))
        axes = tw_axes_between(0, x->shape.rank);
    tw_value *reduced = reducers[variant](x, axes);
    if (variant == SUM || variant == SUM_OF_SQUARES || variant == L1_NORM)
        tw_mark_as_sum(reduced);
    return apply_keepdims(lowering, tw_cast(reduced, x->dtype), axes);
}

static tw_value *lower_arg_extreme(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int axis = tw_attribute_axis(lowering, "axis", 0, x->shape.rank);
    bool last = tw_attribute_flag(lowering, "select_last_index", false);
    tw_value *position =
        tw_reduce((tw_reduction)lowering->op->variant, last ? tw_flip(x, axis) : x, tw_axis(axis));
    if (last)
        position = tw_subtract(tw_integer(x->graph, TW_I64, x->shape.dims[axis] - 1), position);
    return apply_keepdims(lowering, position, tw_axis(axis));
}

#define REDUCE(name, kind)                                                                     \
    {                                                                                          \
        name, 1, {1, 2}, .lower = lower_reduce, .variant = (kind), .settings = TW_INPUT_BIT(1) \
    }

const tw_onnx_op tw_onnx_reduction_ops[] = {
    {"ArgMax", 1, {1, 1}, .lower = lower_arg_extreme, .variant = TW_REDUCE_ARGMAX},
    {"ArgMin", 1, {1, 1}, .lower = lower_arg_extreme, .variant = TW_REDUCE_ARGMIN},
    REDUCE("ReduceL1", L1_NORM),
    REDUCE("ReduceL2", L2_NORM),
    REDUCE("ReduceLogSum", LOG_SUM),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCE("ReduceMax", LARGEST),
    REDUCE("ReduceMean", MEAN),
    REDUCE("ReduceMin", SMALLEST),
    REDUCE("ReduceProd", PRODUCT),
    REDUCE("ReduceSum", SUM),
    REDUCE("ReduceSumSquare", SUM_OF_SQUARES),
    {0},
};
