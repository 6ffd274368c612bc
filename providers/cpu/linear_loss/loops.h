/* The softmax of a chunk of rows, a block of classes at a time. A vector's lanes are rows.
 *
 * Each block takes exponentials about its own largest logits, while the product that made them has
 * left them in the cache. Merging then finds the factors that turn those into probabilities. */
#ifndef TW_CPU_LINEAR_LOSS_LOOPS_H
#define TW_CPU_LINEAR_LOSS_LOOPS_H

#include "isa.h"
#include "spans/span.h"

enum {
    TW_CHUNK_STRIP = 16, /* a chunk's height is a multiple of this, which fills any vector */
    TW_CHUNK_MOST_ROWS = 512,
    TW_CHUNK_BLOCK_CLASSES = 64,
};

/* Rows from count to height - 1 are padding, with no label and a dloss of 0. */
typedef struct tw_chunk_rows {
    int64_t count, height;
    int64_t positions[TW_CHUNK_MOST_ROWS]; /* among the head's rows */
    _Alignas(64) int32_t labels[TW_CHUNK_MOST_ROWS];
    float dlosses[TW_CHUNK_MOST_ROWS];
    float label_logits[TW_CHUNK_MOST_ROWS];
    float largest[TW_CHUNK_MOST_ROWS];
    float sums[TW_CHUNK_MOST_ROWS]; /* of exp(logit - largest) */
} tw_chunk_rows;

typedef struct tw_chunk_block {
    int64_t first_class, classes;
    float *scores; /* [classes, height]: the logits, and then their exponentials */
    /* By row. A level is the block's largest logit, and after merging exp(that - the row's). */
    float *levels, *sums;
} tw_chunk_block;

typedef struct tw_chunk_loops {
    /* Adds the block's biases to its logits, and notes in rows those of the labels. */
    void (*exponentiate)(const tw_chunk_block *block, const float *biases, tw_chunk_rows *rows);
    /* Sets largest and sums for one strip of rows. levels and sums are [blocks, height]. */
    void (*merge)(float *levels, const float *sums, int64_t blocks, int64_t first_row,
                  tw_chunk_rows *rows);
    /* Writes the block's dlogits, as 16-bit floats through narrow unless that is NULL, and adds
     * them up into dbiases. */
    void (*differentiate)(const tw_chunk_block *block, const tw_chunk_rows *rows,
                          tw_cpu_span *narrow, void *dlogits, float *dbiases);
} tw_chunk_loops;

TW_CPU_DECLARE_TABLES(tw_chunk_loops, tw_cpu_chunk_loops);

#endif
