/* The view that repeats a tensor along new axes and axes of size 1, and the sum that undoes it. */
#include "ops/rules.h"

static bool expect_broadcast(tw_graph *graph, tw_shape from, tw_shape to)
{
    tw_shape common;
    if (!tw_shape_broadcast(from, to, &common) || !tw_shape_equal(common, to))
        tw_graph_fail(graph, TW_INVALID_MODEL, "shape %s does not broadcast to %s",
                      tw_shape_format(from).text, tw_shape_format(to).text);
    return !tw_graph_failed(graph);
}

static void infer_broadcast(tw_node *node)
{
    tw_shape shape;
    if (tw_expect_shape_attributes(node, &shape) &&
        expect_broadcast(node->graph, node->inputs[0]->shape, shape))
        tw_node_add_output(node, node->inputs[0]->dtype, shape);
}

static void broadcast_gradient(const tw_backward *backward)
{
    tw_shape shape = backward->node->inputs[0]->shape;
    backward->input_gradients[0] = tw_sum_to(backward->output_gradients[0], shape);
}

/* The axes of to along which a tensor of shape from is repeated. */
static tw_axes repeated_axes(tw_shape from, tw_shape to)
{
    int added = to.rank - from.rank;
    tw_axes axes = tw_axes_between(0, added);
    for (int axis = added; axis < to.rank; axis++)
        if (from.dims[axis - added] != to.dims[axis])
            axes |= tw_axis(axis);
    return axes;
}

static bool view_broadcast(const tw_node *node, size_t output, const tw_layout *input,
                           tw_region *out_region)
{
    tw_shape shape = node->outputs[output]->shape;
    tw_axes repeated = repeated_axes(tw_layout_shape(input), shape);
    int added = shape.rank - input->rank;
    *out_region = (tw_region){tw_layout_dense(input->dtype, shape), 0};
    for (int axis = 0; axis < shape.rank; axis++)
        out_region->layout.strides[axis] =
            repeated & tw_axis(axis) ? 0 : input->strides[axis - added];
    return true;
}

const tw_op tw_op_broadcast = {
    .name = "broadcast",
    .level = TW_VIEW,
    .infer = infer_broadcast,
    .gradient = broadcast_gradient,
    .view = view_broadcast,
};

tw_value *tw_broadcast(tw_value *x, tw_shape shape)
{
    if (tw_shape_equal(x->shape, shape))
        return x;
    return tw_apply_with_shape(&tw_op_broadcast, x, shape);
}

tw_value *tw_sum_to(tw_value *x, tw_shape shape)
{
    if (!tw_expect_valid_shape(x->graph, shape) || !expect_broadcast(x->graph, shape, x->shape))
        return tw_placeholder(x->graph);
    return tw_reshape(tw_sum(x, repeated_axes(shape, x->shape)), shape);
}
