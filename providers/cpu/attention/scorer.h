/* Scoring a block of queries, which attention and its gradient do alike. */
#ifndef TW_CPU_ATTENTION_SCORER_H
#define TW_CPU_ATTENTION_SCORER_H

#include "attention/mask_map.h"
#include "attention/panels.h"

/* One worker's state. */
typedef struct tw_attention_scorer {
    const tw_attention_problem *problem;
    void *const *operands;
    tw_attention_map map;

    tw_attention_panel queries; /* times the scale */
    tw_attention_panel key_tiles;
    tw_attention_panel scores;
    float key_magnitude; /* of those loaded, if there is a mask */
    float *draws;        /* of one row */
} tw_attention_scorer;

tw_attention_scorer tw_attention_take_scorer(tw_attention_scratch *scratch,
                                             const tw_attention_problem *problem,
                                             void *const *operands);

/* keys start a tile. */
void tw_attention_load_keys(tw_attention_scorer *scorer, int64_t group, tw_cpu_range keys);
void tw_attention_load_queries(const tw_attention_scorer *scorer, const tw_attention_block *block);

/* The block's keys without those that the mask is known to hide. Its queries and all keys of its
 * group must be loaded. */
tw_cpu_range tw_attention_needed_keys(const tw_attention_scorer *scorer,
                                      const tw_attention_block *block);

/* Computes the block's scores, with -infinity wherever causality or padding hides a key. */
void tw_attention_score(const tw_attention_scorer *scorer, const tw_attention_block *block);
/* One row of them from the block's first key, with draws that last until the next call. */
tw_attention_row tw_attention_draw_row(const tw_attention_scorer *scorer,
                                       const tw_attention_block *block, int64_t row);

#endif
