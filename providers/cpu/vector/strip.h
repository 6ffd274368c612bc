/* What the loops of batch and group norm work on. */
#ifndef TW_CPU_VECTOR_STRIP_H
#define TW_CPU_VECTOR_STRIP_H

#include <stdbool.h>
#include <stdint.h>

/* Consecutive elements of a norm's operands, which are either all of one channel or each of
 * the next. The arrays by channel, here and in the calls, start at the first element's. */
typedef struct tw_cpu_strip {
    int64_t count;
    bool interleaved;
    const float *x;
    const float *dy; /* NULL in the forward pass */
    const float *centers;
} tw_cpu_strip;

#endif
