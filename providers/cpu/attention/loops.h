/* Attention's hot loops, other than its products. loops.c is compiled once for each instruction
 * set. */
#ifndef TW_CPU_ATTENTION_LOOPS_H
#define TW_CPU_ATTENTION_LOOPS_H

#include "isa.h"

/* Keys are skipped in strips of this many, which are whole vectors in every instruction set. */
#define TW_ATTENTION_STRIP 16

/* The exponential of anything lower is 0 in f32. */
#define TW_ATTENTION_UNDERFLOW (-128.0F)

/* One query's scores, for whole strips of keys. */
typedef struct tw_attention_row {
    int64_t width;
    float *scores;
    const float *draws; /* NULL without dropout */
    float ratio;        /* a draw below this drops its key */
} tw_attention_row;

typedef struct tw_attention_loops {
    /* target [rows, columns] = source [rows, columns] */
    void (*copy)(float *target, int64_t target_stride, const float *source, int64_t source_stride,
                 int64_t rows, int64_t columns);
    /* x *= factor */
    void (*scale)(float *x, float factor, int64_t count);
    /* The largest absolute value; NaN if any is. */
    float (*magnitude)(const float *x, int64_t count);
    /* lows = min(lows, x) and highs = max(highs, x). Only highs take on and keep a NaN. */
    void (*enclose)(float *lows, float *highs, const float *x, int64_t count);

    /* scores += mask */
    void (*add_mask)(float *scores, const float *mask, int64_t count);
    /* Makes the scores exp(score - shift), or 0 if dropped. Returns their sum before dropout. */
    float (*exponentiate)(const tw_attention_row *row, float shift);
    /* Writes probabilities = exp(score - log_sum[0] - log_sum[1]), and makes the scores the weights
     * of the values: probability * gain, or 0 if dropped. Multiplies gradients by the weights, and
     * returns their sum. */
    float (*weigh)(const tw_attention_row *row, const float *log_sum, float gain,
                   float *probabilities, float *gradients);
    /* gradients -= probabilities * total */
    void (*center)(float *gradients, const float *probabilities, float total, int64_t width);
} tw_attention_loops;

TW_CPU_DECLARE_TABLES(tw_attention_loops, tw_attention_loops);

#endif
