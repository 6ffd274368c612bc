/* The vector type of the instruction set being compiled for, in which SLEEF is called. Loops that
 * call nothing are plain C, and left to the compiler. */
#ifndef TW_CPU_VECTOR_LANES_H
#define TW_CPU_VECTOR_LANES_H

#include <sleef.h>
#include <stdint.h>
#include <string.h>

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

/* Where fewer than LANES elements are left, they go through a padded vector, so that the end of an
 * array is computed by the same instructions as the rest. */
static inline lanes load_lanes(const float *source, int64_t left)
{
    lanes vector = {0};
    if (left >= LANES) {
        memcpy(&vector, source, sizeof vector);
        return vector;
    }
    float padded[LANES] = {0};
    memcpy(padded, source, left * sizeof(float));
    memcpy(&vector, padded, sizeof vector);
    return vector;
}

static inline void store_lanes(float *target, int64_t left, lanes vector)
{
    if (left >= LANES) {
        memcpy(target, &vector, sizeof vector);
        return;
    }
    float padded[LANES];
    memcpy(padded, &vector, sizeof vector);
    memcpy(target, padded, left * sizeof(float));
}

#endif
