/* A summary of an additive mask, which shows the keys that it hides from a whole block of queries
 * and those that it leaves alone. Heads that share a mask share its map.
 *
 * No value of a mask hides a key by itself: a row that is all the lowest float has a uniform
 * softmax, and large scores can outweigh -10000. A key is hidden if its score is sure to fall so
 * far below its row's largest that its exponential is 0. So the map holds bounds on the mask, and
 * each head compares them with a bound on its own scores. */
#ifndef TW_CPU_ATTENTION_MASK_MAP_H
#define TW_CPU_ATTENTION_MASK_MAP_H

#include "attention/problem.h"
#include "attention/regions.h"

/* Of the mask's values for one block and one strip of keys. */
typedef struct tw_attention_strip {
    float highest; /* NaN if any is */
    bool is_zero;
} tw_attention_strip;

/* Empty without a mask. */
typedef struct tw_attention_map {
    const tw_attention_problem *problem;
    /* Shared, for each block of each distinct mask. */
    float *floors; /* what the largest value of every row reaches */
    tw_attention_strip *strips;
    /* The worker's own, with room for each key. */
    float *row, *column_lows, *column_highs;
} tw_attention_map;

tw_attention_map tw_attention_take_map(tw_attention_scratch *scratch,
                                       const tw_attention_problem *problem);

/* The survey fills the map. A task is one block of one distinct mask. */
tw_cpu_work tw_attention_survey_plan(const tw_attention_problem *problem, int threads);
void tw_attention_survey(const tw_attention_map *map, const tw_cpu_share *share);

/* The block's keys without the hidden strips at either end. Before the mask is added, no score's
 * absolute value exceeds bound. If that is not finite, nothing is hidden. */
tw_cpu_range tw_attention_unhidden_keys(const tw_attention_map *map,
                                        const tw_attention_block *block, float bound);
/* The block's keys without the strips at either end where the mask is 0. */
tw_cpu_range tw_attention_biased_keys(const tw_attention_map *map, const tw_attention_block *block);

#endif
