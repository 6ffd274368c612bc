/* At a small batch a layer's gradient is the product of two thin factors, a [M, K] and b [K, N],
 * and moving its M * N elements costs more than computing them. Plain SGD needs only two things of
 * it, and both can be had from the factors:
 *
 *   the update    w += (-rate * a) b, which is one accumulating matmul
 *   the norm      |a b|^2 = sum of (a^T a) * (b b^T), element by element, over K by K
 *
 * The second cancels where the examples' gradients do, so the norm's error is relative to theirs.
 */
#include "core/passes/chains.h"
#include "core/passes/passes.h"
#include "ops/rules.h"

/* The inputs of an SGD node that has one parameter and no state. */
enum {
    GRADIENT = TW_OPTIMIZER_SCALAR_COUNT,
    WEIGHTS,
    PLAIN_INPUT_COUNT,
};

/* A smaller gradient stays in the cache, and is not worth the added launches. */
static const double LEAST_ELEMENTS = 32768;
/* The multiply-adds that the norm may spend for each element of the gradient that is spared. */
static const double AFFORDABLE_WORK = 4;

typedef struct factoring {
    size_t norm_reads;
    bool is_factored;
    tw_value *norm; /* in the target, once it is built */
} factoring;

typedef struct factorer {
    tw_rewriter rewriter;
    const tw_readers *readers;
    factoring *values; /* by value id */
} factorer;

static bool is_plain_sgd(const tw_node *node)
{
    const tw_sgd_attributes *attributes = node->attributes;
    return node->op == &tw_op_sgd && node->input_count == PLAIN_INPUT_COUNT &&
           attributes->weight_decay == 0;
}

static bool has_thin_factors(const tw_value *gradient)
{
    const tw_node *matmul = tw_producer_if(gradient, &tw_op_matmul);
    if (!matmul || gradient->shape.rank != 2)
        return false;
    double rows = (double)gradient->shape.dims[0], columns = (double)gradient->shape.dims[1];
    double depth = (double)matmul->inputs[0]->shape.dims[1];
    return rows * columns >= LEAST_ELEMENTS &&
           depth * depth * (rows + columns) <= AFFORDABLE_WORK * rows * columns;
}

/* Norms come before updates, so their reads are all counted by then. */
static void choose_gradients(factorer *state)
{
    const tw_graph *graph = state->rewriter.source;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        for (size_t i = 0; node->op == &tw_op_gradient_norm && i < node->input_count; i++)
            state->values[node->inputs[i]->id].norm_reads++;
        if (!is_plain_sgd(node))
            continue;
        const tw_value *gradient = node->inputs[GRADIENT];
        factoring *known = &state->values[gradient->id];
        known->is_factored = has_thin_factors(gradient) &&
                             state->readers[gradient->id].count == known->norm_reads + 1;
    }
}

static tw_value *factor_of(factorer *state, const tw_value *gradient, size_t which)
{
    return tw_rewriter_image(&state->rewriter, gradient->producer->inputs[which]);
}

static tw_value *norm_of(factorer *state, const tw_value *gradient)
{
    tw_value **norm = &state->values[gradient->id].norm;
    if (!*norm) {
        tw_value *a = factor_of(state, gradient, 0), *b = factor_of(state, gradient, 1);
        tw_value *left = tw_matmul(tw_swap_axes(a, 0, 1), a);
        tw_value *right = tw_matmul(b, tw_swap_axes(b, 0, 1));
        tw_value *square = tw_reduce_all(TW_REDUCE_SUM, tw_multiply(left, right));
        *norm = tw_sqrt(tw_unary(TW_EW_ABS, square));
    }
    return *norm;
}

static void rebuild_norm(factorer *state, const tw_node *node)
{
    tw_rewriter *rewriter = &state->rewriter;
    tw_value **parts = tw_rewriter_allocate(rewriter, node->input_count, sizeof(tw_value *));
    if (!parts)
        return;
    for (size_t i = 0; i < node->input_count; i++) {
        const tw_value *input = node->inputs[i];
        parts[i] = state->values[input->id].is_factored ? norm_of(state, input)
                                                        : tw_rewriter_image(rewriter, input);
    }
    tw_rewriter_replace(rewriter, node->outputs[0],
                        tw_gradient_norm(rewriter->target, parts, node->input_count));
}

/* A closed gate zeroes both factors, since either may hold a NaN. */
static void rebuild_update(factorer *state, const tw_node *node)
{
    tw_rewriter *rewriter = &state->rewriter;
    tw_value *gate = tw_rewriter_image(rewriter, node->inputs[TW_OPTIMIZER_GATE]);
    tw_value *rate = tw_rewriter_image(rewriter, node->inputs[TW_OPTIMIZER_LEARNING_RATE]);
    tw_value *scale = tw_rewriter_image(rewriter, node->inputs[TW_OPTIMIZER_GRADIENT_SCALE]);
    tw_value *weights = tw_rewriter_image(rewriter, node->inputs[WEIGHTS]);

    /* Transposed, a lies as it was computed: with a row for each example. */
    tw_value *examples = tw_swap_axes(factor_of(state, node->inputs[GRADIENT], 0), 0, 1);
    tw_value *steps = tw_mask(gate, tw_multiply(examples, tw_negate(tw_multiply(rate, scale))));
    tw_value *b = tw_mask(gate, factor_of(state, node->inputs[GRADIENT], 1));
    tw_fused_matmul_attributes attributes = {.dtype = weights->dtype};
    tw_rewriter_replace(rewriter, node->outputs[0],
                        tw_fused_matmul(tw_swap_axes(steps, 0, 1), b, weights, attributes));
}

tw_status tw_factor_updates(const tw_graph *graph, tw_graph **out_graph)
{
    *out_graph = NULL;
    if (!tw_graph_has_op(graph, &tw_op_sgd))
        return NULL;
    factorer state = {0};
    TW_TRY(tw_rewriter_start(&state.rewriter, graph));
    state.readers = tw_find_readers(&state.rewriter);
    state.values = tw_rewriter_allocate(&state.rewriter, graph->values.count, sizeof(factoring));
    if (!state.readers || !state.values)
        return tw_rewriter_finish(&state.rewriter, out_graph);

    choose_gradients(&state);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        state.rewriter.target->site = node->site;
        if (node->op == &tw_op_gradient_norm)
            rebuild_norm(&state, node);
        else if (is_plain_sgd(node) && state.values[node->inputs[GRADIENT]->id].is_factored)
            rebuild_update(&state, node);
        else if (!state.values[node->outputs[0]->id].is_factored)
            tw_rewriter_copy(&state.rewriter, node, node->site);
    }
    return tw_rewriter_finish(&state.rewriter, out_graph);
}
