#include "attention/scorer.h"

#include <float.h>
#include <math.h>

tw_attention_scorer tw_attention_take_scorer(tw_attention_scratch *scratch,
                                             const tw_attention_problem *problem,
                                             void *const *operands)
{
    tw_attention_scorer scorer = {.problem = problem, .operands = operands};
    scorer.map = tw_attention_take_map(scratch, problem);
    scorer.queries = tw_attention_take_by_query(scratch, problem, problem->key_size);
    scorer.key_tiles = tw_attention_take_by_key(scratch, problem, problem->key_size);
    scorer.scores = tw_attention_take_pairs(scratch, problem);
    scorer.draws = tw_attention_take_floats(&scratch->own, TW_CPU_RANDOM_BLOCK +
                                                               tw_attention_padded(problem->keys));
    return scorer;
}

void tw_attention_load_keys(tw_attention_scorer *scorer, int64_t group, tw_cpu_range keys)
{
    const tw_attention_problem *problem = scorer->problem;
    tw_attention_load_tiles(tw_attention_rows_of(&problem->k, scorer->operands, group, keys),
                            scorer->key_tiles, keys.begin);
    if (problem->has_mask) {
        int64_t tiles = tw_cpu_pieces(tw_attention_length(keys), TW_ATTENTION_TILE);
        scorer->key_magnitude =
            problem->loops->magnitude(tw_attention_panel_row(scorer->key_tiles, keys.begin),
                                      tiles * TW_ATTENTION_TILE * problem->key_size);
    }
}

void tw_attention_load_queries(const tw_attention_scorer *scorer, const tw_attention_block *block)
{
    const tw_attention_problem *problem = scorer->problem;
    tw_attention_matrix q =
        tw_attention_rows_of(&problem->q, scorer->operands, block->head, block->queries);
    tw_attention_load(q, scorer->queries.elements, q.columns);
    problem->loops->scale(scorer->queries.elements, problem->scale, q.rows * q.columns);
}

tw_cpu_range tw_attention_needed_keys(const tw_attention_scorer *scorer,
                                      const tw_attention_block *block)
{
    const tw_attention_problem *problem = scorer->problem;
    if (!problem->has_mask)
        return block->keys;

    float query_magnitude = problem->loops->magnitude(
        scorer->queries.elements, tw_attention_length(block->queries) * problem->key_size);
    /* Each term of a score may round it up once, and so may each step here. */
    float terms = (float)problem->key_size;
    float roundings = 1 + (terms + 4) * FLT_EPSILON;
    float bound = query_magnitude * scorer->key_magnitude * terms * roundings;
    return tw_attention_unhidden_keys(&scorer->map, block, bound);
}

static int64_t width_of(const tw_attention_block *block)
{
    return tw_attention_padded(tw_attention_length(block->keys));
}

static float *scores_of(const tw_attention_scorer *scorer, const tw_attention_block *block,
                        int64_t row)
{
    return tw_attention_panel_row(scorer->scores, row) + block->keys.begin;
}

static void add_mask(const tw_attention_scorer *scorer, const tw_attention_block *block)
{
    const tw_attention_problem *problem = scorer->problem;
    tw_cpu_range keys = tw_attention_biased_keys(&scorer->map, block);
    if (keys.begin == keys.end)
        return;
    tw_attention_matrix mask = tw_attention_columns_of(
        tw_attention_rows_of(&problem->mask, scorer->operands, block->head, block->queries), keys);
    const float *values = NULL;
    for (int64_t row = 0; row < mask.rows; row++) {
        if (row == 0 || mask.row_stride != 0)
            values = tw_attention_read_row(&mask, row, mask.columns, scorer->map.row);
        problem->loops->add_mask(tw_attention_panel_row(scorer->scores, row) + keys.begin, values,
                                 mask.columns);
    }
}

void tw_attention_score(const tw_attention_scorer *scorer, const tw_attention_block *block)
{
    const tw_attention_problem *problem = scorer->problem;
    tw_attention_pair_up(problem, block, scorer->queries, scorer->key_tiles, scorer->scores);
    if (problem->has_mask)
        add_mask(scorer, block);

    int64_t width = width_of(block);
    for (int64_t row = 0; row < tw_attention_length(block->queries); row++) {
        float *scores = scores_of(scorer, block, row);
        int64_t count =
            tw_attention_visible_count(problem, block->queries.begin + row, block->keys);
        for (int64_t i = count; i < width; i++)
            scores[i] = -INFINITY;
    }
}

tw_attention_row tw_attention_draw_row(const tw_attention_scorer *scorer,
                                       const tw_attention_block *block, int64_t row)
{
    const tw_attention_problem *problem = scorer->problem;
    tw_attention_row drawn = {
        .width = width_of(block), .scores = scores_of(scorer, block, row), .ratio = problem->ratio};
    if (!problem->has_dropout)
        return drawn;

    const uint64_t *key = scorer->operands[problem->random_key];
    int64_t query = block->head * problem->queries + block->queries.begin + row;
    int64_t position = query * problem->keys + block->keys.begin;
    int64_t lead = position % TW_CPU_RANDOM_BLOCK;
    problem->vectors->uniform(scorer->draws, *key, problem->stream, position - lead,
                              lead + drawn.width);
    drawn.draws = scorer->draws + lead;
    return drawn;
}
