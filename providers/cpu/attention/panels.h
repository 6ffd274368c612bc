/* The products of attention, on panels in a worker's scratch. There are four forms of panel:
 *
 *   by query     [block rows, size]
 *   by key       [keys, size]
 *   tiles        [keys / TW_ATTENTION_TILE, size, TW_ATTENTION_TILE]: by key, with each tile
 *                transposed and zeros after the last key
 *   pairs        [block rows, at least keys]: a number for each query and key
 *
 * A key has the same place in a panel whichever others are there. */
#ifndef TW_CPU_ATTENTION_PANELS_H
#define TW_CPU_ATTENTION_PANELS_H

#include "attention/problem.h"
#include "attention/regions.h"

typedef struct tw_attention_panel {
    float *elements;
    int64_t size;
} tw_attention_panel;

tw_attention_panel tw_attention_take_by_query(tw_attention_scratch *scratch,
                                              const tw_attention_problem *problem, int64_t size);
/* Also serves for tiles. */
tw_attention_panel tw_attention_take_by_key(tw_attention_scratch *scratch,
                                            const tw_attention_problem *problem, int64_t size);
tw_attention_panel tw_attention_take_pairs(tw_attention_scratch *scratch,
                                           const tw_attention_problem *problem);

static inline float *tw_attention_panel_row(tw_attention_panel panel, int64_t row)
{
    return panel.elements + row * panel.size;
}

/* Fills the tiles that start at first_key, which starts one, with the rows of a matrix. */
void tw_attention_load_tiles(tw_attention_matrix matrix, tw_attention_panel tiles,
                             int64_t first_key);

/* Each takes the block's queries and keys alone. */

/* pairs = by_query * transpose(tiles), up to the end of the last key's strip. */
void tw_attention_pair_up(const tw_attention_problem *problem, const tw_attention_block *block,
                          tw_attention_panel by_query, tw_attention_panel tiles,
                          tw_attention_panel pairs);
/* by_query = pairs * by_key */
void tw_attention_sum_over_keys(const tw_attention_problem *problem,
                                const tw_attention_block *block, tw_attention_panel pairs,
                                tw_attention_panel by_key, tw_attention_panel by_query);
/* by_key += transpose(pairs) * by_query */
void tw_attention_add_over_queries(const tw_attention_problem *problem,
                                   const tw_attention_block *block, tw_attention_panel pairs,
                                   tw_attention_panel by_query, tw_attention_panel by_key);

#endif
