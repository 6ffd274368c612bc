#include "core/patterns/match.h"

#include <math.h>

#include "core/graph/fold.h"

bool tw_computes(const tw_node *node, tw_opcode opcode)
{
    return tw_applies(node, &tw_op_elementwise) && tw_elementwise_opcode(node) == opcode;
}

bool tw_changes_precision(const tw_node *node)
{
    return tw_computes(node, TW_EW_CAST) &&
           tw_dtype_accumulator(node->inputs[0]->dtype) == TW_F32 &&
           tw_dtype_accumulator(node->outputs[0]->dtype) == TW_F32;
}

static tw_value *input_beside_number(const tw_node *node, double *out_number)
{
    if (tw_is_number(node->inputs[1], out_number))
        return node->inputs[0];
    return tw_is_number(node->inputs[0], out_number) ? node->inputs[1] : NULL;
}

tw_value *tw_scaled_input(const tw_node *node, double *out_factor)
{
    if (tw_computes(node, TW_EW_MULTIPLY))
        return input_beside_number(node, out_factor);
    double divisor;
    if (!tw_computes(node, TW_EW_DIVIDE) || !tw_is_number(node->inputs[1], &divisor))
        return NULL;
    *out_factor = 1 / divisor;
    return node->inputs[0];
}

tw_value *tw_offset_input(const tw_node *node, double *out_amount)
{
    return tw_computes(node, TW_EW_ADD) ? input_beside_number(node, out_amount) : NULL;
}

bool tw_has_floats(const tw_value *value)
{
    return tw_dtype_is_float(value->dtype) && tw_shape_count(value->shape) > 0;
}

bool tw_is_number(const tw_value *value, double *out_number)
{
    tw_scalar element;
    if (!tw_dtype_is_float(value->dtype) || !tw_value_is_uniform(value, &element))
        return false;
    *out_number = element.real;
    return true;
}

bool tw_is_exactly(const tw_value *value, double number)
{
    double found;
    return tw_is_number(value, &found) && found == number;
}

static double relative_tolerance(tw_dtype dtype)
{
    switch (dtype) {
    case TW_F64:
        return 0x1p-49;
    case TW_F16:
        return 0x1p-10;
    case TW_BF16:
        return 0x1p-7;
    default:
        return 0x1p-20;
    }
}

bool tw_is_about(double found, double expected, tw_dtype dtype)
{
    return fabs(found - expected) <= relative_tolerance(dtype) * fabs(expected);
}

tw_value *tw_before_broadcasts(tw_value *value)
{
    while (tw_applies(value->producer, &tw_op_broadcast))
        value = value->producer->inputs[0];
    return value;
}

tw_shape tw_unrepeated_shape(tw_value *value)
{
    tw_shape source = tw_before_broadcasts(value)->shape;
    tw_shape shape = value->shape;
    int added = shape.rank - source.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis < added ? 1 : source.dims[axis - added];
    return shape;
}

bool tw_spans_only(tw_value *value, int begin, int end)
{
    return tw_shape_equal(tw_unrepeated_shape(value),
                          tw_shape_collapse(value->shape, ~tw_axes_between(begin, end)));
}

tw_value *tw_as_vector(tw_value *value)
{
    tw_value *source = tw_before_broadcasts(value);
    return tw_reshape(source, TW_SHAPE(tw_shape_count(source->shape)));
}

tw_value *tw_after_casts(const tw_matcher *matcher, tw_value *value)
{
    while (tw_changes_precision(tw_sole_user(matcher, value)))
        value = tw_sole_user(matcher, value)->outputs[0];
    return value;
}
