/* The elementwise builders. Each makes a program of one operation; a later pass fuses them. */
#include "core/graph/fold.h"
#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

/* One opcode with its arguments. */
typedef struct expression {
    tw_opcode opcode;
    tw_dtype dtype; /* of the result */
    uint16_t arity;
    tw_value *arguments[TW_MAX_ARITY];
} expression;

/* The arguments have one shape. */
static tw_value *apply_program(const expression *call)
{
    uint16_t arity = call->arity;
    tw_instruction program[TW_MAX_ARITY + 2] = {0};
    program[arity] = (tw_instruction){.opcode = call->opcode, .dtype = call->dtype};
    for (uint16_t i = 0; i < arity; i++) {
        tw_dtype dtype = call->arguments[i]->dtype;
        program[i] = (tw_instruction){.opcode = TW_EW_LOAD, .dtype = dtype, .args = {i}};
        program[arity].args[i] = i;
    }
    program[arity + 1] =
        (tw_instruction){.opcode = TW_EW_STORE, .dtype = call->dtype, .args = {arity}};
    return tw_graph_apply_one(call->arguments[0]->graph, &tw_op_elementwise, call->arguments, arity,
                              program, (arity + 2U) * sizeof *program);
}

static bool find_common_shape(const expression *call, tw_shape *out_shape)
{
    tw_graph *graph = call->arguments[0]->graph;
    *out_shape = call->arguments[0]->shape;
    for (size_t i = 1; i < call->arity; i++) {
        tw_shape next = call->arguments[i]->shape;
        if (!tw_shape_broadcast(*out_shape, next, out_shape))
            tw_graph_fail(graph, TW_INVALID_MODEL,
                          "cannot broadcast shapes %s and %s for %s: counting from the last axis, "
                          "sizes must be equal or 1",
                          tw_shape_format(*out_shape).text, tw_shape_format(next).text,
                          tw_opcode_name(call->opcode));
    }
    return !tw_graph_failed(graph);
}

/* If all arguments are uniform, replaces each with a scalar and gives true. */
static bool shrink_uniform_arguments(expression *call)
{
    tw_scalar elements[TW_MAX_ARITY];
    for (size_t i = 0; i < call->arity; i++)
        if (!tw_value_is_uniform(call->arguments[i], &elements[i]))
            return false;
    for (size_t i = 0; i < call->arity; i++) {
        const tw_value *argument = call->arguments[i];
        if (argument->shape.rank > 0)
            call->arguments[i] = tw_scalar_constant(argument->graph, argument->dtype, elements[i]);
    }
    return true;
}

static tw_value *build(expression call)
{
    tw_graph *graph = call.arguments[0]->graph;
    if (call.opcode == TW_EW_STORE || tw_opcode_arity(call.opcode) != call.arity)
        return tw_graph_fail(graph, TW_INTERNAL, "opcode %s is no operation of arity %d",
                             tw_opcode_name(call.opcode), call.arity);
    tw_shape shape;
    if (!find_common_shape(&call, &shape))
        return tw_placeholder(graph);

    /* A uniform result is computed once, and takes no memory. */
    if (shrink_uniform_arguments(&call))
        return tw_broadcast(apply_program(&call), shape);
    for (size_t i = 0; i < call.arity; i++)
        call.arguments[i] = tw_broadcast(call.arguments[i], shape);
    return apply_program(&call);
}

tw_value *tw_unary(tw_opcode opcode, tw_value *x)
{
    return build((expression){opcode, x->dtype, 1, {x}});
}

tw_value *tw_binary(tw_opcode opcode, tw_value *a, tw_value *b)
{
    return build((expression){opcode, tw_opcode_compares(opcode) ? TW_BOOL : a->dtype, 2, {a, b}});
}

tw_value *tw_select(tw_value *condition, tw_value *if_true, tw_value *if_false)
{
    return build((expression){TW_EW_SELECT, if_true->dtype, 3, {condition, if_true, if_false}});
}

tw_value *tw_cast(tw_value *x, tw_dtype dtype)
{
    return x->dtype == dtype ? x : build((expression){TW_EW_CAST, dtype, 1, {x}});
}

tw_value *tw_bitcast(tw_value *x, tw_dtype dtype)
{
    return x->dtype == dtype ? x : build((expression){TW_EW_BITCAST, dtype, 1, {x}});
}

tw_value *tw_widen(tw_value *x)
{
    return tw_cast(x, tw_dtype_accumulator(x->dtype));
}

tw_value *tw_add(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_ADD, a, b);
}

tw_value *tw_subtract(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_SUBTRACT, a, b);
}

tw_value *tw_multiply(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_MULTIPLY, a, b);
}

tw_value *tw_divide(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_DIVIDE, a, b);
}

tw_value *tw_maximum(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_MAXIMUM, a, b);
}

tw_value *tw_minimum(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_MINIMUM, a, b);
}

tw_value *tw_equal(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_EQUAL, a, b);
}

tw_value *tw_less(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_LESS, a, b);
}

tw_value *tw_less_equal(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_LESS_EQUAL, a, b);
}

tw_value *tw_and(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_AND, a, b);
}

tw_value *tw_or(tw_value *a, tw_value *b)
{
    return tw_binary(TW_EW_OR, a, b);
}

tw_value *tw_not(tw_value *x)
{
    return tw_unary(TW_EW_NOT, x);
}

tw_value *tw_negate(tw_value *x)
{
    return tw_unary(TW_EW_NEGATE, x);
}

tw_value *tw_exp(tw_value *x)
{
    return tw_unary(TW_EW_EXP, x);
}

tw_value *tw_logarithm(tw_value *x)
{
    return tw_unary(TW_EW_LOG, x);
}

tw_value *tw_sqrt(tw_value *x)
{
    return tw_unary(TW_EW_SQRT, x);
}

tw_value *tw_square(tw_value *x)
{
    return tw_multiply(x, x);
}

tw_value *tw_reciprocal(tw_value *x)
{
    return tw_divide(tw_like(x, 1), x);
}

tw_value *tw_scale(tw_value *x, double factor)
{
    return factor == 1 ? x : tw_multiply(x, tw_like(x, factor));
}

tw_value *tw_offset(tw_value *x, double amount)
{
    return amount == 0 ? x : tw_add(x, tw_like(x, amount));
}

tw_value *tw_mask(tw_value *condition, tw_value *x)
{
    return tw_select(condition, x, tw_like(x, 0));
}
