/* The opcodes on f64, with the C library's functions. */
#include <math.h>

#include "spans/operations.h"

typedef double real;

#define ELEMENTARY(function, accuracy) TW_CPU_UNARY(function##_span, real, real, function(a))

TW_CPU_UNARY(erf_span, real, real, erf(a))
TW_CPU_UNARY(log1p_span, real, real, log1p(a))
TW_CPU_UNARY(sigmoid_span, real, real, 1 / (1 + exp(-a)))
TW_CPU_UNARY(tanh_span, real, real, tanh(a))
TW_CPU_BINARY(power, real, real, pow(a, b))

#include "spans/reals.inc"

tw_cpu_span *const *const tw_cpu_double_operations = real_operations;
