/* Elementary functions that inline into a loop, without branches or tables. Each gives NaN for NaN.
 * The polynomials are minimax fits for relative error, with the constant term first. */
#ifndef TW_CPU_VECTOR_ELEMENTARY_H
#define TW_CPU_VECTOR_ELEMENTARY_H

#include <math.h>

#include "vector/arithmetic.h"

SPECIALIZED lanes horner_lanes(lanes x, const float *coefficients, int count)
{
    lanes result = all_lanes(coefficients[count - 1]);
#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i--)
        result = fma_lanes(result, x, all_lanes(coefficients[i]));
    return result;
}

#define POLYNOMIAL_LANES(x, coefficients) \
    horner_lanes(x, coefficients, (int)(sizeof(coefficients) / sizeof(float)))

/* Within 1.5 units in the last place. Below -86.98 it gives exactly 0 in place of 1.7e-38 or less,
 * so that neither it nor its caller meets a subnormal, which some processors are slow with. */
SPECIALIZED lanes exp_lanes(lanes x)
{
    /* With x = n log 2 + r, the result is 2^(n - 1) times 2 exp(r). At the ends of this range the
     * first factor has the bits of 0 and of 2^127, so underflow and overflow need no test. */
    x = min_lanes(all_lanes(89), max_lanes(all_lanes(-87.3F), x));

    /* Floats of this size are integers, so adding it rounds, and leaves in the low bits the biased
     * exponent of 2^(n - 1). */
    const float rounder = 0x1.8p23F + 126;
    lanes rounded = fma_lanes(x, all_lanes((float)M_LOG2E), all_lanes(rounder));
    lanes n = rounded - rounder;
    lanes power = (lanes)((lane_bits)rounded << 23);

    /* The first part of log 2 is so short that its product with n is exact. */
    const float log2_head = 0x1.62e4p-1F, log2_tail = (float)(M_LN2 - 0x1.62e4p-1);
    lanes r = fma_lanes(n, all_lanes(-log2_head), x);
    r = fma_lanes(n, all_lanes(-log2_tail), r);

    static const float twice_exp[] = {2,           2,           0.9999999F,   0.33333042F,
                                      0.08333653F, 0.01673736F, 0.0027641687F};
    return POLYNOMIAL_LANES(r, twice_exp) * power;
}

SPECIALIZED lanes sigmoid_lanes(lanes x)
{
    return 1 / (1 + exp_lanes(-x));
}

/* Within 2 units in the last place. */
SPECIALIZED lanes tanh_lanes(lanes x)
{
    static const float near_zero[] = {-0.3333328F, 0.13331409F, -0.053736918F, 0.020629836F,
                                      -0.005694468F};
    lanes size = min_lanes(all_lanes(10), abs_lanes(x));
    lanes square = size * size;
    lanes small = fma_lanes(POLYNOMIAL_LANES(square, near_zero) * square, size, size);
    lanes large = 1 - 2 / (exp_lanes(size + size) + 1);
    return apply_sign_lanes(select_lanes(size < 0.625F, small, large), x);
}

/* The probability that a standard normal variable exceeds x, over exp(-x^2 / 2). It is for x from 0
 * to 13.2, where the exponential ends, and stays finite beyond. */
SPECIALIZED lanes scaled_normal_tail_lanes(lanes x)
{
    static const float over_t[] = {0.13980834F, 0.13642682F, 0.14542618F, 0.003325408F,
                                   0.2183054F,  -0.1891222F, 0.04583012F};
    lanes t = 1 / fma_lanes(x, all_lanes(0.35F), all_lanes(1));
    return POLYNOMIAL_LANES(t, over_t) * t;
}

/* Within 2.5 units in the last place. */
SPECIALIZED lanes erf_lanes(lanes x)
{
    static const float near_zero[] = {0.12837917F,  -0.37612626F,   0.11283579F,  -0.026853347F,
                                      0.005187162F, -0.0007997853F, 7.806903e-05F};
    lanes size = min_lanes(all_lanes(4), abs_lanes(x));
    lanes square = size * size;
    lanes small = fma_lanes(POLYNOMIAL_LANES(square, near_zero), size, size);
    lanes tail = exp_lanes(-square) * scaled_normal_tail_lanes(size * (float)M_SQRT2);
    lanes large = fma_lanes(tail, all_lanes(-2), all_lanes(1));
    return apply_sign_lanes(select_lanes(size < 1, small, large), x);
}

#endif
