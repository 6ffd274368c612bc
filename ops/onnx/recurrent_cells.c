/* One step of RNN, GRU and LSTM.
 *
 * A vector that every step uses is broadcast to the batch once, so that its gradient is reduced
 * once. */
#include <math.h>

#include "ops/onnx/activations.h"
#include "ops/onnx/recurrent.h"
#include "ops/onnx/registry.h"

/* The activations, as the specification calls them. */
enum {
    F,
    G,
    H,
};

static tw_value *clip_and_activate(const tw_cell *cell, size_t activation, tw_value *x)
{
    if (!isinf(cell->clip))
        x = tw_clamp(x, tw_like(x, -cell->clip), tw_like(x, cell->clip));
    return tw_activate(&cell->activations[activation], x);
}

/* Cuts the last axis into at most four parts. */
static void split_gates(const tw_cell *cell, tw_value *x, size_t count, tw_value **out_gates)
{
    const int64_t sizes[] = {cell->size, cell->size, cell->size, cell->size};
    tw_split(x, x->shape.rank - 1, sizes, count, out_gates);
}

static tw_value *for_whole_batch(const tw_cell *cell, tw_value *vector)
{
    return tw_broadcast(vector, TW_SHAPE(cell->batch, cell->size));
}

static tw_value *complement(tw_value *gate)
{
    return tw_subtract(tw_like(gate, 1), gate);
}

/* ---- RNN ---- */

static void step_rnn(const tw_cell *cell, tw_value *projected, tw_value **states)
{
    tw_value *sum = tw_add(projected, tw_recurrent_project(states[0], cell->recurrence));
    states[0] = clip_and_activate(cell, F, sum);
}

static tw_value *lower_rnn(tw_lowering *lowering)
{
    static const tw_cell_kind kind = {
        .gate_count = 1,
        .state_count = 1,
        .activation_count = 1,
        .activations = {"Tanh"},
        .step = step_rnn,
    };
    return tw_recurrent_lower(lowering, &kind);
}

/* ---- GRU ---- */

enum {
    GRU_UPDATE,
    GRU_RESET,
    GRU_CANDIDATE,
    GRU_GATE_COUNT,
};

static void prepare_gru(tw_lowering *lowering, tw_cell *cell)
{
    const int64_t sizes[] = {GRU_CANDIDATE * cell->size, cell->size};
    tw_value *parts[2];
    cell->resets_product = tw_attribute_flag(lowering, "linear_before_reset", false);
    if (!cell->resets_product) {
        tw_split(cell->recurrence, 0, sizes, 2, parts);
        cell->recurrence = parts[0];
        cell->candidate_recurrence = parts[1];
    } else if (cell->recurrence_bias) {
        tw_split(cell->recurrence_bias, 0, sizes, 2, parts);
        cell->candidate_bias = for_whole_batch(cell, parts[1]);
        parts[1] = tw_zeros_like(parts[1]);
        cell->recurrence_bias = tw_concat(parts, 2, 0);
    }
}

static void step_gru(const tw_cell *cell, tw_value *projected, tw_value **states)
{
    tw_value *hidden = states[0];
    tw_value *inputs[GRU_GATE_COUNT];
    tw_value *products[GRU_GATE_COUNT];
    split_gates(cell, projected, GRU_GATE_COUNT, inputs);
    split_gates(cell, tw_recurrent_project(hidden, cell->recurrence),
                cell->resets_product ? GRU_GATE_COUNT : GRU_CANDIDATE, products);
    tw_value *update = clip_and_activate(cell, F, tw_add(inputs[GRU_UPDATE], products[GRU_UPDATE]));
    tw_value *reset = clip_and_activate(cell, F, tw_add(inputs[GRU_RESET], products[GRU_RESET]));

    tw_value *recalled;
    if (!cell->resets_product)
        recalled = tw_recurrent_project(tw_multiply(reset, hidden), cell->candidate_recurrence);
    else if (cell->candidate_bias)
        recalled = tw_multiply(reset, tw_add(products[GRU_CANDIDATE], cell->candidate_bias));
    else
        recalled = tw_multiply(reset, products[GRU_CANDIDATE]);
    tw_value *candidate = clip_and_activate(cell, G, tw_add(inputs[GRU_CANDIDATE], recalled));
    tw_value *fresh = tw_multiply(complement(update), candidate);
    states[0] = tw_add(fresh, tw_multiply(update, hidden));
}

static tw_value *lower_gru(tw_lowering *lowering)
{
    static const tw_cell_kind kind = {
        .gate_count = GRU_GATE_COUNT,
        .state_count = 1,
        .activation_count = 2,
        .activations = {"Sigmoid", "Tanh"},
        .prepare = prepare_gru,
        .step = step_gru,
    };
    return tw_recurrent_lower(lowering, &kind);
}

/* ---- LSTM ---- */

/* The peepholes are in the same order. */
enum {
    LSTM_INPUT,
    LSTM_OUTPUT,
    LSTM_FORGET,
    LSTM_CANDIDATE,
    LSTM_GATE_COUNT,
};

static void prepare_lstm(tw_lowering *lowering, tw_cell *cell)
{
    cell->couples_gates = tw_attribute_flag(lowering, "input_forget", false);
    if (!cell->peepholes)
        return;
    split_gates(cell, cell->peepholes, TW_PEEPHOLE_COUNT, cell->gate_peepholes);
    for (size_t gate = 0; gate < TW_PEEPHOLE_COUNT; gate++)
        cell->gate_peepholes[gate] = for_whole_batch(cell, cell->gate_peepholes[gate]);
}

static tw_value *lstm_gate(const tw_cell *cell, tw_value *const *sums, size_t gate,
                           tw_value *memory)
{
    tw_value *sum = sums[gate];
    if (cell->peepholes)
        sum = tw_add(sum, tw_multiply(cell->gate_peepholes[gate], memory));
    return clip_and_activate(cell, F, sum);
}

static void step_lstm(const tw_cell *cell, tw_value *projected, tw_value **states)
{
    tw_value *sums[LSTM_GATE_COUNT];
    split_gates(cell, tw_add(projected, tw_recurrent_project(states[0], cell->recurrence)),
                LSTM_GATE_COUNT, sums);
    tw_value *input = lstm_gate(cell, sums, LSTM_INPUT, states[1]);
    tw_value *forget =
        cell->couples_gates ? complement(input) : lstm_gate(cell, sums, LSTM_FORGET, states[1]);
    tw_value *fresh = tw_multiply(input, clip_and_activate(cell, G, sums[LSTM_CANDIDATE]));
    tw_value *memory = tw_add(tw_multiply(forget, states[1]), fresh);

    /* As in ONNX Runtime, clip bounds the gates' sums and not the memory. */
    tw_value *output = lstm_gate(cell, sums, LSTM_OUTPUT, memory);
    states[0] = tw_multiply(output, tw_activate(&cell->activations[H], memory));
    states[1] = memory;
}

static tw_value *lower_lstm(tw_lowering *lowering)
{
    static const tw_cell_kind kind = {
        .gate_count = LSTM_GATE_COUNT,
        .state_count = 2,
        .activation_count = 3,
        .activations = {"Sigmoid", "Tanh", "Tanh"},
        .prepare = prepare_lstm,
        .step = step_lstm,
    };
    return tw_recurrent_lower(lowering, &kind);
}

const tw_onnx_op tw_onnx_recurrent_ops[] = {
    {"GRU", 1, {3, 6}, .lower = lower_gru},
    {"LSTM", 1, {3, 8}, .lower = lower_lstm},
    {"RNN", 1, {3, 6}, .lower = lower_rnn},
    {0},
};
