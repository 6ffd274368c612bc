/* Softmax and LogSoftmax. */
#include "ops/onnx/registry.h"

static tw_value *apply_softmax(tw_lowering *lowering, tw_value *(*softmax)(tw_value *, int))
{
    tw_value *x = lowering->inputs[0];
    if (lowering->opset >= 13)
        return softmax(x, tw_attribute_axis(lowering, "axis", -1, x->shape.rank));

    /* Earlier versions work on the axis and all after it together. */
    int axis = tw_attribute_axis(lowering, "axis", 1, x->shape.rank);
    return tw_reshape(softmax(tw_merge_axes_from(x, axis), axis), x->shape);
}

static tw_value *lower_softmax(tw_lowering *lowering)
{
    return apply_softmax(lowering, tw_softmax);
}

static tw_value *lower_log_softmax(tw_lowering *lowering)
{
    return apply_softmax(lowering, tw_log_softmax);
}

const tw_onnx_op tw_onnx_softmax_ops[] = {
    {"LogSoftmax", 1, {1, 1}, .lower = lower_log_softmax},
    {"Softmax", 1, {1, 1}, .lower = lower_softmax},
    {0},
};
