/* Reading (gather) and writing (scatter) along an axis, at positions that a tensor gives. */
#include "ops/primitives/access.h"
#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

/* Checks the second input against the first. */
static bool expect_indices(const tw_node *node, int axis)
{
    const tw_value *x = node->inputs[0];
    if (!tw_expect_axis(x, axis) || !tw_expect_least_rank(node, 1, "the indices", x->shape.rank))
        return false;
    tw_shape shape = tw_shape_resize(x->shape, axis, node->inputs[1]->shape.dims[axis]);
    return tw_expect_tensor(node, 1, "the indices", TW_I64, shape);
}

/* ---- Gather ---- */

static void infer_gather(tw_node *node)
{
    const tw_axis_attributes *attributes = node->attributes;
    if (tw_expect_signature(node, 2, sizeof *attributes) && expect_indices(node, attributes->axis))
        tw_node_add_output(node, node->inputs[0]->dtype, node->inputs[1]->shape);
}

static void gather_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_axis_attributes *attributes = node->attributes;
    backward->input_gradients[0] =
        tw_scatter(TW_COMBINE_ADD, tw_zeros_like(node->inputs[0]), node->inputs[1],
                   backward->output_gradients[0], attributes->axis);
}

static void evaluate_gather(const tw_evaluation *evaluation)
{
    int axis = ((const tw_axis_attributes *)evaluation->node->attributes)->axis;
    tw_strided output = tw_evaluation_output(evaluation, 0);
    for (tw_cursor at = tw_cursor_over_lines(output.layout, axis); at.valid; tw_cursor_next(&at)) {
        tw_line x = tw_line_at(tw_evaluation_input(evaluation, 0), at.index, axis);
        tw_line indices = tw_line_at(tw_evaluation_input(evaluation, 1), at.index, axis);
        tw_line y = tw_line_at(output, at.index, axis);
        for (int64_t position = 0; position < y.count; position++) {
            int64_t index = tw_line_load(&indices, position).integer;
            bool is_inside = index >= 0 && index < x.count;
            tw_line_store(&y, position, is_inside ? tw_line_load(&x, index) : (tw_scalar){0});
        }
    }
}

const tw_op tw_op_gather = {
    .name = TW_OP_GATHER,
    .level = TW_PRIMITIVE,
    .infer = infer_gather,
    .gradient = gather_gradient,
    .evaluate = evaluate_gather,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = tw_describe_gather,
};

tw_value *tw_gather(tw_value *x, tw_value *indices, int axis)
{
    tw_value *inputs[] = {x, indices};
    tw_axis_attributes attributes = {.axis = axis};
    return tw_graph_apply_one(x->graph, &tw_op_gather, inputs, TW_COUNT_OF(inputs), &attributes,
                              sizeof attributes);
}

tw_value *tw_take(tw_value *x, tw_value *indices, int axis)
{
    int rank = x->shape.rank;
    if (!tw_expect_axis(x, axis) ||
        !tw_expect_supported_rank(x->graph, rank - 1 + indices->shape.rank))
        return tw_placeholder(x->graph);

    tw_shape shape = x->shape;
    shape.rank = axis;
    for (int i = 0; i < indices->shape.rank; i++)
        shape.dims[shape.rank++] = indices->shape.dims[i];
    for (int i = axis + 1; i < rank; i++)
        shape.dims[shape.rank++] = x->shape.dims[i];

    int64_t outer = tw_shape_count_between(x->shape, 0, axis);
    int64_t inner = tw_shape_count_between(x->shape, axis + 1, rank);
    int64_t count = tw_shape_count(indices->shape);
    tw_value *table = tw_reshape(x, TW_SHAPE(outer, x->shape.dims[axis], inner));
    tw_value *rows =
        tw_broadcast(tw_reshape(indices, TW_SHAPE(1, count, 1)), TW_SHAPE(outer, count, inner));
    return tw_reshape(tw_gather(table, rows, 1), shape);
}

/* ---- Scatter ---- */

static void infer_scatter(tw_node *node)
{
    const tw_scatter_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 3, sizeof *attributes) ||
        !expect_indices(node, attributes->axis))
        return;
    const tw_value *x = node->inputs[0];
    if ((unsigned)attributes->combiner > TW_COMBINE_MIN)
        tw_reject(node, "combiner %d is unknown", (int)attributes->combiner);
    else if (x->dtype == TW_BOOL && attributes->combiner != TW_COMBINE_REPLACE)
        tw_reject(node, "bools can be replaced, but not combined");
    else if (tw_expect_tensor(node, 2, "the updates", x->dtype, node->inputs[1]->shape))
        tw_node_add_output(node, x->dtype, x->shape);
}

typedef struct scatter_terms {
    tw_value *x, *indices, *updates, *y, *dy;
    int axis;
} scatter_terms;

/* For each update, the element of a tensor shaped like x that it goes to. */
static tw_value *at_targets(const scatter_terms *terms, tw_value *like_x)
{
    return tw_gather(like_x, terms->indices, terms->axis);
}

static tw_value *into_targets(const scatter_terms *terms, tw_combiner combiner, tw_value *like_x,
                              tw_value *like_updates)
{
    return tw_scatter(combiner, like_x, terms->indices, like_updates, terms->axis);
}

/* For each update, what combining i64 numbers into zeros leaves at its target. */
static tw_value *tally(const scatter_terms *terms, tw_combiner combiner, tw_value *numbers)
{
    tw_value *zeros = tw_full(terms->x->graph, TW_I64, terms->x->shape, 0);
    return at_targets(terms, into_targets(terms, combiner, zeros, numbers));
}

/* Of the updates with one target, only the last counts. */
static tw_value *replacement_gradient(const scatter_terms *terms)
{
    tw_value *gradient = at_targets(terms, terms->dy);
    if (terms->indices->shape.dims[terms->axis] <= 1)
        return gradient;
    tw_value *positions = tw_positions(terms->x->graph, terms->indices->shape, terms->axis);
    return tw_mask(tw_equal(positions, tally(terms, TW_COMBINE_REPLACE, positions)), gradient);
}

/* Zeros are left out of the product, so that each factor can be divided out of it. A factor's
 * gradient is 0 if another with the same target is a zero. */
static tw_value *factor_gradient(const scatter_terms *terms)
{
    tw_value *is_zero = tw_equal(terms->updates, tw_like(terms->updates, 0));
    tw_value *nonzero = tw_select(is_zero, tw_like(terms->updates, 1), terms->updates);
    tw_value *products =
        into_targets(terms, TW_COMBINE_MULTIPLY, tw_multiply(terms->dy, terms->x), nonzero);
    tw_value *own_zeros = tw_cast(is_zero, TW_I64);
    tw_value *no_other_zero = tw_equal(own_zeros, tally(terms, TW_COMBINE_ADD, own_zeros));
    return tw_mask(no_other_zero, tw_divide(at_targets(terms, products), nonzero));
}

/* x and the updates that equal an element of the result share its gradient. */
static void extreme_gradients(const scatter_terms *terms, const tw_backward *backward)
{
    tw_dtype dtype = terms->x->dtype;
    tw_dtype wide = tw_dtype_accumulator(dtype);
    tw_value *x_wins = tw_cast(tw_equal(terms->x, terms->y), wide);
    tw_value *update_wins = tw_cast(tw_equal(terms->updates, at_targets(terms, terms->y)), wide);
    tw_value *winners = into_targets(terms, TW_COMBINE_ADD, x_wins, update_wins);
    tw_value *share = tw_divide(tw_widen(terms->dy), winners);
    if (backward->wanted[0])
        backward->input_gradients[0] = tw_cast(tw_multiply(x_wins, share), dtype);
    if (backward->wanted[2])
        backward->input_gradients[2] =
            tw_cast(tw_multiply(update_wins, at_targets(terms, share)), dtype);
}

static tw_value *base_gradient(const scatter_terms *terms, tw_combiner combiner)
{
    if (combiner == TW_COMBINE_REPLACE)
        return into_targets(terms, combiner, terms->dy, tw_zeros_like(terms->updates));
    if (combiner == TW_COMBINE_MULTIPLY)
        return into_targets(terms, combiner, terms->dy, terms->updates);
    return terms->dy;
}

static tw_value *updates_gradient(const scatter_terms *terms, tw_combiner combiner)
{
    if (combiner == TW_COMBINE_REPLACE)
        return replacement_gradient(terms);
    if (combiner == TW_COMBINE_MULTIPLY)
        return factor_gradient(terms);
    return at_targets(terms, terms->dy);
}

static void scatter_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_scatter_attributes *attributes = node->attributes;
    scatter_terms terms = {
        .x = node->inputs[0],
        .indices = node->inputs[1],
        .updates = node->inputs[2],
        .y = node->outputs[0],
        .dy = backward->output_gradients[0],
        .axis = attributes->axis,
    };
    if (attributes->combiner == TW_COMBINE_MAX || attributes->combiner == TW_COMBINE_MIN) {
        extreme_gradients(&terms, backward);
        return;
    }
    if (backward->wanted[0])
        backward->input_gradients[0] = base_gradient(&terms, attributes->combiner);
    if (backward->wanted[2])
        backward->input_gradients[2] = updates_gradient(&terms, attributes->combiner);
}

static tw_scalar combine(tw_combiner combiner, tw_dtype dtype, tw_scalar old, tw_scalar update)
{
    static const tw_opcode opcodes[] = {
        [TW_COMBINE_ADD] = TW_EW_ADD,
        [TW_COMBINE_MULTIPLY] = TW_EW_MULTIPLY,
        [TW_COMBINE_MAX] = TW_EW_MAXIMUM,
        [TW_COMBINE_MIN] = TW_EW_MINIMUM,
    };
    if (combiner == TW_COMBINE_REPLACE)
        return update;
    return tw_opcode_compute(opcodes[combiner], dtype, old, update);
}

/* Scratch holds one line of the result, at full precision. */
static size_t scatter_scratch_bytes(const tw_node_view *node)
{
    const tw_scatter_attributes *attributes = node->attributes;
    return (size_t)node->outputs[0].dims[attributes->axis] * sizeof(tw_scalar);
}

static void scatter_line(const tw_evaluation *evaluation, const int64_t *start)
{
    const tw_scatter_attributes *attributes = evaluation->node->attributes;
    tw_line x = tw_line_at(tw_evaluation_input(evaluation, 0), start, attributes->axis);
    tw_line indices = tw_line_at(tw_evaluation_input(evaluation, 1), start, attributes->axis);
    tw_line updates = tw_line_at(tw_evaluation_input(evaluation, 2), start, attributes->axis);
    tw_line y = tw_line_at(tw_evaluation_output(evaluation, 0), start, attributes->axis);
    tw_scalar *results = evaluation->scratch;

    for (int64_t position = 0; position < x.count; position++)
        results[position] = tw_line_load(&x, position);
    for (int64_t position = 0; position < indices.count; position++) {
        int64_t index = tw_line_load(&indices, position).integer;
        if (index >= 0 && index < x.count)
            results[index] = combine(attributes->combiner, x.dtype, results[index],
                                     tw_line_load(&updates, position));
    }
    for (int64_t position = 0; position < y.count; position++)
        tw_line_store(&y, position, results[position]);
}

static void evaluate_scatter(const tw_evaluation *evaluation)
{
    const tw_scatter_attributes *attributes = evaluation->node->attributes;
    const tw_layout *y = &evaluation->node->outputs[0];
    for (tw_cursor at = tw_cursor_over_lines(y, attributes->axis); at.valid; tw_cursor_next(&at))
        scatter_line(evaluation, at.index);
}

const tw_op tw_op_scatter = {
    .name = TW_OP_SCATTER,
    .level = TW_PRIMITIVE,
    .infer = infer_scatter,
    .gradient = scatter_gradient,
    .may_overwrite = tw_overwrites_first_input,
    .evaluate = evaluate_scatter,
    .scratch_bytes = scatter_scratch_bytes,
    .describe = tw_describe_scatter,
};

tw_value *tw_scatter(tw_combiner combiner, tw_value *x, tw_value *indices, tw_value *updates,
                     int axis)
{
    tw_value *inputs[] = {x, indices, updates};
    tw_scatter_attributes attributes = {.combiner = combiner, .axis = axis};
    return tw_graph_apply_one(x->graph, &tw_op_scatter, inputs, TW_COUNT_OF(inputs), &attributes,
                              sizeof attributes);
}
