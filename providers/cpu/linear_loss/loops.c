#include "linear_loss/loops.h"

#include <float.h>

#include "vector/elementary.h"

/* Smaller probabilities count as 0. They are far below the rounding of those beside them, and would
 * bring subnormals into the products, which some processors are very slow with. */
#define LEAST_PROBABILITY 0x1p-64F

static inline lanes load(const float *source)
{
    return load_lanes(source, LANES);
}

static inline void store(float *target, lanes vector)
{
    store_lanes(target, LANES, vector);
}

/* ---- Exponentials ---- */

static void note_label_logits(const tw_chunk_block *block, const float *biases, tw_chunk_rows *rows)
{
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t label = rows->labels[row] - block->first_class;
        if ((uint64_t)label < (uint64_t)block->classes)
            rows->label_logits[row] = block->scores[label * rows->height + row] + biases[label];
    }
}

static void exponentiate(const tw_chunk_block *shared_block, const float *biases,
                         tw_chunk_rows *rows)
{
    const tw_chunk_block block = *shared_block;
    const int64_t height = rows->height;
    /* A finite level gives zeros, not NaNs, for a block whose logits are all -infinity. */
    for (int64_t row = 0; row < height; row++) {
        block.levels[row] = -FLT_MAX;
        block.sums[row] = 0;
    }

    for (int64_t i = 0; i < block.classes; i++) {
        const float *logits = block.scores + i * height;
        lanes bias = all_lanes(biases[i]);
        for (int64_t row = 0; row < height; row += LANES)
            store(block.levels + row,
                  max_lanes(load(logits + row) + bias, load(block.levels + row)));
    }
    note_label_logits(&block, biases, rows);

    for (int64_t i = 0; i < block.classes; i++) {
        float *scores = block.scores + i * height;
        lanes bias = all_lanes(biases[i]);
        for (int64_t row = 0; row < height; row += LANES) {
            lanes exponentials = exp_lanes(load(scores + row) + bias - load(block.levels + row));
            store(scores + row, exponentials);
            store(block.sums + row, load(block.sums + row) + exponentials);
        }
    }
}

static void merge(float *levels, const float *sums, int64_t blocks, int64_t first_row,
                  tw_chunk_rows *rows)
{
    const int64_t height = rows->height;
    for (int64_t row = first_row; row < first_row + TW_CHUNK_STRIP; row += LANES) {
        lanes largest = load(levels + row);
        for (int64_t block = 1; block < blocks; block++)
            largest = max_lanes(load(levels + block * height + row), largest);
        store(rows->largest + row, largest);

        double totals[LANES] = {0};
        for (int64_t block = 0; block < blocks; block++) {
            int64_t at = block * height + row;
            lanes level = exp_lanes(load(levels + at) - largest);
            level = zero_below(level, all_lanes(LEAST_PROBABILITY));
            store(levels + at, level);
            lanes part = level * load(sums + at);
            for (int lane = 0; lane < LANES; lane++)
                totals[lane] += part[lane];
        }
        for (int lane = 0; lane < LANES; lane++)
            rows->sums[row + lane] = (float)totals[lane];
    }
}

/* ---- Gradients ---- */

/* By row: the least exponential that counts, and what turns one into probability times dloss. */
typedef struct block_scales {
    _Alignas(64) float least[TW_CHUNK_MOST_ROWS];
    float factors[TW_CHUNK_MOST_ROWS];
} block_scales;

/* Returns the sum of the class's dlogits. */
static inline float differentiate_class(int32_t label, const float *exponentials,
                                        const block_scales *scales, const tw_chunk_rows *rows,
                                        float *dlogits)
{
    const int64_t height = rows->height;
    lanes sums = {0};
    for (int64_t row = 0; row < height; row += LANES) {
        lane_mask labels;
        memcpy(&labels, rows->labels + row, sizeof labels);
        lanes target = select_lanes(labels == label, load(rows->dlosses + row), all_lanes(0));
        lanes counted = zero_below(load(exponentials + row), load(scales->least + row));
        lanes gradients = counted * load(scales->factors + row) - target;
        store(dlogits + row, gradients);
        sums += gradients;
    }
    return sum_of_lanes(sums);
}

static void differentiate(const tw_chunk_block *block, const tw_chunk_rows *rows,
                          tw_cpu_span *narrow, void *dlogits, float *dbiases)
{
    const int64_t height = rows->height;
    block_scales scales;
    for (int64_t row = 0; row < height; row += LANES) {
        lanes to_probability = load(block->levels + row) / load(rows->sums + row);
        store(scales.least + row, LEAST_PROBABILITY / to_probability);
        store(scales.factors + row, to_probability * load(rows->dlosses + row));
    }

    _Alignas(64) float unrounded[TW_CHUNK_MOST_ROWS];
    for (int64_t i = 0; i < block->classes; i++) {
        float *wide = narrow ? unrounded : (float *)dlogits + i * height;
        dbiases[i] += differentiate_class((int32_t)(block->first_class + i),
                                          block->scores + i * height, &scales, rows, wide);
        if (narrow)
            narrow((uint16_t *)dlogits + i * height, (const void *[]){wide}, height);
    }
}

const tw_chunk_loops TW_CPU_FOR_THIS_ISA(tw_cpu_chunk_loops) = {exponentiate, merge, differentiate};
