/* Arithmetic, comparisons, logic, mathematical functions and casts. */
#include <math.h>

#include "core/graph/fold.h"
#include "ops/onnx/registry.h"

static tw_value *lower_unary(tw_lowering *lowering)
{
    return tw_unary((tw_opcode)lowering->op->variant, lowering->inputs[0]);
}

static tw_value *lower_binary(tw_lowering *lowering)
{
    return tw_binary((tw_opcode)lowering->op->variant, lowering->inputs[0], lowering->inputs[1]);
}

static tw_value *lower_swapped(tw_lowering *lowering)
{
    return tw_binary((tw_opcode)lowering->op->variant, lowering->inputs[1], lowering->inputs[0]);
}

static tw_value *lower_reciprocal(tw_lowering *lowering)
{
    return tw_reciprocal(lowering->inputs[0]);
}

/* Combines all inputs, in their accumulation type. */
static tw_value *accumulate(tw_lowering *lowering, tw_opcode opcode)
{
    tw_value *total = tw_widen(lowering->inputs[0]);
    for (size_t i = 1; i < lowering->input_count; i++)
        total = tw_binary(opcode, total, tw_widen(tw_lowering_input(lowering, i)));
    return total;
}

static tw_value *lower_variadic(tw_lowering *lowering)
{
    tw_value *total = accumulate(lowering, (tw_opcode)lowering->op->variant);
    return tw_cast(total, lowering->inputs[0]->dtype);
}

static tw_value *lower_mean(tw_lowering *lowering)
{
    tw_value *sum = accumulate(lowering, TW_EW_ADD);
    tw_value *mean = tw_divide(sum, tw_like(sum, (double)lowering->input_count));
    return tw_cast(mean, lowering->inputs[0]->dtype);
}

/* The power as cheaper ops, or NULL if the exponent is not one of the few that have such a form. */
static tw_value *simple_power(tw_value *base, const tw_value *exponent)
{
    tw_scalar element;
    if (!tw_value_is_uniform(exponent, &element))
        return NULL;
    double power = tw_scalar_cast(element, exponent->dtype, TW_F64).real;
    if (power == 1)
        return base;
    if (power == 2)
        return tw_square(base);
    if (power == 3)
        return tw_multiply(tw_square(base), base);
    if (power == 4)
        return tw_square(tw_square(base));
    if (!tw_dtype_is_float(base->dtype))
        return NULL;
    if (power == 0.5)
        return tw_sqrt(base);
    return power == -1 ? tw_reciprocal(base) : NULL;
}

/* The exponent may have any type, and the result has the base's. */
static tw_value *lower_pow(tw_lowering *lowering)
{
    tw_value *base = lowering->inputs[0];
    tw_value *exponent = lowering->inputs[1];
    bool integers = tw_dtype_is_integer(base->dtype) && tw_dtype_is_integer(exponent->dtype);
    tw_value *wide = integers ? tw_cast(base, TW_I64) : tw_as_real(base);
    tw_dtype wide_type = wide->dtype;

    tw_shape shape;
    bool broadcasts = tw_shape_broadcast(base->shape, exponent->shape, &shape);
    tw_value *power = broadcasts ? simple_power(wide, exponent) : NULL;
    if (power)
        return tw_broadcast(tw_cast(power, base->dtype), shape);
    return tw_cast(tw_binary(TW_EW_POWER, wide, tw_cast(exponent, wide_type)), base->dtype);
}

static tw_value *lower_mod(tw_lowering *lowering)
{
    tw_value *divisor = lowering->inputs[1];
    tw_value *remainder = tw_binary(TW_EW_REMAINDER, lowering->inputs[0], divisor);
    if (tw_attribute_flag(lowering, "fmod", false))
        return remainder;

    /* Otherwise the result takes the divisor's sign. */
    tw_value *zero = tw_like(divisor, 0);
    tw_value *signs_differ = tw_binary(TW_EW_XOR, tw_less(remainder, zero), tw_less(divisor, zero));
    tw_value *wraps = tw_and(signs_differ, tw_not(tw_equal(remainder, zero)));
    return tw_select(wraps, tw_add(remainder, divisor), remainder);
}

static tw_value *lower_bit_shift(tw_lowering *lowering)
{
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    static const tw_opcode opcodes[] = {TW_EW_SHIFT_LEFT, TW_EW_SHIFT_RIGHT};
    tw_attribute_require(lowering, "direction");
    tw_opcode opcode = opcodes[tw_attribute_choice(lowering, "direction", directions)];
    return tw_binary(opcode, lowering->inputs[0], lowering->inputs[1]);
}

static tw_value *lower_is_nan(tw_lowering *lowering)
{
    return tw_not(tw_equal(lowering->inputs[0], lowering->inputs[0]));
}

static tw_value *lower_is_inf(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    bool positive = tw_attribute_flag(lowering, "detect_positive", true);
    bool negative = tw_attribute_flag(lowering, "detect_negative", true);
    if (positive && negative)
        return tw_equal(tw_unary(TW_EW_ABS, x), tw_like(x, INFINITY));
    if (positive || negative)
        return tw_equal(x, tw_like(x, positive ? INFINITY : -INFINITY));
    return tw_full(lowering->graph, TW_BOOL, x->shape, 0);
}

static tw_value *lower_where(tw_lowering *lowering)
{
    return tw_select(lowering->inputs[0], lowering->inputs[1], lowering->inputs[2]);
}

static tw_status check_target_type(const Onnx__NodeProto *node)
{
    const Onnx__AttributeProto *target = tw_onnx_attribute(node, "to");
    tw_dtype dtype;
    return target && target->has_i ? tw_onnx_dtype(target->i, &dtype) : NULL;
}

static tw_dtype target_type(tw_lowering *lowering)
{
    tw_attribute_require(lowering, "to");
    return tw_attribute_dtype(lowering, "to", TW_F32);
}

/* The attributes saturate and round_mode concern only 8-bit floats. */
static tw_value *lower_cast(tw_lowering *lowering)
{
    return tw_cast(lowering->inputs[0], target_type(lowering));
}

static tw_value *lower_cast_like(tw_lowering *lowering)
{
    return tw_cast(lowering->inputs[0], lowering->inputs[1]->dtype);
}

static tw_value *lower_bit_cast(tw_lowering *lowering)
{
    return tw_bitcast(lowering->inputs[0], target_type(lowering));
}

const tw_onnx_op tw_onnx_elementwise_ops[] = {
    {"Add", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_ADD},
    {"Sub", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_SUBTRACT},
    {"Mul", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_MULTIPLY},
    {"Div", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_DIVIDE},
    {"Mod", 10, {2, 2}, .lower = lower_mod},
    {"Pow", 1, {2, 2}, .lower = lower_pow},
    {"Sum", 1, {1, TW_VARIADIC}, .lower = lower_variadic, .variant = TW_EW_ADD},
    {"Max", 1, {1, TW_VARIADIC}, .lower = lower_variadic, .variant = TW_EW_MAXIMUM},
    {"Min", 1, {1, TW_VARIADIC}, .lower = lower_variadic, .variant = TW_EW_MINIMUM},
    {"Mean", 1, {1, TW_VARIADIC}, .lower = lower_mean},

    {"Reciprocal", 1, {1, 1}, .lower = lower_reciprocal},
    {"Neg", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_NEGATE},
    {"Abs", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_ABS},
    {"Sign", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_SIGN},
    {"Floor", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_FLOOR},
    {"Ceil", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_CEIL},
    {"Round", 11, {1, 1}, .lower = lower_unary, .variant = TW_EW_ROUND},
    {"Sqrt", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_SQRT},
    {"Exp", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_EXP},
    {"Log", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_LOG},
    {"Erf", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_ERF, .widens = true},
    {"Sin", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_SIN},
    {"Cos", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_COS},
    {"Tan", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_TAN},
    {"Asin", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_ASIN},
    {"Acos", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_ACOS},
    {"Atan", 7, {1, 1}, .lower = lower_unary, .variant = TW_EW_ATAN},
    {"Sinh", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_SINH},
    {"Cosh", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_COSH},
    {"Tanh", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_TANH},
    {"Asinh", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_ASINH},
    {"Acosh", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_ACOSH},
    {"Atanh", 9, {1, 1}, .lower = lower_unary, .variant = TW_EW_ATANH},
    {"Sigmoid", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_SIGMOID},
    {"Relu", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_RELU},

    {"Equal", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_EQUAL},
    {"Less", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_LESS},
    {"LessOrEqual", 12, {2, 2}, .lower = lower_binary, .variant = TW_EW_LESS_EQUAL},
    {"Greater", 1, {2, 2}, .lower = lower_swapped, .variant = TW_EW_LESS},
    {"GreaterOrEqual", 12, {2, 2}, .lower = lower_swapped, .variant = TW_EW_LESS_EQUAL},
    {"IsNaN", 9, {1, 1}, .lower = lower_is_nan},
    {"IsInf", 10, {1, 1}, .lower = lower_is_inf},
    {"Where", 9, {3, 3}, .lower = lower_where},

    {"Not", 1, {1, 1}, .lower = lower_unary, .variant = TW_EW_NOT},
    {"And", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_AND},
    {"Or", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_OR},
    {"Xor", 1, {2, 2}, .lower = lower_binary, .variant = TW_EW_XOR},
    {"BitwiseNot", 18, {1, 1}, .lower = lower_unary, .variant = TW_EW_NOT},
    {"BitwiseAnd", 18, {2, 2}, .lower = lower_binary, .variant = TW_EW_AND},
    {"BitwiseOr", 18, {2, 2}, .lower = lower_binary, .variant = TW_EW_OR},
    {"BitwiseXor", 18, {2, 2}, .lower = lower_binary, .variant = TW_EW_XOR},
    {"BitShift", 11, {2, 2}, .lower = lower_bit_shift},

    {"Cast", 1, {1, 1}, .lower = lower_cast, .check = check_target_type},
    {"CastLike", 15, {2, 2}, .lower = lower_cast_like},
    {"BitCast", 26, {1, 1}, .lower = lower_bit_cast, .check = check_target_type},
    {0},
};
