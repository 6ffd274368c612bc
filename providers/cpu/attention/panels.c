#include "attention/panels.h"

#include <string.h>

#define TILE TW_ATTENTION_TILE

_Static_assert(TILE % TW_ATTENTION_STRIP == 0, "tiles must be whole strips");

tw_attention_panel tw_attention_take_by_query(tw_attention_scratch *scratch,
                                              const tw_attention_problem *problem, int64_t size)
{
    return (tw_attention_panel){tw_attention_take_floats(&scratch->own, problem->block_rows * size),
                                size};
}

tw_attention_panel tw_attention_take_by_key(tw_attention_scratch *scratch,
                                            const tw_attention_problem *problem, int64_t size)
{
    int64_t rows = tw_cpu_pieces(problem->keys, TILE) * TILE;
    return (tw_attention_panel){tw_attention_take_floats(&scratch->own, rows * size), size};
}

/* With an odd number of strips in a row, a column is spread over all of the cache's sets. */
tw_attention_panel tw_attention_take_pairs(tw_attention_scratch *scratch,
                                           const tw_attention_problem *problem)
{
    int64_t strips = tw_cpu_pieces(problem->keys, TW_ATTENTION_STRIP) | 1;
    return tw_attention_take_by_query(scratch, problem, strips * TW_ATTENTION_STRIP);
}

void tw_attention_load_tiles(tw_attention_matrix matrix, tw_attention_panel tiles,
                             int64_t first_key)
{
    tw_attention_matrix transposed = tw_attention_transposed(matrix);
    for (int64_t done = 0; done < matrix.rows; done += TILE) {
        float *tile = tw_attention_panel_row(tiles, first_key + done);
        tw_cpu_range keys = {done, tw_cpu_min(done + TILE, matrix.rows)};
        if (tw_attention_length(keys) < TILE)
            memset(tile, 0, TILE * tiles.size * sizeof(float));
        tw_attention_load(tw_attention_columns_of(transposed, keys), tile, TILE);
    }
}

void tw_attention_pair_up(const tw_attention_problem *problem, const tw_attention_block *block,
                          tw_attention_panel by_query, tw_attention_panel tiles,
                          tw_attention_panel pairs)
{
    tw_cpu_product product = {.rows = tw_attention_length(block->queries),
                              .depth = by_query.size,
                              .a = by_query.elements,
                              .a_row_stride = by_query.size,
                              .a_depth_stride = 1,
                              .b_stride = TILE,
                              .c_stride = pairs.size};
    int64_t end = tw_attention_padded(block->keys.end);
    for (int64_t key = block->keys.begin; key < end; key += product.columns) {
        int64_t within = key % TILE;
        product.columns = tw_cpu_min(end - key, TILE - within);
        product.b = tw_attention_panel_row(tiles, key - within) + within;
        product.c = pairs.elements + key;
        problem->products->multiply(&product);
    }
}

void tw_attention_sum_over_keys(const tw_attention_problem *problem,
                                const tw_attention_block *block, tw_attention_panel pairs,
                                tw_attention_panel by_key, tw_attention_panel by_query)
{
    tw_cpu_product product = {.rows = tw_attention_length(block->queries),
                              .columns = by_key.size,
                              .a_row_stride = pairs.size,
                              .a_depth_stride = 1,
                              .b_stride = by_key.size,
                              .c = by_query.elements,
                              .c_stride = by_query.size,
                              .addend_stride = by_query.size};
    /* Without keys, one product of no depth writes the zeros. */
    int64_t key = block->keys.begin;
    do {
        product.depth = tw_cpu_min(block->keys.end - key, TILE - key % TILE);
        product.a = pairs.elements + key;
        product.b = tw_attention_panel_row(by_key, key);
        problem->products->multiply(&product);
        product.addend = product.c;
        key += product.depth;
    } while (key < block->keys.end);
}

void tw_attention_add_over_queries(const tw_attention_problem *problem,
                                   const tw_attention_block *block, tw_attention_panel pairs,
                                   tw_attention_panel by_query, tw_attention_panel by_key)
{
    float *sums = tw_attention_panel_row(by_key, block->keys.begin);
    problem->products->multiply(&(tw_cpu_product){.rows = tw_attention_length(block->keys),
                                                  .columns = by_query.size,
                                                  .depth = tw_attention_length(block->queries),
                                                  .a = pairs.elements + block->keys.begin,
                                                  .a_row_stride = 1,
                                                  .a_depth_stride = pairs.size,
                                                  .b = by_query.elements,
                                                  .b_stride = by_query.size,
                                                  .c = sums,
                                                  .c_stride = by_key.size,
                                                  .addend = sums,
                                                  .addend_stride = by_key.size});
}
