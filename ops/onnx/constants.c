/* The ops whose results are known once shapes are. */
#include <math.h>
#include <string.h>

#include "ops/onnx/registry.h"

/* Refuses values of unsupported types. */
static tw_status check_value_type(const Onnx__NodeProto *node)
{
    if (tw_onnx_attribute(node, "value_string") || tw_onnx_attribute(node, "value_strings"))
        return tw_fail(TW_UNSUPPORTED, "strings are not supported");
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__SparseTensorProto *sparse = node->attribute[i]->sparse_tensor;
        const Onnx__TensorProto *tensor = sparse ? sparse->values : node->attribute[i]->t;
        tw_dtype dtype;
        if (tensor)
            TW_TRY(tw_onnx_dtype(tensor->data_type, &dtype));
    }
    return NULL;
}

static tw_value *lower_constant(tw_lowering *lowering)
{
    tw_graph *graph = lowering->graph;
    if (lowering->node->n_attribute != 1)
        return tw_lowering_fail(lowering, "it has %zu attributes; expected one, with its value",
                                lowering->node->n_attribute);

    const char *form = lowering->node->attribute[0]->name;
    if (strcmp(form, "value") == 0 || strcmp(form, "sparse_value") == 0)
        return tw_attribute_tensor(lowering, form);
    if (strcmp(form, "value_float") == 0)
        return tw_real(graph, TW_F32, tw_attribute_real(lowering, form, 0));
    if (strcmp(form, "value_int") == 0)
        return tw_integer(graph, TW_I64, tw_attribute_integer(lowering, form, 0));
    if (strcmp(form, "value_floats") == 0) {
        tw_reals list = tw_attribute_reals(lowering, form);
        return tw_graph_borrow_constant(graph, TW_F32, TW_SHAPE((int64_t)list.count), list.items);
    }
    if (strcmp(form, "value_ints") == 0) {
        tw_integers list = tw_attribute_integers(lowering, form);
        return tw_graph_borrow_constant(graph, TW_I64, TW_SHAPE((int64_t)list.count), list.items);
    }
    return tw_lowering_fail(lowering, "its attribute is '%s'; expected one such as 'value'", form);
}

static tw_value *lower_constant_of_shape(tw_lowering *lowering)
{
    tw_shape shape = tw_lowering_shape(lowering, tw_resolve_integers(lowering, 0, "shape"));
    tw_value *value = tw_attribute_tensor(lowering, "value");
    if (!value)
        return tw_full(lowering->graph, TW_F32, shape, 0);
    if (tw_shape_count(value->shape) != 1)
        return tw_lowering_fail(lowering, "attribute 'value' has shape %s; expected one element",
                                tw_shape_format(value->shape).text);
    return tw_broadcast(tw_reshape(value, TW_SCALAR_SHAPE), shape);
}

/* A bound may count from the end, and is clamped to the axes that there are. */
static int64_t shape_bound(tw_lowering *lowering, const char *name, int64_t fallback, int rank)
{
    int64_t bound = tw_attribute_integer(lowering, name, fallback);
    if (bound < 0)
        return bound < -rank ? 0 : bound + rank;
    return bound < rank ? bound : rank;
}

static tw_value *lower_shape(tw_lowering *lowering)
{
    const tw_shape *shape = &lowering->inputs[0]->shape;
    int64_t start = shape_bound(lowering, "start", 0, shape->rank);
    int64_t end = shape_bound(lowering, "end", shape->rank, shape->rank);
    int64_t count = end > start ? end - start : 0;
    return tw_graph_constant(lowering->graph, TW_I64, TW_SHAPE(count), shape->dims + start);
}

static tw_value *lower_size(tw_lowering *lowering)
{
    return tw_integer(lowering->graph, TW_I64, tw_shape_count(lowering->inputs[0]->shape));
}

/* The lengths of ranges. They are negative for one that never ends or is too long to count. */

static int64_t integer_range_length(tw_lowering *lowering)
{
    int64_t start = tw_resolve_integer(lowering, 0, "start", 0);
    int64_t limit = tw_resolve_integer(lowering, 1, "limit", 0);
    int64_t delta = tw_resolve_integer(lowering, 2, "delta", 1);
    if (delta == 0)
        return -1;
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    /* Unsigned, since the ends may lie further apart than int64_t can say. */
    uint64_t forward = (uint64_t)limit - (uint64_t)start;
    uint64_t distance = delta > 0 ? forward : -forward;
    uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
    uint64_t length = (distance - 1) / step + 1;
    return length <= INT64_MAX ? (int64_t)length : -1;
}

static int64_t real_range_length(tw_lowering *lowering)
{
    double start = tw_resolve_real(lowering, 0, "start", 0);
    double limit = tw_resolve_real(lowering, 1, "limit", 0);
    double delta = tw_resolve_real(lowering, 2, "delta", 1);
    if (delta == 0)
        return -1;
    double length = ceil((limit - start) / delta);
    if (length <= 0)
        return 0;
    return length < 0x1p63 ? (int64_t)length : -1;
}

static tw_value *lower_range(tw_lowering *lowering)
{
    tw_value *start = tw_lowering_scalar(lowering, 0);
    tw_value *delta = tw_lowering_scalar(lowering, 2);
    int64_t length = tw_dtype_is_float(start->dtype) ? real_range_length(lowering)
                                                     : integer_range_length(lowering);
    if (length < 0)
        return tw_lowering_fail(lowering, "steps of %g from %g do not reach the limit %g",
                                tw_resolve_real(lowering, 2, "delta", 0),
                                tw_resolve_real(lowering, 0, "start", 0),
                                tw_resolve_real(lowering, 1, "limit", 0));
    tw_value *steps = tw_cast(tw_iota(lowering->graph, length), start->dtype);
    return tw_add(start, tw_multiply(steps, delta));
}

const tw_onnx_op tw_onnx_constant_ops[] = {
    {"Constant", 1, {0, 0}, .lower = lower_constant, .check = check_value_type},
    {"ConstantOfShape",
     9,
     {1, 1},
     .lower = lower_constant_of_shape,
     .settings = TW_INPUT_BIT(0),
     .check = check_value_type},
    {"Range", 11, {3, 3}, .lower = lower_range, .settings = TW_INPUTS_FROM(0)},
    {"Shape", 1, {1, 1}, .lower = lower_shape},
    {"Size", 1, {1, 1}, .lower = lower_size},
    {0},
};
