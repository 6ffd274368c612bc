/* What each opcode computes. Integers are worked on as unsigned wherever they could overflow. */
#include <math.h>

#include "ops/primitives/opcodes.h"

/* ---- Floats ---- */

static double negate(double x)
{
    return -x;
}

static double sign(double x)
{
    if (x > 0)
        return 1;
    return x < 0 ? -1 : x;
}

static double relu(double x)
{
    return x < 0 ? 0 : x;
}

static double sigmoid(double x)
{
    double decay = exp(-fabs(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}

static double (*const functions_of_one_real[TW_OPCODE_COUNT])(double) = {
    [TW_EW_NEGATE] = negate, [TW_EW_ABS] = fabs,        [TW_EW_SIGN] = sign,  [TW_EW_RELU] = relu,
    [TW_EW_FLOOR] = floor,   [TW_EW_CEIL] = ceil,       [TW_EW_ROUND] = rint, [TW_EW_SQRT] = sqrt,
    [TW_EW_EXP] = exp,       [TW_EW_EXPM1] = expm1,     [TW_EW_LOG] = log,    [TW_EW_LOG1P] = log1p,
    [TW_EW_ERF] = erf,       [TW_EW_SIGMOID] = sigmoid, [TW_EW_SIN] = sin,    [TW_EW_COS] = cos,
    [TW_EW_TAN] = tan,       [TW_EW_ASIN] = asin,       [TW_EW_ACOS] = acos,  [TW_EW_ATAN] = atan,
    [TW_EW_SINH] = sinh,     [TW_EW_COSH] = cosh,       [TW_EW_TANH] = tanh,  [TW_EW_ASINH] = asinh,
    [TW_EW_ACOSH] = acosh,   [TW_EW_ATANH] = atanh,
};

static double compute_real(tw_opcode opcode, double a, double b)
{
    switch (opcode) {
    case TW_EW_ADD:
        return a + b;
    case TW_EW_SUBTRACT:
        return a - b;
    case TW_EW_MULTIPLY:
        return a * b;
    case TW_EW_DIVIDE:
        return a / b;
    case TW_EW_REMAINDER:
        return fmod(a, b);
    case TW_EW_POWER:
        return pow(a, b);
    case TW_EW_MAXIMUM:
        return isnan(a) || a >= b ? a : b;
    case TW_EW_MINIMUM:
        return isnan(a) || a <= b ? a : b;
    default:
        return functions_of_one_real[opcode](a);
    }
}

/* ---- Integers and bools, held as 64 bits with any sign extended ---- */

static bool is_less(tw_dtype dtype, uint64_t a, uint64_t b)
{
    return tw_dtype_is_signed(dtype) ? (int64_t)a < (int64_t)b : a < b;
}

static bool is_negative(tw_dtype dtype, uint64_t a)
{
    return is_less(dtype, a, 0);
}

static uint64_t magnitude(tw_dtype dtype, uint64_t a)
{
    return is_negative(dtype, a) ? -a : a;
}

static uint64_t integer_quotient(tw_dtype dtype, uint64_t a, uint64_t b)
{
    if (b == 0)
        return 0;
    uint64_t quotient = magnitude(dtype, a) / magnitude(dtype, b);
    return is_negative(dtype, a) == is_negative(dtype, b) ? quotient : -quotient;
}

static uint64_t integer_power(tw_dtype dtype, uint64_t base, uint64_t exponent)
{
    if (is_negative(dtype, exponent) && magnitude(dtype, base) != 1)
        return 0;
    uint64_t result = 1;
    for (uint64_t bits = magnitude(dtype, exponent); bits != 0; bits >>= 1) {
        if (bits & 1)
            result *= base;
        base *= base;
    }
    return result;
}

static uint64_t shift(tw_opcode opcode, tw_dtype dtype, uint64_t a, uint64_t count)
{
    size_t width = 8 * tw_dtype_size(dtype);
    if (count >= width)
        return 0;
    uint64_t own_bits = a & (UINT64_MAX >> (64 - width));
    return opcode == TW_EW_SHIFT_LEFT ? own_bits << count : own_bits >> count;
}

static uint64_t compute_on_one_integer(tw_opcode opcode, tw_dtype dtype, uint64_t a)
{
    switch (opcode) {
    case TW_EW_NOT:
        return dtype == TW_BOOL ? !a : ~a;
    case TW_EW_NEGATE:
        return -a;
    case TW_EW_ABS:
        return magnitude(dtype, a);
    case TW_EW_SIGN:
        return is_negative(dtype, a) ? UINT64_MAX : a != 0;
    default: /* TW_EW_RELU */
        return is_negative(dtype, a) ? 0 : a;
    }
}

static uint64_t compute_integer(tw_opcode opcode, tw_dtype dtype, uint64_t a, uint64_t b)
{
    switch (opcode) {
    case TW_EW_ADD:
        return a + b;
    case TW_EW_SUBTRACT:
        return a - b;
    case TW_EW_MULTIPLY:
        return a * b;
    case TW_EW_DIVIDE:
        return integer_quotient(dtype, a, b);
    case TW_EW_REMAINDER:
        return b == 0 ? 0 : a - b * integer_quotient(dtype, a, b);
    case TW_EW_POWER:
        return integer_power(dtype, a, b);
    case TW_EW_MAXIMUM:
        return is_less(dtype, a, b) ? b : a;
    case TW_EW_MINIMUM:
        return is_less(dtype, b, a) ? b : a;
    case TW_EW_AND:
        return a & b;
    case TW_EW_OR:
        return a | b;
    case TW_EW_XOR:
        return a ^ b;
    case TW_EW_SHIFT_LEFT:
    case TW_EW_SHIFT_RIGHT:
        return shift(opcode, dtype, a, b);
    default:
        return compute_on_one_integer(opcode, dtype, a);
    }
}

/* ---- Any type ---- */

static bool compare(tw_opcode opcode, tw_dtype dtype, tw_scalar a, tw_scalar b)
{
    bool is_float = tw_dtype_is_float(dtype);
    bool equal = is_float ? a.real == b.real : a.integer == b.integer;
    if (opcode == TW_EW_EQUAL)
        return equal;
    bool less =
        is_float ? a.real < b.real : is_less(dtype, (uint64_t)a.integer, (uint64_t)b.integer);
    return less || (equal && opcode == TW_EW_LESS_EQUAL);
}

tw_scalar tw_opcode_compute(tw_opcode opcode, tw_dtype dtype, tw_scalar a, tw_scalar b)
{
    if (tw_opcode_compares(opcode))
        return (tw_scalar){.integer = compare(opcode, dtype, a, b)};
    if (tw_dtype_is_float(dtype))
        return (tw_scalar){.real = compute_real(opcode, a.real, b.real)};
    uint64_t bits = compute_integer(opcode, dtype, (uint64_t)a.integer, (uint64_t)b.integer);
    return (tw_scalar){.integer = (int64_t)bits};
}
