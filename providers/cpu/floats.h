/* Consecutive elements of a tensor of f32, bf16 or f16, for loops that take f32. Those of f32 are
 * used where they lie, and the others go through a buffer. For other strides, see port.h. */
#ifndef TW_CPU_FLOATS_H
#define TW_CPU_FLOATS_H

#include "vector/vectors.h"

typedef struct tw_cpu_floats {
    tw_cpu_span *widen, *narrow; /* NULL for f32 */
} tw_cpu_floats;

static inline tw_cpu_floats tw_cpu_floats_of(const tw_cpu_vectors *vectors, tw_dtype dtype)
{
    return (tw_cpu_floats){vectors->to_f32[dtype], vectors->from_f32[dtype]};
}

/* Where the elements from start on are to be computed. */
static inline float *tw_cpu_floats_place(tw_cpu_floats type, void *tensor, int64_t start,
                                         float *buffer)
{
    return type.narrow ? buffer : (float *)tensor + start;
}

static inline const float *tw_cpu_floats_read(tw_cpu_floats type, const void *tensor, int64_t start,
                                              int64_t count, float *buffer)
{
    if (!type.widen)
        return (const float *)tensor + start;
    type.widen(buffer, (const void *[]){(const uint16_t *)tensor + start}, count);
    return buffer;
}

/* values are at the elements' place. */
static inline void tw_cpu_floats_write(tw_cpu_floats type, void *tensor, int64_t start,
                                       int64_t count, const float *values)
{
    if (type.narrow)
        type.narrow((uint16_t *)tensor + start, (const void *[]){values}, count);
}

#endif
