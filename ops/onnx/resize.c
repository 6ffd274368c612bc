/* Resize and Upsample, one axis after another. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/scalar.h"
#include "core/graph/fold.h"
#include "ops/onnx/registry.h"
#include "ops/onnx/resampling.h"

/* Before this opset, the only inputs are the image and the scales, and alignment is fixed. */
#define FIRST_OPSET_WITH_SIZES 11
/* Above any valid size, and exact both as a double and as an integer. */
#define TOO_LARGE_SIZE 0x1p62

enum {
    ROI = 1,
    SCALES = 2,
    SIZES = 3,
};

enum {
    RESIZE,
    UPSAMPLE,
};

typedef struct resize_plan {
    tw_resampler resampler;
    tw_resized_axis axes[TW_MAX_RANK];
    int listed[TW_MAX_RANK]; /* the axes that roi, scales and sizes describe, in their order */
    int listed_count;
} resize_plan;

/* ---- Reading the node ---- */

static bool is_early_form(const tw_lowering *lowering)
{
    return lowering->opset < FIRST_OPSET_WITH_SIZES || lowering->op->variant == UPSAMPLE;
}

static tw_resampler read_resampler(tw_lowering *lowering)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const alignments[] = {
        "half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
        "align_corners", "asymmetric",           "tf_crop_and_resize", NULL,
    };
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    tw_resampler resampler = {
        .interpolation = (tw_interpolation)tw_attribute_choice(lowering, "mode", modes),
        .alignment = TW_ASYMMETRIC,
        .rounding = TW_ROUND_UP_IF_SHRINKING,
    };
    resampler.cubic_coefficient = tw_attribute_real(lowering, "cubic_coeff_a", -0.75);
    if (is_early_form(lowering))
        return resampler;

    resampler.alignment =
        (tw_alignment)tw_attribute_choice(lowering, "coordinate_transformation_mode", alignments);
    resampler.rounding = (tw_rounding)tw_attribute_choice(lowering, "nearest_mode", roundings);
    resampler.antialias = tw_attribute_flag(lowering, "antialias", false);
    resampler.exclude_outside = tw_attribute_flag(lowering, "exclude_outside", false);
    return resampler;
}

static void read_axes(tw_lowering *lowering, resize_plan *plan)
{
    tw_shape shape = lowering->inputs[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        plan->axes[axis] = (tw_resized_axis){shape.dims[axis], shape.dims[axis], {1, 1}, 0, 1};

    tw_integers axes = tw_attribute_integers(lowering, "axes");
    tw_lowering_axes(lowering, axes, shape.rank);
    if (tw_lowering_failed(lowering))
        return;
    plan->listed_count = axes.count > 0 ? (int)axes.count : shape.rank;
    for (int i = 0; i < plan->listed_count; i++)
        plan->listed[i] =
            axes.count > 0 ? tw_lowering_axis(lowering, axes.items[i], shape.rank) : i;
}

/* Exporters write an empty tensor for an input that they leave out. */
static bool has_input(const tw_lowering *lowering, size_t index)
{
    const tw_value *input = tw_lowering_optional_input(lowering, index);
    return input && tw_shape_count(input->shape) > 0;
}

/* Returns false on failure. */
static bool read_numbers(tw_lowering *lowering, size_t index, const char *role, int count,
                         double *out_numbers)
{
    if (!tw_lowering_expect_shape(lowering, index, TW_SHAPE(count)))
        return false;
    const void *elements = tw_value_resolve(lowering->inputs[index], role);
    for (int i = 0; i < count && elements; i++)
        out_numbers[i] = tw_load_real(lowering->inputs[index]->dtype, elements, i);
    return elements != NULL;
}

static void read_crop(tw_lowering *lowering, resize_plan *plan)
{
    double bounds[2 * TW_MAX_RANK] = {0};
    if (!read_numbers(lowering, ROI, "the input 'roi'", 2 * plan->listed_count, bounds))
        return;
    for (int i = 0; i < plan->listed_count; i++) {
        plan->axes[plan->listed[i]].crop_start = bounds[i];
        plan->axes[plan->listed[i]].crop_end = bounds[plan->listed_count + i];
    }
}

/* The new size is rounded down after adding rounding. */
static void set_scale(tw_resized_axis *axis, tw_fraction scale, double rounding)
{
    double size = tw_fraction_times(scale, (double)axis->input_size);
    axis->scale = scale;
    axis->output_size = (int64_t)fmin(size + rounding, TOO_LARGE_SIZE);
}

static void read_scales(tw_lowering *lowering, size_t index, resize_plan *plan)
{
    double scales[TW_MAX_RANK] = {0};
    if (!read_numbers(lowering, index, "the input 'scales'", plan->listed_count, scales))
        return;
    for (int i = 0; i < plan->listed_count; i++) {
        if (scales[i] >= FLT_MIN && scales[i] <= FLT_MAX)
            set_scale(&plan->axes[plan->listed[i]], tw_fraction_of_scale((float)scales[i]), 0);
        else
            tw_lowering_fail(lowering, "the scale of axis %d is %g; expected a positive number",
                             plan->listed[i], scales[i]);
    }
}

/* Gives all listed axes the least or the greatest of their scales. */
static void keep_aspect_ratio(resize_plan *plan, bool greatest)
{
    tw_fraction common = plan->axes[plan->listed[0]].scale;
    for (int i = 1; i < plan->listed_count; i++) {
        tw_fraction scale = plan->axes[plan->listed[i]].scale;
        if ((tw_fraction_times(scale, 1) > tw_fraction_times(common, 1)) == greatest)
            common = scale;
    }
    for (int i = 0; i < plan->listed_count; i++)
        set_scale(&plan->axes[plan->listed[i]], common, 0.5);
}

static void read_sizes(tw_lowering *lowering, resize_plan *plan)
{
    enum {
        STRETCH,
        NOT_LARGER,
        NOT_SMALLER
    };
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy = tw_attribute_choice(lowering, "keep_aspect_ratio_policy", policies);
    tw_lowering_expect_shape(lowering, SIZES, TW_SHAPE(plan->listed_count));
    tw_shape sizes = tw_lowering_shape(lowering, tw_resolve_integers(lowering, SIZES, "sizes"));

    for (int i = 0; i < sizes.rank; i++) {
        tw_resized_axis *axis = &plan->axes[plan->listed[i]];
        axis->output_size = sizes.dims[i];
        if (axis->input_size > 0)
            axis->scale = (tw_fraction){(double)axis->output_size, (double)axis->input_size};
        else if (axis->output_size > 0)
            tw_lowering_fail(lowering, "axis %d is empty, and cannot be resized to %" PRId64,
                             plan->listed[i], axis->output_size);
    }
    if (policy != STRETCH && !tw_lowering_failed(lowering))
        keep_aspect_ratio(plan, policy == NOT_SMALLER);
}

/* Where a scale gives a fractional size, ONNX's tests align the corners of that size, and PyTorch
 * and ONNX Runtime those of the output. A file from PyTorch gets the meaning that its author saw.
 */
static void align_output_corners(const tw_lowering *lowering, resize_plan *plan)
{
    if (strcmp(lowering->model->proto->producer_name, "pytorch") != 0)
        return;
    for (int i = 0; i < plan->listed_count; i++) {
        tw_resized_axis *axis = &plan->axes[plan->listed[i]];
        axis->scale = (tw_fraction){(double)axis->output_size, (double)axis->input_size};
    }
}

/* Returns the output's shape. */
static tw_shape read_plan(tw_lowering *lowering, resize_plan *plan)
{
    plan->resampler = read_resampler(lowering);
    read_axes(lowering, plan);
    if (plan->resampler.alignment == TW_CROP_AND_RESIZE && has_input(lowering, ROI))
        read_crop(lowering, plan);

    bool has_sizes = has_input(lowering, SIZES);
    if (is_early_form(lowering))
        read_scales(lowering, 1, plan);
    else if (has_sizes == has_input(lowering, SCALES))
        tw_lowering_fail(lowering, "%s given; expected exactly one of them",
                         has_sizes ? "both 'scales' and 'sizes' are"
                                   : "neither 'scales' nor 'sizes' is");
    else if (has_sizes)
        read_sizes(lowering, plan);
    else
        read_scales(lowering, SCALES, plan);
    if (plan->resampler.alignment == TW_ALIGN_CORNERS)
        align_output_corners(lowering, plan);

    int rank = lowering->inputs[0]->shape.rank;
    int64_t sizes[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = plan->axes[axis].output_size;
    return tw_lowering_shape(lowering, (tw_integers){sizes, (size_t)rank, true});
}

/* ---- Resizing one axis ---- */

/* Whether the taps do no more than repeat each element equally often. */
static bool only_repeats(const tw_taps *taps, int64_t input_size, int64_t size)
{
    if (taps->count > 1 || size % input_size != 0)
        return false;
    int64_t factor = size / input_size;
    for (int64_t position = 0; position < size; position++)
        if (taps->indices[position] != position / factor)
            return false;
    return true;
}

/* Sums x [outer, input size, inner] over the taps, to [outer, size, inner]. */
static tw_value *apply_taps(tw_value *x, const tw_taps *taps, int64_t size)
{
    tw_shape shape = TW_SHAPE(taps->count, size);
    tw_value *indices = tw_graph_borrow_constant(x->graph, TW_I64, shape, taps->indices);
    tw_value *samples = tw_take(x, indices, 1);
    if (taps->count == 1)
        return tw_squeeze(samples, 1);
    tw_value *weights = tw_graph_borrow_constant(x->graph, TW_F64, shape, taps->weights);
    weights = tw_reshape(tw_cast(weights, x->dtype), TW_SHAPE(1, taps->count, size, 1));
    return tw_sum_taps(samples, weights);
}

static tw_value *resize_axis(tw_value *x, int axis, int64_t size, const tw_taps *taps)
{
    int64_t input_size = x->shape.dims[axis];
    tw_shape shape = x->shape;
    shape.dims[axis] = size;
    int64_t outer = tw_shape_count_between(x->shape, 0, axis);
    int64_t inner = tw_shape_count_between(x->shape, axis + 1, shape.rank);
    if (only_repeats(taps, input_size, size)) {
        int64_t count = outer * input_size;
        tw_shape repeated = TW_SHAPE(count, size / input_size, inner);
        return tw_reshape(tw_broadcast(tw_reshape(x, TW_SHAPE(count, 1, inner)), repeated), shape);
    }
    if (inner > 1 || axis == 0) {
        tw_value *rows = tw_reshape(x, TW_SHAPE(outer, input_size, inner));
        return tw_reshape(apply_taps(rows, taps, size), shape);
    }

    /* Looking up whole rows is many times faster than single elements, so the axis before takes
     * the last place. */
    int64_t height = shape.dims[axis - 1];
    tw_value *planes = tw_reshape(x, TW_SHAPE(outer / height, height, input_size));
    tw_value *columns = apply_taps(tw_swap_axes(planes, 1, 2), taps, size);
    return tw_reshape(tw_swap_axes(columns, 1, 2), shape);
}

/* ---- Resizing all axes ---- */

static bool changes(const tw_resized_axis *axis)
{
    return axis->scale.numerator != axis->scale.denominator || axis->crop_start != 0 ||
           axis->crop_end != 1;
}

/* Lists the axes that change, and returns their number. Those that shrink come first, which keeps
 * the work on the others small. The costliest, the last, is resized when the tensor is smallest. */
static int order_axes(const resize_plan *plan, int rank, int *out_order)
{
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (plan->axes[axis].output_size < plan->axes[axis].input_size)
            out_order[count++] = axis;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (plan->axes[axis].output_size >= plan->axes[axis].input_size &&
            changes(&plan->axes[axis]))
            out_order[count++] = axis;
    return count;
}

static tw_value *resize(tw_lowering *lowering, const resize_plan *plan, tw_value *x)
{
    int order[TW_MAX_RANK];
    int count = order_axes(plan, x->shape.rank, order);
    tw_value *outside = NULL;
    for (int i = 0; i < count; i++) {
        const tw_resized_axis *axis = &plan->axes[order[i]];
        tw_taps taps;
        if (!tw_find_taps(x->graph, &plan->resampler, axis, &taps))
            return x;
        x = resize_axis(x, order[i], axis->output_size, &taps);
        if (taps.outside) {
            tw_value *flags = tw_graph_borrow_constant(x->graph, TW_BOOL,
                                                       TW_SHAPE(axis->output_size), taps.outside);
            flags = tw_along_axis(flags, order[i], x->shape.rank);
            outside = outside ? tw_or(outside, flags) : flags;
        }
    }
    double fill = tw_attribute_real(lowering, "extrapolation_value", 0);
    return outside ? tw_select(outside, tw_like(x, fill), x) : x;
}

static tw_value *lower_resize(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    resize_plan plan = {0};
    tw_shape shape = read_plan(lowering, &plan);
    if (tw_lowering_failed(lowering))
        return NULL;
    if (tw_shape_count(shape) == 0)
        return tw_full(x->graph, x->dtype, shape, 0);
    if (plan.resampler.interpolation == TW_NEAREST)
        return resize(lowering, &plan, x);

    tw_value *y = resize(lowering, &plan, tw_as_real(x));
    return tw_cast(tw_dtype_is_integer(x->dtype) ? tw_unary(TW_EW_ROUND, y) : y, x->dtype);
}

const tw_onnx_op tw_onnx_resize_ops[] = {
    {"Resize", 10, {1, 4}, .lower = lower_resize, .variant = RESIZE, .settings = TW_INPUTS_FROM(1)},
    {"Upsample",
     1,
     {2, 2},
     .lower = lower_resize,
     .variant = UPSAMPLE,
     .settings = TW_INPUTS_FROM(1)},
    {0},
};
