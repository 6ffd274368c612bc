/* The name, arity and accepted types of each opcode. */
#include "ops/primitives/opcodes.h"

#include "ops/registry.h"

typedef enum type_set {
    FLOATS = 1,
    INTEGERS = 2,
    BOOLS = 4,
    NUMBERS = FLOATS | INTEGERS,
    BITS = INTEGERS | BOOLS,
    ANY_TYPE = FLOATS | INTEGERS | BOOLS,
} type_set;

static const struct {
    const char *name;
    int arity;
    type_set accepted;
} signatures[TW_OPCODE_COUNT] = {
    [TW_EW_LOAD] = {"load", 0, ANY_TYPE},
    [TW_EW_CONSTANT] = {"constant", 0, ANY_TYPE},
    [TW_EW_STORE] = {"store", 1, ANY_TYPE},

    [TW_EW_CAST] = {"cast", 1, ANY_TYPE},
    [TW_EW_BITCAST] = {"bitcast", 1, ANY_TYPE},
    [TW_EW_NOT] = {"not", 1, BITS},
    [TW_EW_NEGATE] = {"negate", 1, NUMBERS},
    [TW_EW_ABS] = {"abs", 1, NUMBERS},
    [TW_EW_SIGN] = {"sign", 1, NUMBERS},
    [TW_EW_RELU] = {"relu", 1, NUMBERS},

    [TW_EW_FLOOR] = {"floor", 1, FLOATS},
    [TW_EW_CEIL] = {"ceil", 1, FLOATS},
    [TW_EW_ROUND] = {"round", 1, FLOATS},
    [TW_EW_SQRT] = {"sqrt", 1, FLOATS},
    [TW_EW_EXP] = {"exp", 1, FLOATS},
    [TW_EW_EXPM1] = {"expm1", 1, FLOATS},
    [TW_EW_LOG] = {"log", 1, FLOATS},
    [TW_EW_LOG1P] = {"log1p", 1, FLOATS},
    [TW_EW_SIGMOID] = {"sigmoid", 1, FLOATS},
    [TW_EW_ERF] = {"erf", 1, FLOATS},
    [TW_EW_SIN] = {"sin", 1, FLOATS},
    [TW_EW_COS] = {"cos", 1, FLOATS},
    [TW_EW_TAN] = {"tan", 1, FLOATS},
    [TW_EW_ASIN] = {"asin", 1, FLOATS},
    [TW_EW_ACOS] = {"acos", 1, FLOATS},
    [TW_EW_ATAN] = {"atan", 1, FLOATS},
    [TW_EW_SINH] = {"sinh", 1, FLOATS},
    [TW_EW_COSH] = {"cosh", 1, FLOATS},
    [TW_EW_TANH] = {"tanh", 1, FLOATS},
    [TW_EW_ASINH] = {"asinh", 1, FLOATS},
    [TW_EW_ACOSH] = {"acosh", 1, FLOATS},
    [TW_EW_ATANH] = {"atanh", 1, FLOATS},

    [TW_EW_ADD] = {"add", 2, NUMBERS},
    [TW_EW_SUBTRACT] = {"subtract", 2, NUMBERS},
    [TW_EW_MULTIPLY] = {"multiply", 2, NUMBERS},
    [TW_EW_DIVIDE] = {"divide", 2, NUMBERS},
    [TW_EW_REMAINDER] = {"remainder", 2, NUMBERS},
    [TW_EW_POWER] = {"power", 2, NUMBERS},
    [TW_EW_MAXIMUM] = {"maximum", 2, NUMBERS},
    [TW_EW_MINIMUM] = {"minimum", 2, NUMBERS},

    [TW_EW_AND] = {"and", 2, BITS},
    [TW_EW_OR] = {"or", 2, BITS},
    [TW_EW_XOR] = {"xor", 2, BITS},
    [TW_EW_SHIFT_LEFT] = {"shift_left", 2, INTEGERS},
    [TW_EW_SHIFT_RIGHT] = {"shift_right", 2, INTEGERS},

    [TW_EW_EQUAL] = {"equal", 2, ANY_TYPE},
    [TW_EW_LESS] = {"less", 2, ANY_TYPE},
    [TW_EW_LESS_EQUAL] = {"less_equal", 2, ANY_TYPE},
    [TW_EW_SELECT] = {"select", 3, ANY_TYPE},
};

bool tw_opcode_is_known(tw_opcode opcode)
{
    return (unsigned)opcode < TW_OPCODE_COUNT;
}

const char *tw_opcode_name(tw_opcode opcode)
{
    return tw_opcode_is_known(opcode) ? signatures[opcode].name : "unknown";
}

int tw_opcode_arity(tw_opcode opcode)
{
    return tw_opcode_is_known(opcode) ? signatures[opcode].arity : 0;
}

bool tw_opcode_compares(tw_opcode opcode)
{
    return opcode == TW_EW_EQUAL || opcode == TW_EW_LESS || opcode == TW_EW_LESS_EQUAL;
}

bool tw_opcode_accepts(tw_opcode opcode, tw_dtype dtype)
{
    type_set accepted = signatures[opcode].accepted;
    if (tw_dtype_is_float(dtype))
        return accepted & FLOATS;
    if (tw_dtype_is_integer(dtype))
        return accepted & INTEGERS;
    return dtype == TW_BOOL && (accepted & BOOLS);
}

const char *tw_opcode_accepted_types(tw_opcode opcode)
{
    static const char *const descriptions[] = {
        [FLOATS] = "floats",
        [INTEGERS] = "integers",
        [NUMBERS] = "floats or integers",
        [BITS] = "integers or bools",
        [ANY_TYPE] = "floats, integers or bools",
    };
    return descriptions[signatures[opcode].accepted];
}
