/* Scaled dot-product attention and its gradient.
 *
 * The gradient's decomposition builds the probabilities with the same nodes as the forward one,
 * and reads neither y nor log_sum. Where one device decomposes both, those nodes merge. */
#include "ops/composites/attention.h"

#include <inttypes.h>
#include <math.h>

#include "ops/rules.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    RANDOM_KEY,
    MASK,
};

/* The gradient's inputs begin with these. */
enum {
    OUTPUT,
    LOG_SUM,
    OUTPUT_GRADIENT,
    FIRST_OPERAND,
};

enum {
    BATCH_AXIS,
    HEAD_AXIS,
    ROW_AXIS,
    COLUMN_AXIS,
    RANK,
};

#define LOG_SUM_TERMS 2

/* ---- Shapes ---- */

static bool has_mask(const tw_node *node, size_t first)
{
    return node->input_count > first + MASK;
}

/* A row of this width for each query. */
static tw_shape per_query(const tw_value *q, int64_t width)
{
    return tw_shape_resize(q->shape, COLUMN_AXIS, width);
}

static tw_shape scores_shape(const tw_value *q, const tw_value *k)
{
    return per_query(q, k->shape.dims[ROW_AXIS]);
}

static tw_shape output_shape(tw_value *const *operands)
{
    return per_query(operands[QUERIES], operands[VALUES]->shape.dims[COLUMN_AXIS]);
}

static bool expect_heads(const tw_node *node, size_t input, const char *role)
{
    tw_shape shape = node->inputs[input]->shape;
    if (shape.rank == RANK)
        return tw_expect_float(node, input, role);
    return tw_reject(node, "found shape %s for %s; expected [batch, heads, length, size]",
                     tw_shape_format(shape).text, role);
}

/* A wide mask keeps the digits of a position bias, which may be far larger than the scores. */
static bool expect_mask(const tw_node *node, size_t input, const tw_value *q, const tw_value *k)
{
    tw_dtype wide = tw_dtype_accumulator(q->dtype);
    tw_dtype dtype = node->inputs[input]->dtype == wide ? wide : q->dtype;
    return tw_expect_tensor(node, input, "the mask", dtype, scores_shape(q, k));
}

/* The attention's own inputs start at first. */
static bool expect_tensors(const tw_node *node, size_t first)
{
    if (!expect_heads(node, first + QUERIES, "the queries") ||
        !expect_heads(node, first + KEYS, "the keys") ||
        !expect_heads(node, first + VALUES, "the values"))
        return false;
    const tw_value *q = node->inputs[first + QUERIES];
    const tw_value *k = node->inputs[first + KEYS];
    const tw_value *v = node->inputs[first + VALUES];
    int64_t heads = q->shape.dims[HEAD_AXIS];
    int64_t groups = k->shape.dims[HEAD_AXIS];
    if (groups == 0 || heads % groups != 0)
        return tw_reject(node, "the keys have %" PRId64 " heads; expected a divisor of %" PRId64,
                         groups, heads);

    tw_shape key_shape = TW_SHAPE(q->shape.dims[BATCH_AXIS], groups, k->shape.dims[ROW_AXIS],
                                  q->shape.dims[COLUMN_AXIS]);
    tw_shape value_shape = tw_shape_resize(key_shape, COLUMN_AXIS, v->shape.dims[COLUMN_AXIS]);
    return tw_expect_tensor(node, first + KEYS, "the keys", q->dtype, key_shape) &&
           tw_expect_tensor(node, first + VALUES, "the values", q->dtype, value_shape) &&
           tw_expect_tensor(node, first + RANDOM_KEY, "the random key", TW_I64, TW_SCALAR_SHAPE) &&
           tw_expect_valid_shape(node->graph, scores_shape(q, k)) &&
           (!has_mask(node, first) || expect_mask(node, first + MASK, q, k));
}

static bool expect_operands(const tw_node *node, size_t first)
{
    const tw_attention_attributes *attributes = node->attributes;
    return tw_expect_signature(node, first + MASK + has_mask(node, first), sizeof *attributes) &&
           expect_tensors(node, first) && tw_expect_dropout_ratio(node, attributes->dropout.ratio);
}

/* ---- The steps ---- */

static tw_value *transposed(tw_value *x)
{
    return tw_swap_axes(x, ROW_AXIS, COLUMN_AXIS);
}

/* Stacks the rows of the heads that share a head of shared, which then need not be repeated. */
static tw_value *grouped(tw_value *rows, const tw_value *shared)
{
    if (tw_graph_failed(rows->graph))
        return tw_placeholder(rows->graph);
    tw_shape shape = rows->shape;
    shape.dims[ROW_AXIS] *= shape.dims[HEAD_AXIS] / shared->shape.dims[HEAD_AXIS];
    shape.dims[HEAD_AXIS] = shared->shape.dims[HEAD_AXIS];
    return tw_reshape(rows, shape);
}

tw_value *tw_attention_product(tw_value *rows, tw_value *shared)
{
    return tw_reshape(tw_matmul(grouped(rows, shared), shared),
                      tw_shape_resize(rows->shape, COLUMN_AXIS, shared->shape.dims[COLUMN_AXIS]));
}

/* The gradient of that product's second factor. */
static tw_value *shared_gradient(tw_value *rows, const tw_value *shared, tw_value *gradient)
{
    return tw_matmul(transposed(grouped(rows, shared)), grouped(gradient, shared));
}

tw_value *tw_attention_scores(tw_value *q, tw_value *k, double scale)
{
    return tw_attention_product(tw_scale(q, scale), transposed(k));
}

tw_value *tw_attention_hide_future(tw_value *scores, int64_t offset)
{
    tw_graph *graph = scores->graph;
    tw_value *queries = tw_unsqueeze(tw_iota(graph, scores->shape.dims[ROW_AXIS]), 1);
    tw_value *distances = tw_subtract(tw_iota(graph, scores->shape.dims[COLUMN_AXIS]), queries);
    tw_value *visible = tw_less_equal(distances, tw_integer(graph, TW_I64, offset));
    return tw_select(visible, scores, tw_like(scores, -INFINITY));
}

tw_value *tw_attention_is_visible(tw_value *scores)
{
    return tw_not(tw_equal(scores, tw_like(scores, -INFINITY)));
}

static tw_value *largest_scores(tw_value *scores)
{
    return tw_reduce(TW_REDUCE_MAX, scores, tw_axis(COLUMN_AXIS));
}

tw_value *tw_attention_live_rows(tw_value *scores)
{
    return tw_attention_is_visible(largest_scores(scores));
}

/* What both decompositions start from, in the accumulation type. */
typedef struct attention_terms {
    tw_value *q, *k, *v;
    tw_value *scores, *probabilities;
} attention_terms;

static attention_terms attend(const tw_attention_attributes *attributes, tw_value *const *operands,
                              bool is_masked)
{
    attention_terms terms = {
        .q = tw_widen(operands[QUERIES]),
        .k = tw_widen(operands[KEYS]),
        .v = tw_widen(operands[VALUES]),
    };
    terms.scores = tw_attention_scores(terms.q, terms.k, attributes->scale);
    if (is_masked)
        terms.scores = tw_add(terms.scores, tw_widen(operands[MASK]));
    if (attributes->causal)
        terms.scores = tw_attention_hide_future(terms.scores, attributes->causal_offset);

    terms.probabilities = tw_softmax(terms.scores, COLUMN_AXIS);
    if (is_masked || (attributes->causal && attributes->causal_offset < 0))
        terms.probabilities = tw_mask(tw_attention_live_rows(terms.scores), terms.probabilities);
    return terms;
}

static tw_value *dropped(const tw_node *node, tw_value *const *operands, tw_value *x)
{
    const tw_attention_attributes *attributes = node->attributes;
    return tw_dropout(x, operands[RANDOM_KEY], attributes->dropout.stream,
                      attributes->dropout.ratio);
}

/* ---- Attention ---- */

static void infer_attention(tw_node *node)
{
    if (!expect_operands(node, 0))
        return;
    const tw_value *q = node->inputs[QUERIES];
    tw_node_add_output(node, q->dtype, output_shape(node->inputs));
    tw_node_add_output(node, tw_dtype_accumulator(q->dtype), per_query(q, LOG_SUM_TERMS));
}

static void attention_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[FIRST_OPERAND + MASK + 1] = {
        [OUTPUT] = node->outputs[OUTPUT],
        [LOG_SUM] = node->outputs[LOG_SUM],
        [OUTPUT_GRADIENT] = tw_first_output_gradient(backward),
    };
    for (size_t i = 0; i < node->input_count; i++)
        inputs[FIRST_OPERAND + i] = node->inputs[i];
    tw_attention_attributes attributes = *(const tw_attention_attributes *)node->attributes;
    attributes.mask_gradient = has_mask(node, 0) && backward->wanted[MASK];

    tw_value *const *gradients =
        tw_graph_apply(node->graph, &tw_op_attention_gradient, inputs,
                       FIRST_OPERAND + node->input_count, &attributes, sizeof attributes);
    if (!gradients)
        return;
    for (size_t i = QUERIES; i <= VALUES; i++)
        backward->input_gradients[i] = gradients[i];
    if (attributes.mask_gradient)
        backward->input_gradients[MASK] = gradients[VALUES + 1];
}

static tw_value *log_sum_terms(tw_value *scores)
{
    tw_value *largest = largest_scores(scores);
    tw_value *total = tw_sum(tw_exp(tw_subtract(scores, largest)), tw_axis(COLUMN_AXIS));
    tw_value *terms[LOG_SUM_TERMS] = {largest, tw_logarithm(total)};
    return tw_mask(tw_attention_is_visible(largest), tw_concat(terms, LOG_SUM_TERMS, COLUMN_AXIS));
}

static void decompose_attention(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    attention_terms terms = attend(node->attributes, inputs, has_mask(node, 0));
    tw_value *y = tw_attention_product(dropped(node, inputs, terms.probabilities), terms.v);
    outputs[OUTPUT] = tw_cast(y, inputs[QUERIES]->dtype);
    outputs[LOG_SUM] = log_sum_terms(terms.scores);
}

const tw_op tw_op_attention = {
    .name = TW_OP_ATTENTION,
    .level = TW_COMPOSITE,
    .infer = infer_attention,
    .gradient = attention_gradient,
    .decompose = decompose_attention,
    .precision = {.use = TW_USES_LOW_TYPE, .f32_inputs = TW_INPUT_BIT(MASK)},
    .describe = tw_describe_attention,
};

/* ---- Its gradient ---- */

static void infer_attention_gradient(tw_node *node)
{
    if (!expect_operands(node, FIRST_OPERAND))
        return;
    const tw_attention_attributes *attributes = node->attributes;
    tw_value *const *operands = node->inputs + FIRST_OPERAND;
    const tw_value *q = operands[QUERIES];
    tw_shape shape = output_shape(operands);
    if (!tw_expect_tensor(node, OUTPUT, "the output", q->dtype, shape) ||
        !tw_expect_tensor(node, OUTPUT_GRADIENT, "the output's gradient", q->dtype, shape) ||
        !tw_expect_tensor(node, LOG_SUM, "log_sum", tw_dtype_accumulator(q->dtype),
                          per_query(q, LOG_SUM_TERMS)))
        return;
    for (size_t i = QUERIES; i <= VALUES; i++)
        tw_node_add_output(node, q->dtype, operands[i]->shape);
    if (!attributes->mask_gradient)
        return;
    tw_dtype dtype = has_mask(node, FIRST_OPERAND) ? operands[MASK]->dtype : q->dtype;
    tw_node_add_output(node, dtype, scores_shape(q, operands[KEYS]));
}

static tw_value *softmax_gradient(tw_value *y, tw_value *dy)
{
    tw_value *inputs[] = {y, dy};
    tw_softmax_attributes attributes = {.logarithm = false};
    return tw_graph_apply_one(y->graph, &tw_op_softmax_gradient, inputs, TW_COUNT_OF(inputs),
                              &attributes, sizeof attributes);
}

static void decompose_attention_gradient(const tw_node *node, tw_value *const *inputs,
                                         tw_value **outputs)
{
    const tw_attention_attributes *attributes = node->attributes;
    tw_value *const *operands = inputs + FIRST_OPERAND;
    attention_terms terms = attend(attributes, operands, has_mask(node, FIRST_OPERAND));

    tw_value *dy = tw_widen(inputs[OUTPUT_GRADIENT]);
    tw_value *dv = shared_gradient(dropped(node, operands, terms.probabilities), terms.v, dy);
    tw_value *dweights = tw_attention_product(dy, transposed(terms.v));
    tw_value *dscores = softmax_gradient(terms.probabilities, dropped(node, operands, dweights));
    tw_value *dq = tw_scale(tw_attention_product(dscores, terms.k), attributes->scale);
    tw_value *dk = shared_gradient(dscores, terms.k, tw_scale(terms.q, attributes->scale));

    tw_value *gradients[] = {dq, dk, dv, dscores};
    for (size_t i = 0; i < node->output_count && i < TW_COUNT_OF(gradients); i++)
        outputs[i] = tw_cast(gradients[i], node->outputs[i]->dtype);
}

const tw_op tw_op_attention_gradient = {
    .name = TW_OP_ATTENTION_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_attention_gradient,
    .backward_only = true,
    .decompose = decompose_attention_gradient,
    .precision = {.use = TW_USES_LOW_TYPE,
                  .f32_inputs = TW_INPUT_BIT(LOG_SUM) | TW_INPUT_BIT(FIRST_OPERAND + MASK)},
    .describe = tw_describe_attention,
};

tw_value *tw_attention(const tw_attention_inputs *inputs, tw_attention_attributes attributes)
{
    tw_graph *graph = inputs->q->graph;
    tw_value *operands[MASK + 1] = {inputs->q, inputs->k, inputs->v, inputs->key, inputs->mask};
    if (attributes.dropout.ratio == 0)
        operands[RANDOM_KEY] = tw_integer(graph, TW_I64, 0);
    if (inputs->mask && inputs->q->shape.rank == RANK && inputs->k->shape.rank == RANK)
        operands[MASK] = tw_broadcast(inputs->mask, scores_shape(inputs->q, inputs->k));
    return tw_graph_apply_one(graph, &tw_op_attention, operands, inputs->mask ? MASK + 1 : MASK,
                              &attributes, sizeof attributes);
}
