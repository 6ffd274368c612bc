#include "ops/primitives/transpose.h"

#include "ops/rules.h"

static bool expect_permutation(const tw_value *x, const int *permutation)
{
    tw_axes seen = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int source = permutation[axis];
        if (!tw_expect_axis(x, source))
            return false;
        if (seen & tw_axis(source))
            tw_graph_fail(x->graph, TW_INVALID_MODEL,
                          "the permutation has axis %d twice; expected each axis of shape %s once",
                          source, tw_shape_format(x->shape).text);
        seen |= tw_axis(source);
    }
    return !tw_graph_failed(x->graph);
}

static void infer_transpose(tw_node *node)
{
    const tw_transpose_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 1, sizeof *attributes) ||
        !expect_permutation(node->inputs[0], attributes->permutation))
        return;
    const tw_value *x = node->inputs[0];
    tw_shape shape = {.rank = x->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = x->shape.dims[attributes->permutation[axis]];
    tw_node_add_output(node, x->dtype, shape);
}

static void transpose_gradient(const tw_backward *backward)
{
    const tw_transpose_attributes *attributes = backward->node->attributes;
    int inverse[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < backward->node->inputs[0]->shape.rank; axis++)
        inverse[attributes->permutation[axis]] = axis;
    backward->input_gradients[0] = tw_transpose(backward->output_gradients[0], inverse);
}

static bool view_transpose(const tw_node *node, size_t output, const tw_layout *input,
                           tw_region *out_region)
{
    const tw_transpose_attributes *attributes = node->attributes;
    *out_region = (tw_region){tw_layout_dense(input->dtype, node->outputs[output]->shape), 0};
    for (int axis = 0; axis < input->rank; axis++)
        out_region->layout.strides[axis] = input->strides[attributes->permutation[axis]];
    return true;
}

const tw_op tw_op_transpose = {
    .name = "transpose",
    .level = TW_VIEW,
    .infer = infer_transpose,
    .gradient = transpose_gradient,
    .view = view_transpose,
    .describe = tw_describe_transpose,
};

tw_value *tw_transpose(tw_value *x, const int *permutation)
{
    if (!expect_permutation(x, permutation))
        return tw_placeholder(x->graph);

    /* Two transposes in a row become one, or none. */
    const tw_node *earlier = tw_producer_if(x, &tw_op_transpose);
    const tw_transpose_attributes *first = earlier ? earlier->attributes : NULL;
    tw_value *source = earlier ? earlier->inputs[0] : x;

    tw_transpose_attributes attributes = {0};
    bool moves_an_axis = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int from = first ? first->permutation[permutation[axis]] : permutation[axis];
        attributes.permutation[axis] = from;
        moves_an_axis |= from != axis;
    }
    if (!moves_an_axis)
        return source;
    return tw_graph_apply_one(x->graph, &tw_op_transpose, &source, 1, &attributes,
                              sizeof attributes);
}

static tw_transpose_attributes unchanged_order(void)
{
    tw_transpose_attributes order;
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        order.permutation[axis] = axis;
    return order;
}

tw_value *tw_swap_axes(tw_value *x, int first, int second)
{
    if (!tw_expect_axis(x, first) || !tw_expect_axis(x, second))
        return tw_placeholder(x->graph);
    tw_transpose_attributes order = unchanged_order();
    order.permutation[first] = second;
    order.permutation[second] = first;
    return tw_transpose(x, order.permutation);
}

tw_value *tw_move_axis(tw_value *x, int from, int to)
{
    if (!tw_expect_axis(x, from) || !tw_expect_axis(x, to))
        return tw_placeholder(x->graph);
    tw_transpose_attributes order = unchanged_order();
    int direction = from < to ? 1 : -1;
    for (int axis = from; axis != to; axis += direction)
        order.permutation[axis] = axis + direction;
    order.permutation[to] = from;
    return tw_transpose(x, order.permutation);
}
