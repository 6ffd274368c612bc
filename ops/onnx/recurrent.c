/* Unrolls a recurrent node over time.
 *
 * All steps' inputs meet the weights in one product. Time is cut with one split and joined with one
 * concat, each the other's gradient, so the backward pass stays linear in the length. */
#include "ops/onnx/recurrent.h"

#include <inttypes.h>
#include <math.h>

#include "ops/onnx/sequences.h"
#include "ops/onnx/tokens.h"

typedef enum direction {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
} direction;

#define INPUT_COUNT (TW_RECURRENT_PEEPHOLES + 1)

typedef struct layer {
    tw_lowering *lowering;
    const tw_cell_kind *kind;
    direction direction;
    size_t direction_count;
    bool batch_first;
    int64_t length, batch, size;
    double clip;
    tw_activation activations[TW_MAX_DIRECTIONS * TW_MAX_CELL_ACTIVATIONS];

    tw_value *x;       /* [length * batch, features] */
    tw_value *lengths; /* i64 [batch, 1], or NULL if every sequence is whole */
    /* Each direction's part of the weights and initial states; NULL for those left out. */
    tw_value *parts[INPUT_COUNT][TW_MAX_DIRECTIONS];
} layer;

/* Transposing anew for each product lets the steps' gradients add up in the weights' own order. */
tw_value *tw_recurrent_project(tw_value *x, tw_value *weights)
{
    return tw_matmul(x, tw_swap_axes(weights, 0, 1));
}

/* ---- Reading the node ---- */

/* Converts x or a state between the node's layout and the one with the batch on axis 1. */
static tw_value *swap_layout(const layer *node, tw_value *x)
{
    return node->batch_first ? tw_swap_axes(x, 0, 1) : x;
}

static void read_attributes(layer *node)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    tw_lowering *lowering = node->lowering;
    node->direction = (direction)tw_attribute_choice(lowering, "direction", directions);
    node->direction_count = node->direction == BIDIRECTIONAL ? 2 : 1;
    node->batch_first = tw_attribute_flag(lowering, "layout", false);
    tw_read_activations(lowering, node->kind->activations, node->kind->activation_count,
                        node->direction_count, node->activations);

    node->clip = tw_attribute_real(lowering, "clip", INFINITY);
    if (!(node->clip > 0))
        tw_lowering_fail(lowering, "attribute 'clip' is %g; expected a positive number",
                         node->clip);

    node->size = lowering->inputs[TW_RECURRENT_RECURRENCE]->shape.dims[2];
    int64_t declared = tw_attribute_integer(lowering, "hidden_size", node->size);
    if (declared != node->size)
        tw_lowering_fail(lowering,
                         "attribute 'hidden_size' is %" PRId64 "; expected %" PRId64
                         ", the last size of input '%s'",
                         declared, node->size, lowering->node->input[TW_RECURRENT_RECURRENCE]);
}

/* Whether a step is within each sequence. */
static tw_value *is_running(const layer *node, int64_t step)
{
    return tw_less(tw_integer(node->lowering->graph, TW_I64, step), node->lengths);
}

static void read_sequences(layer *node)
{
    tw_lowering *lowering = node->lowering;
    tw_value *x = swap_layout(node, tw_widen(lowering->inputs[TW_RECURRENT_X]));
    node->length = x->shape.dims[0];
    node->batch = x->shape.dims[1];
    if (tw_lowering_optional_input(lowering, TW_RECURRENT_LENGTHS)) {
        tw_value *lengths = tw_tokens_checked_counts(lowering, TW_RECURRENT_LENGTHS, node->batch,
                                                     node->length, "sequence length");
        node->lengths = tw_unsqueeze(lengths, 1);
        /* Padding may hold NaN, which would reach the weights' gradient. */
        tw_value *steps = tw_along_axis(tw_iota(lowering->graph, node->length), 0, 3);
        x = tw_mask(tw_less(steps, node->lengths), x);
    }
    node->x = tw_reshape(x, TW_SHAPE(node->length * node->batch, x->shape.dims[2]));
}

/* Checks an optional input, and cuts it along the axis of its directions. */
static void read_parts(layer *node, size_t index, tw_shape shape, int axis)
{
    tw_value *input = tw_lowering_optional_input(node->lowering, index);
    if (!input || !tw_lowering_expect_shape(node->lowering, index, shape))
        return;
    tw_value **parts = node->parts[index];
    tw_split(tw_widen(input), axis, (int64_t[]){1, 1}, node->direction_count, parts);
    for (size_t i = 0; i < node->direction_count; i++)
        parts[i] = tw_squeeze(parts[i], axis);
}

static void read_weights_and_states(layer *node)
{
    int64_t count = (int64_t)node->direction_count;
    int64_t size = node->size;
    int64_t width = node->kind->gate_count * size;
    read_parts(node, TW_RECURRENT_RECURRENCE, TW_SHAPE(count, width, size), 0);
    if (tw_lowering_failed(node->lowering))
        return;
    read_parts(node, TW_RECURRENT_WEIGHTS, TW_SHAPE(count, width, node->x->shape.dims[1]), 0);
    read_parts(node, TW_RECURRENT_BIAS, TW_SHAPE(count, 2 * width), 0);
    read_parts(node, TW_RECURRENT_PEEPHOLES, TW_SHAPE(count, TW_PEEPHOLE_COUNT * size), 0);

    tw_shape state =
        node->batch_first ? TW_SHAPE(node->batch, count, size) : TW_SHAPE(count, node->batch, size);
    for (size_t i = 0; i < node->kind->state_count; i++)
        read_parts(node, TW_RECURRENT_FIRST_STATE + i, state, node->batch_first);
}

static bool read_layer(layer *node)
{
    tw_lowering *lowering = node->lowering;
    if (!tw_tokens_expect_floats(lowering, TW_RECURRENT_WEIGHTS, TW_RECURRENT_LENGTHS) ||
        !tw_tokens_expect_floats(lowering, TW_RECURRENT_FIRST_STATE, INPUT_COUNT) ||
        !tw_lowering_expect_rank(lowering, TW_RECURRENT_X, 3, 3) ||
        !tw_lowering_expect_rank(lowering, TW_RECURRENT_RECURRENCE, 3, 3))
        return false;
    read_attributes(node);
    read_sequences(node);
    read_weights_and_states(node);
    return tw_allow_steps(lowering->graph, (uint64_t)node->length);
}

/* ---- One direction ---- */

static tw_cell make_cell(const layer *node, size_t side)
{
    tw_cell cell = {
        .batch = node->batch,
        .size = node->size,
        .activations = &node->activations[side * node->kind->activation_count],
        .clip = node->clip,
        .recurrence = node->parts[TW_RECURRENT_RECURRENCE][side],
        .peepholes = node->parts[TW_RECURRENT_PEEPHOLES][side],
    };
    tw_value *bias = node->parts[TW_RECURRENT_BIAS][side];
    if (bias) {
        int64_t width = node->kind->gate_count * node->size;
        tw_value *halves[2];
        tw_split(bias, 0, (int64_t[]){width, width}, 2, halves);
        cell.input_bias = halves[0];
        cell.recurrence_bias = halves[1];
    }
    if (node->kind->prepare)
        node->kind->prepare(node->lowering, &cell);
    return cell;
}

/* What each step's input adds to the gates. NULL on failure. */
static tw_value **project_inputs(const layer *node, size_t side, const tw_cell *cell)
{
    tw_value *projected = tw_recurrent_project(node->x, node->parts[TW_RECURRENT_WEIGHTS][side]);
    if (cell->input_bias)
        projected = tw_add(projected, tw_add(cell->input_bias, cell->recurrence_bias));

    size_t length = (size_t)node->length;
    int64_t *sizes = tw_graph_allocate(node->lowering->graph, length, sizeof *sizes);
    tw_value **steps = tw_graph_allocate(node->lowering->graph, length, sizeof(tw_value *));
    if (!sizes || !steps)
        return NULL;
    for (size_t step = 0; step < length; step++)
        sizes[step] = node->batch;
    tw_split(projected, 0, sizes, length, steps);
    return steps;
}

/* Returns the step's output. Outside a sequence that is zero and the states stand still, so the
 * reverse direction starts at each sequence's own end. */
static tw_value *advance(const layer *node, const tw_cell *cell, int64_t step, tw_value *projected,
                         tw_value **states)
{
    tw_value *previous[TW_MAX_CELL_STATES] = {states[0], states[1]};
    node->kind->step(cell, projected, states);
    if (!node->lengths)
        return states[0];

    tw_value *running = is_running(node, step);
    for (size_t i = 0; i < TW_MAX_CELL_STATES && states[i]; i++)
        states[i] = tw_select(running, states[i], previous[i]);
    return tw_mask(running, states[0]);
}

/* Takes the states from first to last, and returns the outputs as [length, 1, batch, size]. */
static tw_value *unroll(const layer *node, size_t side, tw_value **states)
{
    tw_shape shape = TW_SHAPE(node->length, 1, node->batch, node->size);
    if (node->length == 0)
        return tw_full(node->lowering->graph, node->x->dtype, shape, 0);

    tw_cell cell = make_cell(node, side);
    tw_value **steps = project_inputs(node, side, &cell);
    if (!steps)
        return &node->lowering->graph->placeholder;
    bool reverses = node->direction == REVERSE || side == 1;
    for (int64_t i = 0; i < node->length && !tw_lowering_failed(node->lowering); i++) {
        int64_t step = reverses ? node->length - 1 - i : i;
        steps[step] = advance(node, &cell, step, steps[step], states);
    }
    return tw_reshape(tw_concat(steps, (size_t)node->length, 0), shape);
}

/* ---- The node ---- */

static tw_value *initial_state(const layer *node, size_t state, size_t side)
{
    tw_value *given = node->parts[TW_RECURRENT_FIRST_STATE + state][side];
    if (given)
        return given;
    return tw_full(node->lowering->graph, node->x->dtype, TW_SHAPE(node->batch, node->size), 0);
}

/* As in ONNX Runtime, a sequence of length 0 ends in zeros. */
static tw_value *final_state(const layer *node, tw_value *const *sides)
{
    tw_shape shape = TW_SHAPE((int64_t)node->direction_count, node->batch, node->size);
    tw_value *state = tw_reshape(tw_concat(sides, node->direction_count, 0), shape);
    return swap_layout(node, node->lengths ? tw_mask(is_running(node, 0), state) : state);
}

tw_value *tw_recurrent_lower(tw_lowering *lowering, const tw_cell_kind *kind)
{
    layer node = {.lowering = lowering, .kind = kind};
    if (!read_layer(&node))
        return NULL;

    tw_value *outputs[TW_MAX_DIRECTIONS] = {0};
    tw_value *states[TW_MAX_DIRECTIONS][TW_MAX_CELL_STATES] = {0};
    for (size_t side = 0; side < node.direction_count; side++) {
        for (size_t i = 0; i < kind->state_count; i++)
            states[side][i] = initial_state(&node, i, side);
        outputs[side] = unroll(&node, side, states[side]);
    }

    tw_dtype dtype = lowering->inputs[TW_RECURRENT_X]->dtype;
    for (size_t i = 0; i < kind->state_count; i++) {
        tw_value *sides[TW_MAX_DIRECTIONS] = {states[0][i], states[1][i]};
        tw_lowering_set_output(lowering, 1 + i, tw_cast(final_state(&node, sides), dtype));
    }
    tw_value *y = tw_cast(tw_concat(outputs, node.direction_count, 1), dtype);
    return node.batch_first ? tw_move_axis(y, 2, 0) : y;
}
