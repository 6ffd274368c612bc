/* The vector type of the instruction set being compiled for. Loops that the compiler vectorizes
 * well are plain C instead. */
#ifndef TW_CPU_VECTOR_LANES_H
#define TW_CPU_VECTOR_LANES_H

#include <sleef.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#define SLEEF(function, accuracy) Sleef_##function##f16_##accuracy##avx512f
#elif defined(__AVX2__)
#define LANES 8
#define SLEEF(function, accuracy) Sleef_##function##f8_##accuracy##avx2
#else
#define LANES 4
#define SLEEF(function, accuracy) Sleef_##function##f4_##accuracy
#endif

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

/* Marks a loop that is written once and specialized by its callers' constant arguments. */
#define SPECIALIZED static inline __attribute__((always_inline))

#if LANES == 8
static inline __m256i avx2_mask_of_first(int64_t count)
{
    __m256i positions = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), positions);
}
#endif

/* These two touch count elements, from 0 to LANES. The other lanes load as zeros. */

static inline lanes load_part(const float *source, int64_t count)
{
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(source, avx2_mask_of_first(count));
#else
    return (lanes){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0,
                   count > 3 ? source[3] : 0};
#endif
}

static inline void store_part(float *target, int64_t count, lanes vector)
{
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), vector);
#elif defined(__AVX2__)
    _mm256_maskstore_ps(target, avx2_mask_of_first(count), vector);
#else
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < count)
            target[lane] = vector[lane];
    }
#endif
}

/* Where fewer than LANES elements are left, they go through a vector that is padded with zeros, so
 * that the end of an array is computed by the same instructions as the rest. */
static inline lanes load_lanes(const float *source, int64_t left)
{
    if (__builtin_expect(left < LANES, 0))
        return load_part(source, left);
    lanes vector;
    memcpy(&vector, source, sizeof vector);
    return vector;
}

static inline void store_lanes(float *target, int64_t left, lanes vector)
{
    if (__builtin_expect(left < LANES, 0))
        store_part(target, left, vector);
    else
        memcpy(target, &vector, sizeof vector);
}

#endif
