#include "attention/mask_map.h"

#include <math.h>

#define STRIP TW_ATTENTION_STRIP

/* ---- Entries, one for each block of each distinct mask ---- */

static int64_t distinct_along(const tw_attention_problem *problem, int axis)
{
    const tw_layout *mask = &problem->mask.layout;
    return mask->strides[axis] == 0 ? 1 : mask->dims[axis];
}

static int64_t entry_count(const tw_attention_problem *problem)
{
    if (!problem->has_mask)
        return 0;
    return distinct_along(problem, TW_ATTENTION_BATCH_AXIS) *
           distinct_along(problem, TW_ATTENTION_HEAD_AXIS) * problem->blocks;
}

static int64_t entry_of(const tw_attention_problem *problem, const tw_attention_block *block)
{
    int64_t batch = block->head / problem->mask.layout.dims[TW_ATTENTION_HEAD_AXIS] %
                    distinct_along(problem, TW_ATTENTION_BATCH_AXIS);
    int64_t per_batch = distinct_along(problem, TW_ATTENTION_HEAD_AXIS);
    int64_t mask = batch * per_batch + block->head % per_batch;
    return mask * problem->blocks + block->index;
}

/* The first of the blocks that have this entry. */
static tw_attention_block block_of(const tw_attention_problem *problem, int64_t entry)
{
    int64_t mask = entry / problem->blocks;
    int64_t per_batch = distinct_along(problem, TW_ATTENTION_HEAD_AXIS);
    int64_t head =
        mask / per_batch * problem->mask.layout.dims[TW_ATTENTION_HEAD_AXIS] + mask % per_batch;
    return tw_attention_block_at(problem, head, entry % problem->blocks);
}

static tw_attention_strip *strips_of(const tw_attention_map *map, int64_t entry)
{
    return map->strips + entry * tw_cpu_pieces(map->problem->keys, STRIP);
}

tw_attention_map tw_attention_take_map(tw_attention_scratch *scratch,
                                       const tw_attention_problem *problem)
{
    tw_attention_map map = {.problem = problem};
    if (!problem->has_mask)
        return map;
    int64_t strips = entry_count(problem) * tw_cpu_pieces(problem->keys, STRIP);
    map.floors = tw_attention_take_floats(&scratch->shared, entry_count(problem));
    map.strips = tw_attention_take(&scratch->shared, strips, sizeof *map.strips);
    map.row = tw_attention_take_floats(&scratch->own, problem->keys);
    map.column_lows = tw_attention_take_floats(&scratch->own, problem->keys);
    map.column_highs = tw_attention_take_floats(&scratch->own, problem->keys);
    return map;
}

/* ---- The survey ---- */

tw_cpu_work tw_attention_survey_plan(const tw_attention_problem *problem, int threads)
{
    return tw_cpu_work_plan(threads, entry_count(problem), problem->block_rows * problem->keys);
}

/* Bounds each column, and returns the floor. Values that causality hides do not count. Nor does a
 * row with nothing above -infinity lower the floor, since it gives zeros whatever keys it gets. */
static float survey_rows(const tw_attention_map *map, void *const *operands,
                         const tw_attention_block *block)
{
    const tw_attention_problem *problem = map->problem;
    tw_attention_matrix mask =
        tw_attention_rows_of(&problem->mask, operands, block->head, block->queries);
    for (int64_t key = 0; key < block->keys.end; key++) {
        map->column_lows[key] = INFINITY;
        map->column_highs[key] = -INFINITY;
    }

    float lowest_peak = INFINITY;
    int64_t previous_count = 0;
    for (int64_t row = 0; row < mask.rows; row++) {
        int64_t count =
            tw_attention_visible_count(problem, block->queries.begin + row, block->keys);
        if (mask.row_stride == 0 && count == previous_count)
            continue;
        previous_count = count;

        const float *values = tw_attention_read_row(&mask, row, count, map->row);
        problem->loops->enclose(map->column_lows, map->column_highs, values, count);
        float peak = problem->vectors->largest(values, count);
        if (peak > -INFINITY && peak < lowest_peak)
            lowest_peak = peak;
    }
    return lowest_peak;
}

static tw_attention_strip summarize(const tw_attention_map *map, tw_cpu_range keys)
{
    tw_attention_strip strip = {.highest = -INFINITY, .is_zero = true};
    for (int64_t key = keys.begin; key < keys.end; key++) {
        float high = map->column_highs[key];
        if (high > strip.highest || isnan(high))
            strip.highest = high;
        strip.is_zero &= high == 0 && map->column_lows[key] == 0;
    }
    return strip;
}

void tw_attention_survey(const tw_attention_map *map, const tw_cpu_share *share)
{
    for (int64_t entry = share->begin; entry < share->end; entry++) {
        tw_attention_block block = block_of(map->problem, entry);
        map->floors[entry] = survey_rows(map, share->operands, &block);
        tw_attention_strip *strips = strips_of(map, entry);
        for (int64_t key = 0; key < block.keys.end; key += STRIP)
            strips[key / STRIP] =
                summarize(map, (tw_cpu_range){key, tw_cpu_min(key + STRIP, block.keys.end)});
    }
}

/* ---- Reading the map ---- */

static tw_cpu_range strips_covering(tw_cpu_range keys)
{
    return (tw_cpu_range){keys.begin / STRIP, tw_cpu_pieces(keys.end, STRIP)};
}

static tw_cpu_range keys_within(tw_cpu_range strips, tw_cpu_range keys)
{
    if (strips.begin == strips.end)
        return (tw_cpu_range){0, 0};
    return (tw_cpu_range){strips.begin * STRIP, tw_cpu_min(strips.end * STRIP, keys.end)};
}

/* These are the kernels' own operations on the worst case. Rounding never reverses an order, so the
 * kernels' exponents are no higher. */
static bool is_hidden(tw_attention_strip strip, float bound, float lowest_shift)
{
    return strip.highest + bound - lowest_shift < TW_ATTENTION_UNDERFLOW;
}

tw_cpu_range tw_attention_unhidden_keys(const tw_attention_map *map,
                                        const tw_attention_block *block, float bound)
{
    int64_t entry = entry_of(map->problem, block);
    const tw_attention_strip *strips = strips_of(map, entry);
    float lowest_shift = map->floors[entry] - bound;
    tw_cpu_range kept = strips_covering(block->keys);
    while (kept.begin < kept.end && is_hidden(strips[kept.end - 1], bound, lowest_shift))
        kept.end--;
    while (kept.begin < kept.end && is_hidden(strips[kept.begin], bound, lowest_shift))
        kept.begin++;
    return keys_within(kept, block->keys);
}

tw_cpu_range tw_attention_biased_keys(const tw_attention_map *map, const tw_attention_block *block)
{
    const tw_attention_strip *strips = strips_of(map, entry_of(map->problem, block));
    tw_cpu_range kept = strips_covering(block->keys);
    while (kept.begin < kept.end && strips[kept.end - 1].is_zero)
        kept.end--;
    while (kept.begin < kept.end && strips[kept.begin].is_zero)
        kept.begin++;
    return keys_within(kept, block->keys);
}
