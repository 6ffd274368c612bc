/* What the recurrent ops share. recurrent.c unrolls a cell over time, recurrent_cells.c has the
 * cells of RNN, GRU and LSTM, and recurrent_activations.c has their activations. */
#ifndef TW_OPS_ONNX_RECURRENT_H
#define TW_OPS_ONNX_RECURRENT_H

#include "ops/onnx/lowering.h"

enum {
    TW_RECURRENT_X,
    TW_RECURRENT_WEIGHTS,
    TW_RECURRENT_RECURRENCE,
    TW_RECURRENT_BIAS,
    TW_RECURRENT_LENGTHS,
    TW_RECURRENT_FIRST_STATE,
    TW_RECURRENT_PEEPHOLES = TW_RECURRENT_FIRST_STATE + 2,
};

#define TW_MAX_DIRECTIONS 2
#define TW_MAX_CELL_STATES 2
#define TW_MAX_CELL_ACTIVATIONS 3
#define TW_PEEPHOLE_COUNT 3

/* ---- Activations ---- */

typedef struct tw_activation {
    int function; /* for tw_activate alone */
    double alpha, beta;
} tw_activation;

/* Reads the attributes that choose count activations for each direction. */
void tw_read_activations(tw_lowering *lowering, const char *const *defaults, size_t count,
                         size_t directions, tw_activation *out_activations);
tw_value *tw_activate(const tw_activation *activation, tw_value *x);

/* ---- Cells ---- */

/* One direction of a node, in the accumulation type. */
typedef struct tw_cell {
    int64_t batch, size; /* of each state */
    const tw_activation *activations;
    double clip;                            /* infinite for none */
    tw_value *recurrence;                   /* [gates * size, size] */
    tw_value *input_bias, *recurrence_bias; /* [gates * size], or both NULL */

    /* LSTM */
    tw_value *peepholes; /* [TW_PEEPHOLE_COUNT * size], or NULL */
    tw_value *gate_peepholes[TW_PEEPHOLE_COUNT];
    bool couples_gates;

    /* GRU */
    bool resets_product;
    tw_value *candidate_recurrence; /* split off recurrence, unless resets_product */
    tw_value *candidate_bias;       /* split off recurrence_bias, if resets_product */
} tw_cell;

typedef struct tw_cell_kind {
    int64_t gate_count;
    size_t state_count;
    size_t activation_count;
    const char *activations[TW_MAX_CELL_ACTIVATIONS]; /* the defaults */

    /* Optional. Completes the cell, once, before its biases are used. */
    void (*prepare)(tw_lowering *lowering, tw_cell *cell);
    /* Replaces the states, the first of which is the output. projected [batch, gates * size] is
     * the step's input times the weights, plus both biases. */
    void (*step)(const tw_cell *cell, tw_value *projected, tw_value **states);
} tw_cell_kind;

/* x times the transpose of weights. */
tw_value *tw_recurrent_project(tw_value *x, tw_value *weights);

/* The lowering of a node whose cells are of this kind. */
tw_value *tw_recurrent_lower(tw_lowering *lowering, const tw_cell_kind *kind);

#endif
