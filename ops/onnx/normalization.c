/* The normalisations that work on each example alone, or that keep no running statistics. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

enum norm_input {
    X,
    SCALE,
    BIAS,
};

enum layer_norm_output {
    MEAN = 1,
    INVERSE_DEVIATION = 2,
};

static double epsilon_of(tw_lowering *lowering)
{
    return tw_attribute_real(lowering, "epsilon", 1e-5F);
}

static tw_dtype stash_type_of(tw_lowering *lowering)
{
    tw_dtype dtype = tw_attribute_dtype(lowering, "stash_type", TW_F32);
    if (!tw_dtype_is_float(dtype))
        tw_lowering_fail(lowering, "stash_type is %s; expected a float type", tw_dtype_name(dtype));
    return dtype;
}

/* The input, in a type whose statistics are at least as precise as stash_type asks. */
static tw_value *precise_input(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[X];
    return stash_type_of(lowering) == TW_F64 ? tw_cast(x, TW_F64) : x;
}

/* ---- Over the trailing axes ---- */

/* The scale or the bias, or NULL if it is left out. */
static tw_value *broadcast_parameter(tw_lowering *lowering, size_t index)
{
    tw_value *parameter = tw_lowering_optional_input(lowering, index);
    tw_shape shape = lowering->inputs[X]->shape, joint;
    if (!parameter ||
        (tw_shape_broadcast(parameter->shape, shape, &joint) && tw_shape_equal(joint, shape)))
        return parameter;
    return tw_lowering_fail(lowering, "input '%s' has shape %s; expected one that broadcasts to %s",
                            lowering->node->input[index], tw_shape_format(parameter->shape).text,
                            tw_shape_format(shape).text);
}

/* Whether a parameter changes along the axes that come before the normalized ones. */
static bool varies_by_row(const tw_value *parameter, const tw_shape *row)
{
    for (int axis = 0; parameter && axis < parameter->shape.rank - row->rank; axis++)
        if (parameter->shape.dims[axis] != 1)
            return true;
    return false;
}

/* A parameter that all rows share, as a vector. NULL stands for one that is filled. */
static tw_value *as_vector(tw_graph *graph, tw_value *parameter, const tw_shape *row, double fill)
{
    tw_shape vector = TW_SHAPE(tw_shape_count(*row));
    if (!parameter)
        return tw_full(graph, TW_F32, vector, fill);
    if (parameter->shape.rank > row->rank)
        parameter = tw_drop_axes(parameter, tw_axes_between(0, parameter->shape.rank - row->rank));
    return tw_reshape(tw_broadcast(parameter, *row), vector);
}

static tw_value *normalize_rows(tw_lowering *lowering, tw_value *x, int axis, bool is_centered)
{
    tw_value *scale = broadcast_parameter(lowering, SCALE);
    tw_value *bias = broadcast_parameter(lowering, BIAS);
    if (tw_lowering_failed(lowering))
        return x;
    tw_shape row = {.rank = x->shape.rank - axis};
    for (int i = 0; i < row.rank; i++)
        row.dims[i] = x->shape.dims[axis + i];

    /* The composites take only parameters that all rows share. Others are applied afterwards. */
    bool is_shared = !varies_by_row(scale, &row) && !varies_by_row(bias, &row);
    tw_value *rows = tw_merge_axes_from(is_shared ? x : tw_widen(x), axis);
    tw_value *scales = as_vector(x->graph, is_shared ? scale : NULL, &row, 1);
    tw_value *y;
    if (is_centered) {
        tw_value *biases = as_vector(x->graph, is_shared ? bias : NULL, &row, 0);
        y = tw_layer_norm(rows, scales, biases, epsilon_of(lowering)).y;
    } else {
        y = tw_rms_norm(rows, scales, epsilon_of(lowering));
    }
    y = tw_reshape(y, x->shape);
    if (is_shared)
        return y;
    y = tw_multiply(y, tw_cast(scale, y->dtype));
    return bias ? tw_add(y, tw_cast(bias, y->dtype)) : y;
}

/* No gradient passes through the composite's own statistics, so these are computed apart. */
static void set_statistics_outputs(tw_lowering *lowering, tw_value *x, int axis)
{
    tw_axes axes = tw_axes_between(axis, x->shape.rank);
    tw_value *mean = tw_mean(x, axes);
    tw_value *variance = tw_mean(tw_square(tw_subtract(x, mean)), axes);
    tw_value *inverse = tw_reciprocal(tw_sqrt(tw_offset(variance, epsilon_of(lowering))));
    tw_lowering_set_output(lowering, MEAN, tw_cast(mean, stash_type_of(lowering)));
    tw_lowering_set_output(lowering, INVERSE_DEVIATION, tw_cast(inverse, stash_type_of(lowering)));
}

static tw_value *lower_layer_normalization(tw_lowering *lowering)
{
    tw_value *x = precise_input(lowering);
    int axis = tw_attribute_axis(lowering, "axis", -1, x->shape.rank);
    if (tw_lowering_wants(lowering, MEAN) || tw_lowering_wants(lowering, INVERSE_DEVIATION))
        set_statistics_outputs(lowering, tw_widen(x), axis);
    return tw_cast(normalize_rows(lowering, x, axis, true), lowering->inputs[X]->dtype);
}

/* The result has the scale's type, which may be wider than the input's. */
static tw_value *lower_rms_normalization(tw_lowering *lowering)
{
    tw_value *x = precise_input(lowering);
    tw_dtype dtype = lowering->inputs[SCALE]->dtype;
    int axis = tw_attribute_axis(lowering, "axis", -1, x->shape.rank);
    if (x->dtype != dtype)
        x = dtype == TW_F64 ? tw_cast(x, TW_F64) : tw_widen(x);
    return tw_cast(normalize_rows(lowering, x, axis, false), dtype);
}

/* ---- Over groups of channels ---- */

/* The scale or the bias, whose count elements each serve as many consecutive channels. */
static tw_value *per_channel(tw_lowering *lowering, size_t index, int64_t count, int64_t channels)
{
    tw_value *parameter = lowering->inputs[index];
    if (!tw_lowering_expect_shape(lowering, index, TW_SHAPE(count)) || count == channels)
        return parameter;
    tw_value *repeated =
        tw_broadcast(tw_unsqueeze(parameter, 1), TW_SHAPE(count, channels / count));
    return tw_reshape(repeated, TW_SHAPE(channels));
}

static tw_value *lower_group_normalization(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, X, 2, TW_MAX_RANK) ||
        !tw_attribute_require(lowering, "num_groups"))
        return NULL;
    const tw_value *x = lowering->inputs[X];
    int64_t channels = x->shape.dims[1];
    int64_t groups = tw_attribute_integer(lowering, "num_groups", 1);
    if (groups < 1 || channels % groups != 0)
        return tw_lowering_fail(
            lowering, "num_groups is %" PRId64 "; expected a divisor of the %" PRId64 " channels",
            groups, channels);

    int64_t count = lowering->opset < 21 ? groups : channels;
    tw_value *scale = per_channel(lowering, SCALE, count, channels);
    tw_value *bias = per_channel(lowering, BIAS, count, channels);
    tw_value *y =
        tw_group_norm(precise_input(lowering), scale, bias, groups, epsilon_of(lowering)).y;
    return tw_cast(y, x->dtype);
}

static tw_value *lower_instance_normalization(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, X, 2, TW_MAX_RANK))
        return NULL;
    tw_value *x = lowering->inputs[X];
    int64_t channels = x->shape.dims[1];
    tw_value *scale = per_channel(lowering, SCALE, channels, channels);
    tw_value *bias = per_channel(lowering, BIAS, channels, channels);
    return tw_group_norm(x, scale, bias, channels > 0 ? channels : 1, epsilon_of(lowering)).y;
}

/* ---- Without parameters ---- */

/* The sum over each channel's neighbourhood, divided by size. */
static tw_value *mean_of_neighbours(tw_value *x, int64_t size)
{
    int64_t channels = x->shape.dims[1];
    /* Reaching further than the last channel would add only zeros. */
    int64_t before = (size - 1) / 2 < channels ? (size - 1) / 2 : channels - 1;
    int64_t after = size / 2 < channels ? size / 2 : channels - 1;
    tw_window window = {
        .rank = 2,
        .sizes = {before + 1 + after, 1},
        .strides = {1, 1},
        .dilations = {1, 1},
        .pads_begin = {before, 0},
        .pads_end = {after, 0},
    };
    int64_t plane = tw_shape_count_between(x->shape, 2, x->shape.rank);
    tw_value *images = tw_reshape(x, TW_SHAPE(x->shape.dims[0], 1, channels, plane));
    tw_value *means = tw_reshape(tw_pool(TW_POOL_MEAN, images, &window), x->shape);
    return tw_scale(means, (double)window.sizes[0] / (double)size);
}

static tw_value *lower_lrn(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, X, 2, TW_MAX_RANK) ||
        !tw_attribute_require(lowering, "size"))
        return NULL;
    tw_value *x = lowering->inputs[X];
    int64_t size = tw_attribute_integer(lowering, "size", 1);
    if (size < 1)
        return tw_lowering_fail(lowering, "size is %" PRId64 "; expected at least 1", size);
    if (tw_shape_count(x->shape) == 0)
        return x;

    double alpha = tw_attribute_real(lowering, "alpha", 1e-4F);
    double beta = tw_attribute_real(lowering, "beta", 0.75F);
    double bias = tw_attribute_real(lowering, "bias", 1);
    tw_value *base = tw_offset(tw_scale(mean_of_neighbours(tw_square(x), size), alpha), bias);
    return tw_multiply(x, tw_binary(TW_EW_POWER, base, tw_like(x, -beta)));
}

static tw_value *is_nonzero(tw_value *x)
{
    return tw_not(tw_equal(x, tw_like(x, 0)));
}

/* Keeps a root or a quotient, and so its gradient, finite where a mask will discard it. */
static tw_value *one_for_zero(tw_value *x)
{
    return tw_select(is_nonzero(x), x, tw_like(x, 1));
}

static tw_value *lower_lp_normalization(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[X];
    int axis = tw_attribute_axis(lowering, "axis", -1, x->shape.rank);
    int64_t order = tw_attribute_integer(lowering, "p", 2);
    if (order != 1 && order != 2)
        return tw_lowering_fail(lowering, "p is %" PRId64 "; expected 1 or 2", order);

    tw_value *total = tw_sum(order == 1 ? tw_unary(TW_EW_ABS, x) : tw_square(x), tw_axis(axis));
    tw_value *norm = order == 1 ? one_for_zero(total) : tw_sqrt(one_for_zero(total));
    return tw_mask(is_nonzero(total), tw_divide(x, norm));
}

static tw_value *lower_mean_variance_normalization(tw_lowering *lowering)
{
    static const int64_t all_but_channels[] = {0, 2, 3};
    const double epsilon = 1e-9; /* fixed by ONNX, and added to the deviation */
    tw_value *x = lowering->inputs[X];
    tw_integers listed = tw_attribute_integers(lowering, "axes");
    if (!listed.present)
        listed = (tw_integers){all_but_channels, TW_COUNT_OF(all_but_channels), true};
    tw_axes axes = listed.count > 0 ? tw_lowering_axes(lowering, listed, x->shape.rank)
                                    : tw_axes_between(0, x->shape.rank);

    tw_value *centered = tw_subtract(x, tw_mean(x, axes));
    tw_value *variance = tw_mean(tw_square(centered), axes);
    tw_value *deviation = tw_mask(is_nonzero(variance), tw_sqrt(one_for_zero(variance)));
    return tw_divide(centered, tw_offset(deviation, epsilon));
}

const tw_onnx_op tw_onnx_normalization_ops[] = {
    {"GroupNormalization", 18, {3, 3}, .lower = lower_group_normalization},
    {"InstanceNormalization", 1, {3, 3}, .lower = lower_instance_normalization},
    {"LRN", 1, {1, 1}, .lower = lower_lrn, .widens = true},
    {"LayerNormalization", 17, {2, 3}, .lower = lower_layer_normalization},
    {"LpNormalization", 1, {1, 1}, .lower = lower_lp_normalization, .widens = true},
    {"MeanVarianceNormalization",
     9,
     {1, 1},
     .lower = lower_mean_variance_normalization,
     .widens = true},
    {"RMSNormalization", 23, {2, 2}, .lower = lower_rms_normalization},
    {0},
};
