/* The gradient of each opcode. At kinks and edges they follow PyTorch. Where they can, they read
 * the result rather than the argument, whose memory is then free sooner. */
#include <math.h>

#include "core/graph/fold.h"
#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

static tw_value *one_minus(tw_value *x)
{
    return tw_subtract(tw_like(x, 1), x);
}

/* x where condition is false, and 0 elsewhere. */
static tw_value *zero_where(tw_value *condition, tw_value *x)
{
    return tw_select(condition, tw_like(x, 0), x);
}

/* ---- y = f(x) ---- */

static tw_value *trigonometric_gradient(tw_opcode opcode, tw_value *x, tw_value *y, tw_value *dy)
{
    switch (opcode) {
    case TW_EW_SIN:
        return tw_multiply(dy, tw_unary(TW_EW_COS, x));
    case TW_EW_COS:
        return tw_multiply(dy, tw_negate(tw_unary(TW_EW_SIN, x)));
    case TW_EW_TAN:
        return tw_multiply(dy, tw_offset(tw_square(y), 1));
    case TW_EW_ASIN:
        return tw_divide(dy, tw_sqrt(one_minus(tw_square(x))));
    case TW_EW_ACOS:
        return tw_negate(tw_divide(dy, tw_sqrt(one_minus(tw_square(x)))));
    case TW_EW_ATAN:
        return tw_divide(dy, tw_offset(tw_square(x), 1));
    case TW_EW_SINH:
        return tw_multiply(dy, tw_unary(TW_EW_COSH, x));
    case TW_EW_COSH:
        return tw_multiply(dy, tw_unary(TW_EW_SINH, x));
    case TW_EW_TANH:
        return tw_multiply(dy, one_minus(tw_square(y)));
    case TW_EW_ASINH:
        return tw_divide(dy, tw_sqrt(tw_offset(tw_square(x), 1)));
    case TW_EW_ACOSH:
        return tw_divide(dy, tw_sqrt(tw_offset(tw_square(x), -1)));
    case TW_EW_ATANH:
        return tw_divide(dy, one_minus(tw_square(x)));
    default:
        return tw_graph_fail(x->graph, TW_INTERNAL, "%s has no derivative", tw_opcode_name(opcode));
    }
}

static tw_value *unary_gradient(tw_opcode opcode, tw_value *x, tw_value *y, tw_value *dy)
{
    switch (opcode) {
    case TW_EW_BITCAST:
    case TW_EW_SIGN:
    case TW_EW_FLOOR:
    case TW_EW_CEIL:
    case TW_EW_ROUND:
        return NULL;
    case TW_EW_CAST:
        return tw_cast(dy, x->dtype);
    case TW_EW_NEGATE:
        return tw_negate(dy);
    case TW_EW_ABS:
        return tw_multiply(dy, tw_unary(TW_EW_SIGN, x));
    case TW_EW_RELU:
        return zero_where(tw_less_equal(y, tw_like(y, 0)), dy);
    case TW_EW_SQRT:
        return tw_divide(dy, tw_scale(y, 2));
    case TW_EW_EXP:
        return tw_multiply(dy, y);
    case TW_EW_EXPM1:
        return tw_multiply(dy, tw_offset(y, 1));
    case TW_EW_LOG:
        return tw_divide(dy, x);
    case TW_EW_LOG1P:
        return tw_divide(dy, tw_offset(x, 1));
    case TW_EW_SIGMOID:
        return tw_multiply(dy, tw_multiply(y, one_minus(y)));
    case TW_EW_ERF:
        return tw_multiply(dy, tw_scale(tw_exp(tw_negate(tw_square(x))), M_2_SQRTPI));
    default:
        return trigonometric_gradient(opcode, x, y, dy);
    }
}

/* ---- y = f(a, b) ---- */

typedef struct binary_terms {
    tw_value *a, *b, *y, *dy;
} binary_terms;

/* An exponent of 0 gives 0, even for a base of 0. */
static tw_value *base_gradient(binary_terms terms)
{
    tw_scalar exponent;
    bool is_known = tw_value_is_uniform(terms.b, &exponent);
    if (is_known && exponent.real == 0)
        return NULL;

    tw_value *lower_power = terms.a;
    if (is_known && exponent.real == 3)
        lower_power = tw_square(terms.a);
    else if (!is_known || exponent.real != 2)
        lower_power = tw_binary(TW_EW_POWER, terms.a, tw_offset(terms.b, -1));
    tw_value *gradient = tw_multiply(terms.dy, tw_multiply(terms.b, lower_power));
    return is_known ? gradient : zero_where(tw_equal(terms.b, tw_like(terms.b, 0)), gradient);
}

/* A base of 0 gives 0, unless the exponent is negative. */
static tw_value *exponent_gradient(binary_terms terms)
{
    tw_value *zero = tw_like(terms.a, 0);
    tw_value *is_flat = tw_and(tw_equal(terms.a, zero), tw_less_equal(zero, terms.b));
    tw_value *slope = tw_multiply(terms.y, tw_logarithm(terms.a));
    return tw_multiply(terms.dy, zero_where(is_flat, slope));
}

/* The gradient of the argument own of a maximum or minimum. Ties share it. */
static tw_value *extreme_gradient(tw_opcode opcode, tw_value *own, tw_value *other, tw_value *dy)
{
    tw_value *loses = opcode == TW_EW_MAXIMUM ? tw_less(own, other) : tw_less(other, own);
    return zero_where(loses, tw_select(tw_equal(own, other), tw_scale(dy, 0.5), dy));
}

static tw_value *first_argument_gradient(tw_opcode opcode, binary_terms terms)
{
    switch (opcode) {
    case TW_EW_ADD:
    case TW_EW_SUBTRACT:
    case TW_EW_REMAINDER:
        return terms.dy;
    case TW_EW_MULTIPLY:
        return tw_multiply(terms.dy, terms.b);
    case TW_EW_DIVIDE:
        return tw_divide(terms.dy, terms.b);
    case TW_EW_POWER:
        return base_gradient(terms);
    default: /* TW_EW_MAXIMUM and TW_EW_MINIMUM */
        return extreme_gradient(opcode, terms.a, terms.b, terms.dy);
    }
}

/* da is the first argument's gradient, or NULL if that was not wanted. */
static tw_value *second_argument_gradient(tw_opcode opcode, binary_terms terms, tw_value *da)
{
    switch (opcode) {
    case TW_EW_ADD:
        return terms.dy;
    case TW_EW_SUBTRACT:
        return tw_negate(terms.dy);
    case TW_EW_MULTIPLY:
        return da && terms.a == terms.b ? da : tw_multiply(terms.dy, terms.a);
    case TW_EW_DIVIDE:
        return tw_negate(tw_multiply(da ? da : tw_divide(terms.dy, terms.b), terms.y));
    case TW_EW_REMAINDER: {
        tw_value *negated_quotient = tw_divide(tw_subtract(terms.y, terms.a), terms.b);
        return tw_multiply(terms.dy, tw_unary(TW_EW_ROUND, negated_quotient));
    }
    case TW_EW_POWER:
        return exponent_gradient(terms);
    default: /* TW_EW_MAXIMUM and TW_EW_MINIMUM */
        return extreme_gradient(opcode, terms.b, terms.a, terms.dy);
    }
}

void tw_opcode_gradient(tw_opcode opcode, const tw_backward *backward)
{
    tw_value *const *arguments = backward->node->inputs;
    tw_value *y = backward->node->outputs[0];
    tw_value *dy = backward->output_gradients[0];
    tw_value **gradients = backward->input_gradients;

    if (opcode == TW_EW_SELECT) {
        if (backward->wanted[1])
            gradients[1] = tw_mask(arguments[0], dy);
        if (backward->wanted[2])
            gradients[2] = zero_where(arguments[0], dy);
    } else if (tw_opcode_arity(opcode) == 2) {
        binary_terms terms = {arguments[0], arguments[1], y, dy};
        if (backward->wanted[0])
            gradients[0] = first_argument_gradient(opcode, terms);
        if (backward->wanted[1])
            gradients[1] = second_argument_gradient(opcode, terms, gradients[0]);
    } else if (backward->wanted[0]) {
        gradients[0] = unary_gradient(opcode, arguments[0], y, dy);
    }
}
