/* Finding the keys that an additive mask hides from a whole block of queries.
 *
 * No value of a mask hides a key by itself: a row that is all the lowest float has a uniform
 * softmax, and large scores can outweigh -10000. A key is hidden if its score is sure to fall so
 * far below its row's largest that its exponential is 0. So for each block the map holds a floor,
 * which every row's largest mask value reaches, and a ceiling for each strip, which none of the
 * strip's mask values exceeds. Heads that share a mask share its map, and each compares the gaps
 * with a bound on its scores. */
#ifndef TW_CPU_ATTENTION_MASK_MAP_H
#define TW_CPU_ATTENTION_MASK_MAP_H

#include "attention/problem.h"
#include "attention/scratch.h"

/* The floats in the map; 0 without a mask. */
int64_t tw_attention_map_size(const tw_attention_problem *problem);

/* A task of the survey maps one block of one distinct mask. */
tw_cpu_work tw_attention_survey_plan(const tw_attention_problem *problem, int threads);
/* Each buffer has room for a float a key. */
void tw_attention_survey(const tw_attention_problem *problem, const tw_cpu_share *share, float *map,
                         float *row_buffer, float *column_buffer);

/* The block's keys without the hidden strips at either end. Before the mask is added, no score's
 * absolute value exceeds bound. If that is not finite, nothing is hidden. */
tw_cpu_range tw_attention_unmasked_keys(const tw_attention_problem *problem, const float *map,
                                        const tw_attention_block *block, float bound);

#endif
