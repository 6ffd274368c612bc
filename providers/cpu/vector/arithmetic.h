/* What C's operators lack for vectors. An instruction set is named only where the compiler would
 * not find the one instruction by itself. */
#ifndef TW_CPU_VECTOR_ARITHMETIC_H
#define TW_CPU_VECTOR_ARITHMETIC_H

#include "vector/lanes.h"

#if defined(__AVX512F__)
#define X86(operation) _mm512_##operation
typedef __m512i x86_integers;
#elif defined(__AVX2__)
#define X86(operation) _mm256_##operation
typedef __m256i x86_integers;
#elif defined(__SSE2__)
#include <emmintrin.h>
#define X86(operation) _mm_##operation
typedef __m128i x86_integers;
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A cast between these and lanes keeps the bits. */
typedef uint32_t lane_bits __attribute__((vector_size(sizeof(lanes))));
/* What a comparison gives: all ones where it holds, and zeros elsewhere. */
typedef int32_t lane_mask __attribute__((vector_size(sizeof(lanes))));

static inline lanes all_lanes(float value)
{
    /* Unlike adding 0, this keeps the sign of a zero, and so costs nothing. */
    return value - (lanes){0};
}

static inline lanes select_lanes(lane_mask condition, lanes if_true, lanes if_false)
{
    return (lanes)((condition & (lane_mask)if_true) | (~condition & (lane_mask)if_false));
}

/* Zeros in place of the lanes below least. NaN stays. */
static inline lanes zero_below(lanes x, lanes least)
{
    return (lanes)((lane_mask)x & ~(x < least));
}

/* Like load_lanes, with other padding. */
static inline lanes load_lanes_or(const float *source, int64_t left, float padding)
{
    static const float positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    lanes vector = load_lanes(source, left);
    if (__builtin_expect(left >= LANES, 1))
        return vector;
    return select_lanes(load_lanes(positions, LANES) < (float)left, vector, all_lanes(padding));
}

/* Both give b if either is NaN. */
static inline lanes max_lanes(lanes a, lanes b)
{
#ifdef X86
    return X86(max_ps)(a, b);
#else
    return select_lanes(a > b, a, b);
#endif
}

static inline lanes min_lanes(lanes a, lanes b)
{
#ifdef X86
    return X86(min_ps)(a, b);
#else
    return select_lanes(a < b, a, b);
#endif
}

static inline lanes abs_lanes(lanes x)
{
    return (lanes)((lane_bits)x & INT32_MAX);
}

/* Negates x where sign's sign bit is set. */
static inline lanes apply_sign_lanes(lanes x, lanes sign)
{
    return (lanes)((lane_bits)x ^ ((lane_bits)sign & ~(uint32_t)INT32_MAX));
}

/* a * b + c, rounded once where the instruction set can. */
static inline lanes fma_lanes(lanes a, lanes b, lanes c)
{
#if defined(__FMA__)
    return X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* ---- Across the lanes of one vector ---- */

typedef float four_lanes __attribute__((vector_size(4 * sizeof(float))));

typedef union lanes_by_fours {
    lanes whole;
    four_lanes fours[LANES / 4];
} lanes_by_fours;

static inline float sum_of_lanes(lanes x)
{
    lanes_by_fours parts = {x};
    four_lanes sums = parts.fours[0];
    for (int i = 1; i < LANES / 4; i++)
        sums += parts.fours[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* For lanes without a NaN. */
static inline float largest_of_lanes(lanes x)
{
    float result = x[0];
    for (int lane = 1; lane < LANES; lane++)
        result = x[lane] > result ? x[lane] : result;
    return result;
}

#endif
