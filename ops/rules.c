#include "ops/rules.h"

#include <inttypes.h>

bool tw_reject(const tw_node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_status status = tw_fail_list(TW_INVALID_MODEL, format, arguments);
    va_end(arguments);
    tw_graph_fail_with(node->graph, tw_annotate(status, "%s", node->op->name));
    return false;
}

bool tw_expect_signature(const tw_node *node, size_t input_count, size_t attributes_size)
{
    if (node->input_count != input_count)
        return tw_reject(node, "found %zu inputs; expected %zu", node->input_count, input_count);
    if (node->attributes_size != attributes_size)
        return tw_reject(node, "found %zu bytes of attributes; expected %zu", node->attributes_size,
                         attributes_size);
    return true;
}

bool tw_expect_float(const tw_node *node, size_t input, const char *role)
{
    tw_dtype dtype = node->inputs[input]->dtype;
    if (tw_dtype_is_float(dtype))
        return true;
    return tw_reject(node, "found %s for %s; expected a float type", tw_dtype_name(dtype), role);
}

bool tw_expect_least_rank(const tw_node *node, size_t input, const char *role, int rank)
{
    tw_shape shape = node->inputs[input]->shape;
    if (shape.rank >= rank)
        return true;
    return tw_reject(node, "found shape %s for %s; expected a rank of at least %d",
                     tw_shape_format(shape).text, role, rank);
}

bool tw_expect_matrix(const tw_node *node, size_t input, const char *role)
{
    tw_shape shape = node->inputs[input]->shape;
    if (shape.rank == 2)
        return tw_expect_float(node, input, role);
    return tw_reject(node, "found shape %s for %s; expected a matrix", tw_shape_format(shape).text,
                     role);
}

bool tw_expect_tensor(const tw_node *node, size_t input, const char *role, tw_dtype dtype,
                      tw_shape shape)
{
    const tw_value *value = node->inputs[input];
    if (value->dtype == dtype && tw_shape_equal(value->shape, shape))
        return true;
    return tw_reject(node, "found %s %s for %s; expected %s %s", tw_dtype_name(value->dtype),
                     tw_shape_format(value->shape).text, role, tw_dtype_name(dtype),
                     tw_shape_format(shape).text);
}

bool tw_expect_axis(const tw_value *x, int64_t axis)
{
    if (axis < 0 || axis >= x->shape.rank)
        tw_graph_fail(x->graph, TW_INVALID_MODEL, "a tensor of shape %s has no axis %" PRId64,
                      tw_shape_format(x->shape).text, axis);
    return !tw_graph_failed(x->graph);
}

bool tw_expect_axes(const tw_value *x, tw_axes axes)
{
    tw_axes absent = axes & ~tw_axes_between(0, x->shape.rank);
    return absent ? tw_expect_axis(x, __builtin_ctz(absent)) : !tw_graph_failed(x->graph);
}

bool tw_expect_supported_rank(tw_graph *graph, int64_t rank)
{
    if (rank < 0 || rank > TW_MAX_RANK)
        tw_graph_fail(graph, rank < 0 ? TW_INVALID_MODEL : TW_UNSUPPORTED,
                      "a tensor would have %" PRId64 " axes; expected 0 to %d", rank, TW_MAX_RANK);
    return !tw_graph_failed(graph);
}

bool tw_expect_valid_shape(tw_graph *graph, tw_shape shape)
{
    if (tw_expect_supported_rank(graph, shape.rank) && !tw_shape_is_valid(shape))
        tw_graph_fail(graph, TW_INVALID_MODEL, "shape %s has a negative size or too many elements",
                      tw_shape_format(shape).text);
    return !tw_graph_failed(graph);
}

tw_value *tw_apply_with_shape(const tw_op *op, tw_value *x, tw_shape shape)
{
    if (!tw_expect_supported_rank(x->graph, shape.rank))
        return tw_placeholder(x->graph);
    tw_shape_attributes attributes = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        attributes.dims[axis] = shape.dims[axis];
    return tw_graph_apply_one(x->graph, op, &x, 1, &attributes, sizeof attributes);
}

bool tw_expect_shape_attributes(const tw_node *node, tw_shape *out_shape)
{
    const tw_shape_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 1, sizeof *attributes) ||
        !tw_expect_supported_rank(node->graph, attributes->rank))
        return false;
    *out_shape = (tw_shape){.rank = (int)attributes->rank};
    for (int axis = 0; axis < out_shape->rank; axis++)
        out_shape->dims[axis] = attributes->dims[axis];
    return tw_expect_valid_shape(node->graph, *out_shape);
}

void tw_infer_like_input(tw_node *node)
{
    if (tw_expect_signature(node, 1, 0))
        tw_node_add_output(node, node->inputs[0]->dtype, node->inputs[0]->shape);
}

bool tw_overwrites_first_input(const tw_node *node, size_t input, size_t output)
{
    (void)node;
    return input == 0 && output == 0;
}

bool tw_overwrites_second_input(const tw_node *node, size_t input, size_t output)
{
    (void)node;
    return input == 1 && output == 0;
}

tw_value *tw_first_output_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    for (size_t output = 1; output < node->output_count; output++)
        if (backward->output_gradients[output])
            return tw_graph_fail(node->graph, TW_INTERNAL,
                                 "a gradient reached output %zu of %s, which is a statistic",
                                 output, node->op->name);
    return backward->output_gradients[0];
}
