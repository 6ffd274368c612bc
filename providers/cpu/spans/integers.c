/* The opcodes on 64-bit integers and on bools. What may overflow is done unsigned, and so wraps. */
#include "spans/operations.h"

/* ---- Either signedness ---- */

TW_CPU_UNARY(invert, uint64_t, uint64_t, ~a)
TW_CPU_UNARY(negate, uint64_t, uint64_t, -a)
TW_CPU_BINARY(add, uint64_t, uint64_t, a + b)
TW_CPU_BINARY(subtract, uint64_t, uint64_t, a - b)
TW_CPU_BINARY(multiply, uint64_t, uint64_t, (a * b))
TW_CPU_BINARY(bits_and, uint64_t, uint64_t, (a & b))
TW_CPU_BINARY(bits_or, uint64_t, uint64_t, a | b)
TW_CPU_BINARY(bits_xor, uint64_t, uint64_t, a ^ b)
TW_CPU_BINARY(shift_left, uint64_t, uint64_t, b < 64 ? a << b : 0)
TW_CPU_BINARY(shift_right, uint64_t, uint64_t, b < 64 ? a >> b : 0)
TW_CPU_BINARY(equal, uint8_t, uint64_t, a == b)
TW_CPU_SELECT(choose, uint64_t)

tw_cpu_span *const tw_cpu_integer_operations[TW_CPU_OPCODES] = {
    [TW_EW_NOT] = invert,
    [TW_EW_NEGATE] = negate,
    [TW_EW_ADD] = add,
    [TW_EW_SUBTRACT] = subtract,
    [TW_EW_MULTIPLY] = multiply,
    [TW_EW_AND] = bits_and,
    [TW_EW_OR] = bits_or,
    [TW_EW_XOR] = bits_xor,
    [TW_EW_SHIFT_LEFT] = shift_left,
    [TW_EW_SHIFT_RIGHT] = shift_right,
    [TW_EW_EQUAL] = equal,
    [TW_EW_SELECT] = choose,
};

/* ---- Unsigned ---- */

static uint64_t raise_unsigned(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            result *= base;
        base *= base;
    }
    return result;
}

TW_CPU_UNARY(unchanged, uint64_t, uint64_t, a)
TW_CPU_UNARY(unsigned_sign, uint64_t, uint64_t, a > 0)
TW_CPU_BINARY(unsigned_divide, uint64_t, uint64_t, b == 0 ? 0 : a / b)
TW_CPU_BINARY(unsigned_remainder, uint64_t, uint64_t, b == 0 ? 0 : a % b)
TW_CPU_BINARY(unsigned_power, uint64_t, uint64_t, raise_unsigned(a, b))
TW_CPU_BINARY(unsigned_maximum, uint64_t, uint64_t, a > b ? a : b)
TW_CPU_BINARY(unsigned_minimum, uint64_t, uint64_t, a < b ? a : b)
TW_CPU_BINARY(unsigned_less, uint8_t, uint64_t, a < b)
TW_CPU_BINARY(unsigned_less_equal, uint8_t, uint64_t, a <= b)

tw_cpu_span *const tw_cpu_unsigned_operations[TW_CPU_OPCODES] = {
    [TW_EW_ABS] = unchanged,
    [TW_EW_SIGN] = unsigned_sign,
    [TW_EW_RELU] = unchanged,
    [TW_EW_DIVIDE] = unsigned_divide,
    [TW_EW_REMAINDER] = unsigned_remainder,
    [TW_EW_POWER] = unsigned_power,
    [TW_EW_MAXIMUM] = unsigned_maximum,
    [TW_EW_MINIMUM] = unsigned_minimum,
    [TW_EW_LESS] = unsigned_less,
    [TW_EW_LESS_EQUAL] = unsigned_less_equal,
};

/* ---- Signed ---- */

static int64_t wrapping_negative(int64_t value)
{
    return (int64_t)(0 - (uint64_t)value);
}

static int64_t quotient(int64_t dividend, int64_t divisor)
{
    if (divisor == -1)
        return wrapping_negative(dividend);
    return divisor == 0 ? 0 : dividend / divisor;
}

static int64_t raise_signed(int64_t base, int64_t exponent)
{
    /* Only the powers of 1 and -1 survive truncation, and they depend on the exponent's parity. */
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    return (int64_t)raise_unsigned((uint64_t)base, (uint64_t)exponent);
}

TW_CPU_UNARY(signed_absolute, int64_t, int64_t, a < 0 ? wrapping_negative(a) : a)
TW_CPU_UNARY(signed_sign, int64_t, int64_t, (a > 0) - (a < 0))
TW_CPU_UNARY(signed_relu, int64_t, int64_t, a < 0 ? 0 : a)
TW_CPU_BINARY(signed_divide, int64_t, int64_t, quotient(a, b))
TW_CPU_BINARY(signed_remainder, int64_t, int64_t, b == 0 || b == -1 ? 0 : a % b)
TW_CPU_BINARY(signed_power, int64_t, int64_t, raise_signed(a, b))
TW_CPU_BINARY(signed_maximum, int64_t, int64_t, a > b ? a : b)
TW_CPU_BINARY(signed_minimum, int64_t, int64_t, a < b ? a : b)
TW_CPU_BINARY(signed_less, uint8_t, int64_t, a < b)
TW_CPU_BINARY(signed_less_equal, uint8_t, int64_t, a <= b)

tw_cpu_span *const tw_cpu_signed_operations[TW_CPU_OPCODES] = {
    [TW_EW_ABS] = signed_absolute,        [TW_EW_SIGN] = signed_sign,
    [TW_EW_RELU] = signed_relu,           [TW_EW_DIVIDE] = signed_divide,
    [TW_EW_REMAINDER] = signed_remainder, [TW_EW_POWER] = signed_power,
    [TW_EW_MAXIMUM] = signed_maximum,     [TW_EW_MINIMUM] = signed_minimum,
    [TW_EW_LESS] = signed_less,           [TW_EW_LESS_EQUAL] = signed_less_equal,
};

/* ---- Bools ---- */

TW_CPU_UNARY(bool_not, uint8_t, uint8_t, !a)
TW_CPU_BINARY(bool_and, uint8_t, uint8_t, (a & b))
TW_CPU_BINARY(bool_or, uint8_t, uint8_t, a | b)
TW_CPU_BINARY(bool_xor, uint8_t, uint8_t, a ^ b)
TW_CPU_BINARY(bool_equal, uint8_t, uint8_t, a == b)
TW_CPU_BINARY(bool_less, uint8_t, uint8_t, a < b)
TW_CPU_BINARY(bool_less_equal, uint8_t, uint8_t, a <= b)
TW_CPU_SELECT(bool_choose, uint8_t)

tw_cpu_span *const tw_cpu_bool_operations[TW_CPU_OPCODES] = {
    [TW_EW_NOT] = bool_not,
    [TW_EW_AND] = bool_and,
    [TW_EW_OR] = bool_or,
    [TW_EW_XOR] = bool_xor,
    [TW_EW_EQUAL] = bool_equal,
    [TW_EW_LESS] = bool_less,
    [TW_EW_LESS_EQUAL] = bool_less_equal,
    [TW_EW_SELECT] = bool_choose,
};
