/* What the loops of batch and group norm work on. */
#ifndef TW_CPU_VECTOR_STRIP_H
#define TW_CPU_VECTOR_STRIP_H

#include <stdbool.h>
#include <stdint.h>

/* Up to a tile of consecutive elements of a norm's operands. The arrays by channel, here and in the
 * calls, have an entry for each element if those are interleaved, and otherwise one for all. */
typedef struct tw_cpu_strip {
    int64_t count;
    bool interleaved;
    const float *x;
    const float *dy; /* NULL in the forward pass */
    const float *centers;

    /* Where a ReLU follows the norm. Each array may be NULL. */
    bool rectifies;
    const float *addend; /* comes before the ReLU */
    const float *y;      /* dy counts as 0 where this is at most 0 */
    float *daddend;      /* receives what dy counts as; may be dy */
} tw_cpu_strip;

#endif
