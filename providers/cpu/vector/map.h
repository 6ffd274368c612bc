/* The loop around a long chain of arithmetic, such as an exponential. */
#ifndef TW_CPU_VECTOR_MAP_H
#define TW_CPU_VECTOR_MAP_H

#include "vector/lanes.h"

/* Vectors that do not wait for each other, and the elements that they take at a time. */
#define CHAINS 4
#define CHAINED_LANES (CHAINS * LANES)

/* Gives the results from position i on, of which left remain. */
typedef lanes lanes_at(const void *arguments, int64_t i, int64_t left);

/* Computes several vectors before it stores any. That lets the compiler interleave their chains,
 * which are too long for the processor to overlap by itself. y may be among the arguments. */
SPECIALIZED void map_lanes(float *y, lanes_at *function, const void *arguments, int64_t count)
{
    int64_t i = 0;
    for (; i + CHAINED_LANES <= count; i += CHAINED_LANES) {
        lanes results[CHAINS];
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++)
            results[chain] = function(arguments, i + chain * LANES, LANES);
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++)
            store_lanes(y + i + chain * LANES, LANES, results[chain]);
    }
    for (; i < count; i += LANES)
        store_lanes(y + i, count - i, function(arguments, i, count - i));
}

#endif
