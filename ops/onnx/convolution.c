/* Convolution and its transpose. */
#include "ops/onnx/registry.h"
#include "ops/onnx/window.h"

static tw_value *add_bias(tw_lowering *lowering, tw_value *y)
{
    tw_value *bias = tw_lowering_optional_input(lowering, 2);
    if (!bias || !tw_lowering_expect_shape(lowering, 2, TW_SHAPE(y->shape.dims[1])))
        return y;
    return tw_add(y, tw_along_axis(bias, 1, y->shape.rank));
}

static tw_value *lower_conv(tw_lowering *lowering)
{
    tw_value *weights = lowering->inputs[1];
    tw_window window;
    if (!tw_lowering_window(lowering, weights, &window))
        return NULL;
    int64_t groups = tw_attribute_integer(lowering, "group", 1);
    return add_bias(lowering, tw_conv(lowering->inputs[0], weights, &window, groups));
}

/* The input gradient of a convolution from this op's output to its input. Where the output goes a
 * whole stride past the last window, that convolution would have more positions than the input has
 * elements, so such an axis is computed whole, and then cropped and padded. */
static tw_value *lower_conv_transpose(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_value *weights = lowering->inputs[1];
    tw_window window;
    int64_t sizes[TW_MAX_SPATIAL_RANK] = {0};
    if (!tw_lowering_transposed_window(lowering, weights, &window, sizes))
        return NULL;

    int64_t before[TW_MAX_RANK] = {0};
    int64_t after[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t reach = tw_window_reach(&window, axis, x->shape.dims[2 + axis]);
        int64_t overhang = window.pads_begin[axis] + sizes[axis] - reach;
        window.pads_end[axis] = overhang < 0 ? -overhang : 0;
        if (overhang >= window.strides[axis]) {
            before[2 + axis] = -window.pads_begin[axis];
            after[2 + axis] = overhang;
            window.pads_begin[axis] = 0;
            sizes[axis] = reach;
        }
    }
    int64_t groups = tw_attribute_integer(lowering, "group", 1);
    tw_value *y = tw_conv_input_gradient(x, weights, &window, groups, sizes);
    return add_bias(lowering, tw_pad(y, tw_like(y, 0), before, after));
}

const tw_onnx_op tw_onnx_convolution_ops[] = {
    {"Conv", 1, {2, 3}, .lower = lower_conv},
    {"ConvTranspose", 1, {2, 3}, .lower = lower_conv_transpose},
    {0},
};
