/* Gathers the loops into the table of the instruction set that is being compiled for. */

/* On x86 GCC interleaves independent chains only when asked. Versions before 12 would drop the
 * command line's options here. */
#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "vector/vectors.h"

#include <math.h>

#include "parallel.h"
#include "vector/elementary.h"
#include "vector/map.h"
#include "walk.h"

#include "vector/casts.inc"
#include "vector/gelu.inc"
#include "vector/random.inc"
#include "vector/singles.inc"
#include "vector/sums.inc"

/* These use the sums. */
#include "vector/norm.inc"
#include "vector/optimizers.inc"
#include "vector/row_norm.inc"
#include "vector/softmax.inc"

const tw_cpu_vectors TW_CPU_FOR_THIS_ISA(tw_cpu_vectors) = {
    .operations = real_operations,
    .to_f32 = {[TW_BOOL] = bool_to_f32,
               [TW_F16] = f16_to_f32,
               [TW_BF16] = bf16_to_f32,
               [TW_F64] = f64_to_f32},
    .from_f32 = {[TW_BOOL] = f32_to_bool,
                 [TW_F16] = f32_to_f16,
                 [TW_BF16] = f32_to_bf16,
                 [TW_F64] = f32_to_f64},
    .gelu = {erf_gelu, tanh_gelu},
    .gelu_gradient = {erf_gelu_gradient, tanh_gelu_gradient},
    .sum = sum,
    .sum_of_squares = sum_of_squares,
    .accumulate = accumulate,
    .accumulate_stack = accumulate_stack,
    .uniform = uniform,
    .drop = drop,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .softmax_gradient = softmax_gradient,
    .log_softmax_gradient = log_softmax_gradient,
    .largest = largest,
    .log_sum = log_sum,
    .scaled_exp = scaled_exp,
    .moments = moments,
    .normalize = normalize,
    .normalize_row = normalize_row,
    .sum_row_gradients = sum_row_gradients,
    .row_gradient = row_gradient,
    .sgd = sgd,
    .sgd_with_momentum = sgd_with_momentum,
    .adam = adam,
    .lamb_moments = lamb_moments,
    .lamb_weights = lamb_weights,
};
