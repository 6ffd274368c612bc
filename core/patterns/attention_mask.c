#include "core/patterns/attention_mask.h"

#include <math.h>

#include "core/graph/view.h"

enum {
    BATCH_AXIS,
    HEAD_AXIS,
    ROW_AXIS,
    COLUMN_AXIS,
};

/* Beside any real score, one that is filled with this or less has a probability of exactly 0. */
static const double HIGHEST_FILL = -1e9;

/* ---- Recognising the steps ---- */

typedef enum step_kind {
    NO_STEP,
    SCALE, /* by 1 for a step that changes no score */
    ADD,
    SUBTRACT,
    FILL_UNLESS,
    FILL_WHERE,
} step_kind;

typedef struct step {
    step_kind kind;
    double number;     /* the factor or the fill */
    tw_value *operand; /* the term or the condition; NULL for a scale */
} step;

bool tw_keeps_matrices(const tw_node *node)
{
    if (!tw_applies(node, &tw_op_reshape))
        return false;
    tw_shape from = node->inputs[0]->shape;
    tw_shape to = node->outputs[0]->shape;
    return to.rank >= 2 && to.dims[to.rank - 1] == from.dims[from.rank - 1] &&
           to.dims[to.rank - 2] == from.dims[from.rank - 2];
}

static step read_fill(const tw_node *select, const tw_value *scores)
{
    bool is_kept_if_true = select->inputs[1] == scores;
    double fill;
    if (!tw_is_number(select->inputs[is_kept_if_true ? 2 : 1], &fill) || !(fill <= HIGHEST_FILL))
        return (step){.kind = NO_STEP};
    return (step){is_kept_if_true ? FILL_UNLESS : FILL_WHERE, fill, select->inputs[0]};
}

/* What a node that uses the scores does to them. It may be NULL. */
static step read_step(const tw_node *node, const tw_value *scores)
{
    double number;
    if (tw_keeps_matrices(node) || tw_changes_precision(node) ||
        (tw_offset_input(node, &number) && number == 0))
        return (step){SCALE, .number = 1};
    if (tw_scaled_input(node, &number) && number > 0 && isfinite(number))
        return (step){SCALE, .number = number};
    if (tw_computes(node, TW_EW_ADD))
        return (step){ADD, .operand = tw_other_input(node, scores)};
    if (tw_computes(node, TW_EW_SUBTRACT) && node->inputs[0] == scores)
        return (step){SUBTRACT, .operand = node->inputs[1]};
    return tw_computes(node, TW_EW_SELECT) ? read_fill(node, scores) : (step){.kind = NO_STEP};
}

static bool is_finite_fill(step found)
{
    return (found.kind == FILL_UNLESS || found.kind == FILL_WHERE) && isfinite(found.number);
}

bool tw_follow_scores(const tw_matcher *matcher, tw_value *product, tw_score_chain *out_chain)
{
    *out_chain = (tw_score_chain){1, {product}};
    bool has_term = false, has_finite_fill = false;
    for (tw_value *scores = product; out_chain->length < TW_COUNT_OF(out_chain->scores);) {
        const tw_node *user = tw_sole_user(matcher, scores);
        step found = read_step(user, scores);
        if (found.kind == NO_STEP)
            break;
        /* The mask will have the product's type, which might not hold a wider one. */
        if (found.kind != SCALE && scores->dtype != product->dtype)
            return false;
        has_term |= found.kind == ADD || found.kind == SUBTRACT;
        has_finite_fill |= is_finite_fill(found);
        scores = out_chain->scores[out_chain->length++] = user->outputs[0];
    }
    /* A term could sink the other scores to the fill. The filled ones would then count, and yet
     * must pass no gradient. */
    return !(has_term && has_finite_fill);
}

/* ---- Causal masks ---- */

/* Where the elements of a constant, or of views of one, lie. */
static bool locate_constant(const tw_value *value, const void **out_data, tw_region *out_region)
{
    const tw_value *views[TW_LONGEST_CHAIN];
    size_t count = 0;
    while (count < TW_COUNT_OF(views) && value->producer && value->producer->op->level == TW_VIEW) {
        views[count++] = value;
        value = value->producer->inputs[0];
    }
    if (value->kind != TW_VALUE_CONSTANT)
        return false;
    *out_data = value->data;
    *out_region = (tw_region){.layout = tw_value_dense_layout(value)};
    while (count-- > 0)
        if (!tw_view_region(views[count]->producer, views[count]->position, out_region, out_region))
            return false;
    return true;
}

/* How many zeros the row at index begins with, or -1 unless the rest are -infinity. */
static int64_t count_visible(const void *data, const tw_region *region, const int64_t *index)
{
    const tw_layout *layout = &region->layout;
    int64_t start = region->offset + tw_layout_offset(layout, index);
    int64_t visible = 0;
    for (int64_t column = 0; column < layout->dims[COLUMN_AXIS]; column++) {
        double element =
            tw_load_real(layout->dtype, data, start + column * layout->strides[COLUMN_AXIS]);
        if (element == 0 && visible == column)
            visible++;
        else if (element != -INFINITY)
            return -1;
    }
    return visible;
}

/* Whether the mask is a known triangle of -infinity that hides no row entirely. */
static bool is_causal(const tw_value *mask, tw_shape scores, int64_t *out_offset)
{
    const void *data;
    tw_region region;
    int64_t columns = scores.dims[COLUMN_AXIS];
    if (mask->shape.dims[ROW_AXIS] != scores.dims[ROW_AXIS] ||
        mask->shape.dims[COLUMN_AXIS] != columns || !locate_constant(mask, &data, &region))
        return false;

    tw_cursor row = tw_cursor_start(tw_shape_resize(mask->shape, COLUMN_AXIS, 1));
    int64_t first = count_visible(data, &region, row.index);
    for (; row.valid; tw_cursor_next(&row)) {
        int64_t expected = first + row.index[ROW_AXIS];
        if (count_visible(data, &region, row.index) != (expected < columns ? expected : columns))
            return false;
    }
    *out_offset = first - 1;
    return first > 0;
}

/* ---- Building the mask ---- */

/* An operand of a step with the four axes of scores, repeated as little as possible. */
static tw_value *as_heads(tw_value *operand, tw_shape scores)
{
    tw_shape full = operand->shape;
    tw_shape small = tw_unrepeated_shape(operand);
    tw_value *source = tw_before_broadcasts(operand);
    int rows = full.rank - 2;
    if (tw_shape_equal(full, scores))
        return tw_reshape(source, small);
    if (tw_shape_count_between(small, 0, rows) == 1)
        return tw_reshape(source, TW_SHAPE(1, 1, small.dims[rows], small.dims[rows + 1]));

    full.dims[rows] = scores.dims[ROW_AXIS] = small.dims[rows];
    full.dims[rows + 1] = scores.dims[COLUMN_AXIS] = small.dims[rows + 1];
    return tw_reshape(tw_broadcast(source, full), scores);
}

/* The steps so far, applied to scores of 0. */
typedef struct masking {
    tw_value *mask;     /* NULL stands for zeros */
    tw_value *unfilled; /* bool; NULL before the first fill */
    bool has_finite_fill;
} masking;

static void apply_step(masking *state, step found, tw_shape scores, tw_dtype dtype)
{
    if (!found.operand) {
        state->mask = state->mask ? tw_scale(state->mask, found.number) : NULL;
        return;
    }
    tw_value *operand = as_heads(found.operand, scores);
    if (found.kind == ADD || found.kind == SUBTRACT) {
        tw_value *term = found.kind == ADD ? operand : tw_negate(operand);
        state->mask = state->mask ? tw_add(state->mask, term) : term;
        return;
    }
    tw_graph *graph = operand->graph;
    tw_value *kept = found.kind == FILL_UNLESS ? operand : tw_not(operand);
    state->mask = tw_select(kept, state->mask ? state->mask : tw_real(graph, dtype, 0),
                            tw_real(graph, dtype, found.number));
    state->unfilled = state->unfilled ? tw_and(state->unfilled, kept) : kept;
    state->has_finite_fill |= is_finite_fill(found);
}

static tw_value *row_maximum(tw_value *x)
{
    return tw_reduce(TW_REDUCE_MAX, x, tw_axis(COLUMN_AXIS));
}

/* The composite gives zeros for a row of -infinity, but a plain softmax gives NaN. */
static tw_value *with_nan_in_hidden_rows(tw_value *mask)
{
    tw_value *is_hidden = tw_equal(row_maximum(mask), tw_like(mask, -INFINITY));
    return tw_select(is_hidden, tw_like(mask, NAN), mask);
}

void tw_build_mask(const tw_score_chain *chain, bool is_guarded, tw_attention_inputs *inputs,
                   tw_attention_attributes *attributes)
{
    tw_shape product = chain->scores[0]->shape;
    tw_shape scores = inputs->q->shape;
    scores.dims[COLUMN_AXIS] = product.dims[product.rank - 1];

    masking state = {0};
    for (size_t i = 1; i < chain->length; i++) {
        step found = read_step(chain->scores[i]->producer, chain->scores[i - 1]);
        apply_step(&state, found, scores, inputs->q->dtype);
        if (found.kind == SCALE)
            attributes->scale *= found.number;
    }
    if (!state.mask || tw_graph_failed(state.mask->graph))
        return;

    int64_t offset;
    if (is_causal(state.mask, scores, &offset)) {
        attributes->causal = offset + 1 < scores.dims[COLUMN_AXIS];
        attributes->causal_offset = attributes->causal ? offset : 0;
        return;
    }
    /* A row that is filled entirely does not depend on its query, or pass any gradient to it. */
    if (state.has_finite_fill)
        inputs->q = tw_mask(row_maximum(state.unfilled), inputs->q);
    inputs->mask = is_guarded ? state.mask : with_nan_in_hidden_rows(state.mask);
}
