/* The order of examples. */
#ifndef TW_DATA_SHUFFLE_H
#define TW_DATA_SHUFFLE_H

#include <stdint.h>

/* Fills order with a permutation of 0 to count - 1 that depends on seed and epoch alone, so that a
 * resumed run and every rank can derive it. It is the same on every machine. */
void tw_shuffle(int64_t *order, int64_t count, uint64_t seed, int64_t epoch);

#endif
