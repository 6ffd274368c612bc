/* The opcodes on floats, for either precision. The including file defines the type real, the spans
 * power, erf_span, log1p_span, sigmoid_span and tanh_span, and ELEMENTARY(function, accuracy),
 * which makes the span function_span. */
#include <tgmath.h>

TW_CPU_UNARY(negate, real, real, -a)
TW_CPU_UNARY(absolute, real, real, fabs(a))
TW_CPU_UNARY(sign, real, real, a > 0 ? 1 : (a < 0 ? -1 : a))
TW_CPU_UNARY(relu, real, real, a < 0 ? 0 : a)
TW_CPU_UNARY(round_down, real, real, floor(a))
TW_CPU_UNARY(round_up, real, real, ceil(a))
TW_CPU_UNARY(round_to_even, real, real, nearbyint(a))
TW_CPU_UNARY(square_root, real, real, sqrt(a))

/* The accuracy is SLEEF's bound, in tenths of a unit in the last place. */
ELEMENTARY(exp, u10)
ELEMENTARY(expm1, u10)
ELEMENTARY(log, u10)
ELEMENTARY(sin, u10)
ELEMENTARY(cos, u10)
ELEMENTARY(tan, u10)
ELEMENTARY(asin, u10)
ELEMENTARY(acos, u10)
ELEMENTARY(atan, u10)
ELEMENTARY(atanh, u10)

/* SLEEF's versions of these overflow early. */
TW_CPU_UNARY(sinh_span, real, real, sinh(a))
TW_CPU_UNARY(cosh_span, real, real, cosh(a))
TW_CPU_UNARY(asinh_span, real, real, asinh(a))
TW_CPU_UNARY(acosh_span, real, real, acosh(a))

TW_CPU_BINARY(add, real, real, a + b)
TW_CPU_BINARY(subtract, real, real, a - b)
TW_CPU_BINARY(multiply, real, real, (a * b))
TW_CPU_BINARY(divide, real, real, a / b)
TW_CPU_BINARY(modulo, real, real, fmod(a, b))
TW_CPU_BINARY(maximum, real, real, a > b || isnan(a) ? a : b)
TW_CPU_BINARY(minimum, real, real, a < b || isnan(a) ? a : b)
TW_CPU_BINARY(equal, uint8_t, real, a == b)
TW_CPU_BINARY(less, uint8_t, real, a < b)
TW_CPU_BINARY(less_equal, uint8_t, real, a <= b)
TW_CPU_SELECT(choose, real)

static tw_cpu_span *const real_operations[TW_CPU_OPCODES] = {
    [TW_EW_NEGATE] = negate,
    [TW_EW_ABS] = absolute,
    [TW_EW_SIGN] = sign,
    [TW_EW_RELU] = relu,
    [TW_EW_FLOOR] = round_down,
    [TW_EW_CEIL] = round_up,
    [TW_EW_ROUND] = round_to_even,
    [TW_EW_SQRT] = square_root,
    [TW_EW_EXP] = exp_span,
    [TW_EW_EXPM1] = expm1_span,
    [TW_EW_LOG] = log_span,
    [TW_EW_LOG1P] = log1p_span,
    [TW_EW_SIGMOID] = sigmoid_span,
    [TW_EW_ERF] = erf_span,
    [TW_EW_SIN] = sin_span,
    [TW_EW_COS] = cos_span,
    [TW_EW_TAN] = tan_span,
    [TW_EW_ASIN] = asin_span,
    [TW_EW_ACOS] = acos_span,
    [TW_EW_ATAN] = atan_span,
    [TW_EW_SINH] = sinh_span,
    [TW_EW_COSH] = cosh_span,
    [TW_EW_TANH] = tanh_span,
    [TW_EW_ASINH] = asinh_span,
    [TW_EW_ACOSH] = acosh_span,
    [TW_EW_ATANH] = atanh_span,
    [TW_EW_ADD] = add,
    [TW_EW_SUBTRACT] = subtract,
    [TW_EW_MULTIPLY] = multiply,
    [TW_EW_DIVIDE] = divide,
    [TW_EW_REMAINDER] = modulo,
    [TW_EW_POWER] = power,
    [TW_EW_MAXIMUM] = maximum,
    [TW_EW_MINIMUM] = minimum,
    [TW_EW_EQUAL] = equal,
    [TW_EW_LESS] = less,
    [TW_EW_LESS_EQUAL] = less_equal,
    [TW_EW_SELECT] = choose,
};
