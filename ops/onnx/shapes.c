/* The ops that rearrange, join and part tensors. */
#include "ops/onnx/shapes.h"

#include <inttypes.h>

#include "ops/onnx/registry.h"
#include "ops/onnx/sequences.h"

static tw_value *lower_identity(tw_lowering *lowering)
{
    tw_lowering_set_operand(lowering, 0, tw_lowering_operand(lowering, 0));
    return lowering->outputs[0];
}

/* Fills in the sizes that are given as 0, to copy the input's, or as -1, to take what is left. */
static bool complete_shape(tw_integers sizes, tw_shape input, bool zero_copies, tw_shape *out_shape)
{
    *out_shape = (tw_shape){.rank = (int)sizes.count};
    int64_t *open_size = NULL;
    for (int axis = 0; axis < out_shape->rank; axis++) {
        int64_t *size = &out_shape->dims[axis];
        *size = sizes.items[axis];
        if (*size == 0 && zero_copies) {
            if (axis >= input.rank)
                return false;
            *size = input.dims[axis];
        } else if (*size == -1 && !open_size) {
            open_size = size;
            *size = 1;
        }
    }
    if (!tw_shape_is_valid(*out_shape))
        return false;
    if (open_size) {
        int64_t known = tw_shape_count(*out_shape);
        if (known == 0)
            return false;
        *open_size = tw_shape_count(input) / known;
    }
    return tw_shape_count(*out_shape) == tw_shape_count(input);
}

tw_shape tw_reshaped(tw_lowering *lowering, tw_shape shape, tw_integers sizes)
{
    bool zero_copies = !tw_attribute_flag(lowering, "allowzero", false);
    if (!tw_lowering_allow_rank(lowering, sizes.count))
        return shape;
    tw_shape reshaped;
    if (complete_shape(sizes, shape, zero_copies, &reshaped))
        return reshaped;
    tw_lowering_fail(lowering, "cannot reshape %s to %s", tw_shape_format(shape).text,
                     tw_lowering_format(lowering, sizes));
    return shape;
}

static tw_value *lower_reshape(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers sizes = tw_resolve_integers(lowering, 1, "shape");
    return tw_reshape(x, tw_reshaped(lowering, x->shape, sizes));
}

static tw_value *lower_flatten(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int rank = x->shape.rank;
    int64_t given = tw_attribute_integer(lowering, "axis", 1);
    int axis = given == rank ? rank : tw_lowering_axis(lowering, given, rank);
    return tw_reshape(x, TW_SHAPE(tw_shape_count_between(x->shape, 0, axis),
                                  tw_shape_count_between(x->shape, axis, rank)));
}

tw_shape tw_squeezed(tw_lowering *lowering, tw_shape shape, tw_integers axes)
{
    tw_axes listed = tw_lowering_axes(lowering, axes, shape.rank);
    tw_shape squeezed = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dims[axis];
        bool is_removed = axes.present ? listed & tw_axis(axis) : size == 1;
        if (!is_removed)
            squeezed.dims[squeezed.rank++] = size;
        else if (size != 1)
            tw_lowering_fail(lowering, "cannot remove the axes %s of %s; expected sizes of 1",
                             tw_lowering_format(lowering, axes), tw_shape_format(shape).text);
    }
    return squeezed;
}

static tw_value *lower_squeeze(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers axes = tw_moved_integers(lowering, "axes", 1, 13);
    return tw_reshape(x, tw_squeezed(lowering, x->shape, axes));
}

tw_shape tw_unsqueezed(tw_lowering *lowering, tw_shape shape, tw_integers axes)
{
    if (!axes.present)
        tw_lowering_fail(lowering, "'axes' is required but missing");
    if (!tw_lowering_allow_rank(lowering, (size_t)shape.rank + axes.count))
        return shape;

    tw_shape unsqueezed = {.rank = shape.rank + (int)axes.count};
    tw_axes added = tw_lowering_axes(lowering, axes, unsqueezed.rank);
    int kept = 0;
    for (int axis = 0; axis < unsqueezed.rank; axis++)
        unsqueezed.dims[axis] = added & tw_axis(axis) ? 1 : shape.dims[kept++];
    return unsqueezed;
}

static tw_value *lower_unsqueeze(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers axes = tw_moved_integers(lowering, "axes", 1, 13);
    return tw_reshape(x, tw_unsqueezed(lowering, x->shape, axes));
}

static tw_value *lower_transpose(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int rank = x->shape.rank;
    tw_integers order = tw_attribute_integers(lowering, "perm");
    if (order.present && tw_lowering_axes(lowering, order, rank) != tw_axes_between(0, rank))
        tw_lowering_fail(lowering, "attribute 'perm' is %s; expected each axis of %s once",
                         tw_lowering_format(lowering, order), tw_shape_format(x->shape).text);
    if (tw_lowering_failed(lowering))
        return NULL;

    int permutation[TW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        permutation[axis] =
            order.present ? tw_lowering_axis(lowering, order.items[axis], rank) : rank - 1 - axis;
    return tw_transpose(x, permutation);
}

/* The input and the shape broadcast against each other. */
tw_shape tw_expanded(tw_lowering *lowering, tw_shape shape, tw_integers sizes)
{
    tw_shape given = tw_lowering_shape(lowering, sizes);
    tw_shape expanded;
    if (tw_shape_broadcast(shape, given, &expanded) && tw_shape_is_valid(expanded))
        return expanded;
    tw_lowering_fail(lowering, "cannot expand %s to %s", tw_shape_format(shape).text,
                     tw_shape_format(given).text);
    return shape;
}

static tw_value *lower_expand(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers sizes = tw_resolve_integers(lowering, 1, "shape");
    return tw_broadcast(x, tw_expanded(lowering, x->shape, sizes));
}

static tw_value *lower_concat(tw_lowering *lowering)
{
    for (size_t i = 0; i < lowering->input_count; i++)
        tw_lowering_input(lowering, i);
    tw_attribute_require(lowering, "axis");
    int axis = tw_attribute_axis(lowering, "axis", 0, lowering->inputs[0]->shape.rank);
    if (tw_lowering_failed(lowering))
        return NULL;
    return tw_concat(lowering->inputs, lowering->input_count, axis);
}

/* Equal sizes for the outputs. From opset 18 on, the last may be smaller. */
static tw_integers even_sizes(tw_lowering *lowering, int64_t total)
{
    int64_t count = (int64_t)lowering->output_count;
    int64_t declared = tw_attribute_integer(lowering, "num_outputs", count);
    if (declared != count)
        tw_lowering_fail(lowering, "attribute 'num_outputs' is %" PRId64 "; expected %" PRId64,
                         declared, count);
    if (lowering->opset < 18 && total % count != 0)
        tw_lowering_fail(lowering, "cannot split %" PRId64 " elements into %" PRId64 " equal parts",
                         total, count);

    int64_t *sizes = tw_graph_allocate(lowering->graph, (size_t)count, sizeof *sizes);
    if (!sizes)
        return (tw_integers){0};
    int64_t full = (total + count - 1) / count;
    for (int64_t i = 0; i < count; i++) {
        sizes[i] = total < full ? total : full;
        total -= sizes[i];
    }
    return (tw_integers){sizes, (size_t)count, true};
}

static tw_value *lower_split(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int axis = tw_attribute_axis(lowering, "axis", 0, x->shape.rank);
    tw_integers sizes = tw_moved_integers(lowering, "split", 1, 13);
    if (sizes.count == 0)
        sizes = even_sizes(lowering, x->shape.dims[axis]);
    if (sizes.count != lowering->output_count)
        return tw_lowering_fail(lowering, "'split' is %s; expected a size for each of %zu outputs",
                                tw_lowering_format(lowering, sizes), lowering->output_count);
    tw_allow_steps(lowering->graph, sizes.count);
    tw_split(x, axis, sizes.items, sizes.count, lowering->outputs);
    return lowering->outputs[0];
}

const tw_onnx_op tw_onnx_shape_ops[] = {
    {"Concat", 1, {1, TW_VARIADIC}, .lower = lower_concat},
    {"Expand", 8, {2, 2}, .lower = lower_expand, .settings = TW_INPUT_BIT(1)},
    {"Flatten", 1, {1, 1}, .lower = lower_flatten},
    {"Identity", 1, {1, 1}, .lower = lower_identity, .sequences = TW_INPUT_BIT(0)},
    {"Reshape", 1, {2, 2}, .lower = lower_reshape, .settings = TW_INPUT_BIT(1)},
    {"Split", 1, {1, 2}, .lower = lower_split, .settings = TW_INPUT_BIT(1)},
    {"Squeeze", 1, {1, 2}, .lower = lower_squeeze, .settings = TW_INPUT_BIT(1)},
    {"Transpose", 1, {1, 1}, .lower = lower_transpose},
    {"Unsqueeze", 1, {1, 2}, .lower = lower_unsqueeze, .settings = TW_INPUT_BIT(1)},
    {0},
};
