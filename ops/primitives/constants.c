/* Values that depend on nothing: scalars, uniform tensors and ranges. */
#include "ops/rules.h"

tw_value *tw_scalar_constant(tw_graph *graph, tw_dtype dtype, tw_scalar element)
{
    if (tw_dtype_size(dtype) == 0)
        return tw_graph_fail(graph, TW_UNSUPPORTED, "element type %d is not supported", (int)dtype);
    uint64_t bits = 0;
    tw_scalar_store(dtype, &bits, 0, element);
    return tw_graph_constant(graph, dtype, TW_SCALAR_SHAPE, &bits);
}

tw_value *tw_real(tw_graph *graph, tw_dtype dtype, double value)
{
    tw_scalar element = {.real = value};
    return tw_scalar_constant(graph, dtype, tw_scalar_cast(element, TW_F64, dtype));
}

tw_value *tw_integer(tw_graph *graph, tw_dtype dtype, int64_t value)
{
    tw_scalar element = {.integer = value};
    return tw_scalar_constant(graph, dtype, tw_scalar_cast(element, TW_I64, dtype));
}

tw_value *tw_like(const tw_value *model, double value)
{
    return tw_real(model->graph, model->dtype, value);
}

tw_value *tw_full(tw_graph *graph, tw_dtype dtype, tw_shape shape, double value)
{
    return tw_broadcast(tw_real(graph, dtype, value), shape);
}

tw_value *tw_zeros_like(const tw_value *model)
{
    return tw_full(model->graph, model->dtype, model->shape, 0);
}

static void infer_iota(tw_node *node)
{
    const tw_iota_attributes *attributes = node->attributes;
    if (tw_expect_signature(node, 0, sizeof *attributes))
        tw_node_add_output(node, TW_I64, TW_SHAPE(attributes->count));
}

static void evaluate_iota(const tw_evaluation *evaluation)
{
    tw_strided y = tw_evaluation_output(evaluation, 0);
    for (int64_t position = 0; position < y.layout->dims[0]; position++)
        tw_strided_store(y, &position, (tw_scalar){.integer = position});
}

const tw_op tw_op_iota = {
    .name = TW_OP_IOTA,
    .level = TW_PRIMITIVE,
    .infer = infer_iota,
    .evaluate = evaluate_iota,
};

tw_value *tw_iota(tw_graph *graph, int64_t count)
{
    tw_iota_attributes attributes = {.count = count};
    return tw_graph_apply_one(graph, &tw_op_iota, NULL, 0, &attributes, sizeof attributes);
}

tw_value *tw_positions(tw_graph *graph, tw_shape shape, int axis)
{
    if (!tw_expect_valid_shape(graph, shape))
        return tw_placeholder(graph);
    if (axis < 0 || axis >= shape.rank)
        return tw_graph_fail(graph, TW_INVALID_MODEL, "shape %s has no axis %d",
                             tw_shape_format(shape).text, axis);
    return tw_broadcast(tw_along_axis(tw_iota(graph, shape.dims[axis]), axis, shape.rank), shape);
}
