/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). */
#ifndef TW_OPS_PHILOX_H
#define TW_OPS_PHILOX_H

#include <stdint.h>

#define TW_PHILOX_WORDS 4

typedef struct tw_philox_block {
    uint32_t words[TW_PHILOX_WORDS];
} tw_philox_block;

/* The counter's words are the halves of position and then of stream. Low halves come first, in the
 * key too. */
tw_philox_block tw_philox(uint64_t key, uint64_t position, uint64_t stream);

#endif
