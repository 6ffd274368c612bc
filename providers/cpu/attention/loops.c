#include "attention/loops.h"

#include "vector/elementary.h"

_Static_assert(TW_ATTENTION_STRIP % LANES == 0, "strips must be whole vectors");

/* ---- Arrays of any size ---- */

/* Rows are too short to pay for a call of memcpy each. */
static void copy(float *target, int64_t target_stride, const float *source, int64_t source_stride,
                 int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j += LANES)
            store_lanes(target + i * target_stride + j, columns - j,
                        load_lanes(source + i * source_stride + j, columns - j));
}

static void scale(float *x, float factor, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        x[i] *= factor;
}

/* Without their signs, floats are in the order of their bits, with NaN last. */
static float magnitude(const float *x, int64_t count)
{
    int32_t highest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &x[i], sizeof bits);
        bits &= INT32_MAX;
        highest = bits > highest ? bits : highest;
    }
    float result;
    memcpy(&result, &highest, sizeof result);
    return result;
}

static void enclose(float *lows, float *highs, const float *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float element = x[i], low = lows[i], high = highs[i];
        lows[i] = element < low ? element : low;
        highs[i] = element > high || isnan(element) ? element : high;
    }
}

static void add_mask(float *scores, const float *mask, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        scores[i] += mask[i];
}

/* ---- Rows of whole strips ---- */

static inline lanes unless_dropped(tw_attention_row row, int64_t position, lanes x)
{
    if (!row.draws)
        return x;
    return (lanes)((lane_mask)x & (load_lanes(row.draws + position, LANES) >= row.ratio));
}

static float exponentiate(const tw_attention_row *shared_row, float shift)
{
    const tw_attention_row row = *shared_row;
    lanes total = {0};
    for (int64_t i = 0; i < row.width; i += LANES) {
        lanes exponentials = exp_lanes(load_lanes(row.scores + i, LANES) - shift);
        total += exponentials;
        store_lanes(row.scores + i, LANES, unless_dropped(row, i, exponentials));
    }
    return sum_of_lanes(total);
}

static float weigh(const tw_attention_row *shared_row, const float *log_sum, float gain,
                   float *probabilities, float *gradients)
{
    const tw_attention_row row = *shared_row;
    float shift = log_sum[0], logarithm = log_sum[1];
    lanes total = {0};
    for (int64_t i = 0; i < row.width; i += LANES) {
        lanes shares = exp_lanes(load_lanes(row.scores + i, LANES) - shift - logarithm);
        lanes weights = unless_dropped(row, i, shares * gain);
        lanes weighted = load_lanes(gradients + i, LANES) * weights;
        total += weighted;
        store_lanes(probabilities + i, LANES, shares);
        store_lanes(row.scores + i, LANES, weights);
        store_lanes(gradients + i, LANES, weighted);
    }
    return sum_of_lanes(total);
}

static void center(float *gradients, const float *probabilities, float total, int64_t width)
{
    for (int64_t i = 0; i < width; i += LANES) {
        lanes expected = load_lanes(probabilities + i, LANES) * total;
        store_lanes(gradients + i, LANES, load_lanes(gradients + i, LANES) - expected);
    }
}

const tw_attention_loops TW_CPU_FOR_THIS_ISA(tw_attention_loops) = {
    .copy = copy,
    .scale = scale,
    .magnitude = magnitude,
    .enclose = enclose,
    .add_mask = add_mask,
    .exponentiate = exponentiate,
    .weigh = weigh,
    .center = center,
};
