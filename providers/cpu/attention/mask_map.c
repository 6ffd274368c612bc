#include "attention/mask_map.h"

#include <math.h>

/* A block's entry in the map. */
enum {
    FLOOR,
    FIRST_CEILING,
};

static int64_t entry_size(const tw_attention_problem *problem)
{
    return FIRST_CEILING + tw_cpu_pieces(problem->keys, TW_ATTENTION_STRIP);
}

/* ---- Which heads share a mask ---- */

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

static int64_t mask_of_head(const tw_attention_problem *problem, int64_t head)
{
    int64_t batch = head / problem->mask.layout.dims[TW_ATTENTION_HEAD_AXIS];
    int64_t per_batch = distinct_along(problem, TW_ATTENTION_HEAD_AXIS);
    return batch % distinct_along(problem, TW_ATTENTION_BATCH_AXIS) * per_batch + head % per_batch;
}

static int64_t first_head_of_mask(const tw_attention_problem *problem, int64_t mask)
{
    int64_t per_batch = distinct_along(problem, TW_ATTENTION_HEAD_AXIS);
    return mask / per_batch * problem->mask.layout.dims[TW_ATTENTION_HEAD_AXIS] + mask % per_batch;
}

int64_t tw_attention_map_size(const tw_attention_problem *problem)
{
    return entry_count(problem) * entry_size(problem);
}

/* ---- Making the map ---- */

tw_cpu_work tw_attention_survey_plan(const tw_attention_problem *problem, int threads)
{
    return tw_cpu_work_plan(threads, entry_count(problem), problem->block_rows * problem->keys);
}

/* Writes the largest value of each column, and returns the floor. Rows with nothing above -infinity
 * give zeros whatever keys they get, and so do not lower it. */
static float survey_rows(const tw_attention_problem *problem, void *const *operands,
                         const tw_attention_block *block, float *row_buffer, float *out_columns)
{
    tw_attention_matrix mask =
        tw_attention_rows_of(&problem->mask, operands, block->head, block->queries);
    for (int64_t key = 0; key < block->keys.end; key++)
        out_columns[key] = -INFINITY;

    float lowest_peak = INFINITY;
    int64_t previous_count = 0;
    for (int64_t row = 0; row < mask.rows; row++) {
        int64_t count =
            tw_attention_visible_count(problem, block->queries.begin + row, block->keys);
        if (mask.row_stride == 0 && count == previous_count)
            continue;
        previous_count = count;

        const float *values = tw_attention_read_row(&mask, row, count, row_buffer);
        problem->loops->raise(out_columns, values, count);
        float peak = problem->loops->largest(values, count);
        if (peak > -INFINITY && peak < lowest_peak)
            lowest_peak = peak;
    }
    return lowest_peak;
}

/* NaN if any is, which keeps the strip. */
static float ceiling_of(const float *columns, int64_t count)
{
    float ceiling = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (columns[i] > ceiling || isnan(columns[i]))
            ceiling = columns[i];
    }
    return ceiling;
}

void tw_attention_survey(const tw_attention_problem *problem, const tw_cpu_share *share, float *map,
                         float *row_buffer, float *column_buffer)
{
    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t head = first_head_of_mask(problem, task / problem->blocks);
        tw_attention_block block = tw_attention_block_at(problem, head, task % problem->blocks);
        float *entry = map + task * entry_size(problem);
        entry[FLOOR] = survey_rows(problem, share->operands, &block, row_buffer, column_buffer);
        for (int64_t key = 0; key < block.keys.end; key += TW_ATTENTION_STRIP)
            entry[FIRST_CEILING + key / TW_ATTENTION_STRIP] = ceiling_of(
                column_buffer + key, tw_cpu_min(block.keys.end - key, TW_ATTENTION_STRIP));
    }
}

/* ---- Reading it ---- */

/* These are the kernels' own operations on the worst case. Rounding never reverses an order, so
 * the kernels' exponents are no higher. */
static bool is_hidden(const float *entry, int64_t strip, float bound)
{
    float highest_score = entry[FIRST_CEILING + strip] + bound;
    float lowest_shift = entry[FLOOR] - bound;
    return highest_score - lowest_shift < TW_ATTENTION_UNDERFLOW;
}

tw_cpu_range tw_attention_unmasked_keys(const tw_attention_problem *problem, const float *map,
                                        const tw_attention_block *block, float bound)
{
    int64_t position = mask_of_head(problem, block->head) * problem->blocks + block->index;
    const float *entry = map + position * entry_size(problem);
    int64_t begin = 0, end = tw_cpu_pieces(block->keys.end, TW_ATTENTION_STRIP);
    while (begin < end && is_hidden(entry, end - 1, bound))
        end--;
    while (begin < end && is_hidden(entry, begin, bound))
        begin++;
    return (tw_cpu_range){begin * TW_ATTENTION_STRIP,
                          tw_cpu_min(end * TW_ATTENTION_STRIP, block->keys.end)};
}
