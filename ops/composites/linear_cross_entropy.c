/* A linear layer and the cross-entropy of its logits as one op, and its gradient.
 *
 * Both decompositions build the logits with the same nodes, which merge where one device has both.
 */
#include "ops/rules.h"

enum {
    FEATURES,
    WEIGHTS,
    LABELS,
    BIAS,
};

/* The gradient's inputs begin with these. */
enum {
    LOG_SUM,
    LOSS_GRADIENTS,
    FIRST_OPERAND,
};

static bool has_bias(const tw_node *node, size_t first)
{
    return node->input_count > first + BIAS;
}

static int64_t class_count(tw_value *const *operands)
{
    return operands[WEIGHTS]->shape.dims[1];
}

static bool expect_matrix(const tw_node *node, size_t input, const char *role)
{
    tw_shape shape = node->inputs[input]->shape;
    if (shape.rank == 2)
        return tw_expect_float(node, input, role);
    return tw_reject(node, "found shape %s for %s; expected a matrix", tw_shape_format(shape).text,
                     role);
}

/* The forward op's own inputs start at first. */
static bool expect_operands(const tw_node *node, size_t first, size_t attributes_size)
{
    if (!tw_expect_signature(node, first + BIAS + has_bias(node, first), attributes_size) ||
        !expect_matrix(node, first + FEATURES, "the features") ||
        !expect_matrix(node, first + WEIGHTS, "the weights"))
        return false;
    const tw_value *x = node->inputs[first + FEATURES];
    int64_t classes = class_count(node->inputs + first);
    return tw_expect_tensor(node, first + WEIGHTS, "the weights", x->dtype,
                            TW_SHAPE(x->shape.dims[1], classes)) &&
           tw_expect_tensor(node, first + LABELS, "the labels", TW_I64,
                            TW_SHAPE(x->shape.dims[0])) &&
           (!has_bias(node, first) ||
            tw_expect_tensor(node, first + BIAS, "the bias", x->dtype, TW_SHAPE(classes)));
}

static tw_value *logits_of(tw_value *const *operands, bool is_biased)
{
    tw_value *product = tw_matmul(tw_widen(operands[FEATURES]), tw_widen(operands[WEIGHTS]));
    return is_biased ? tw_add(product, tw_widen(operands[BIAS])) : product;
}

static tw_value *transposed(tw_value *matrix)
{
    return tw_swap_axes(matrix, 0, 1);
}

/* ---- The losses ---- */

static void infer_losses(tw_node *node)
{
    if (!expect_operands(node, 0, 0))
        return;
    tw_dtype dtype = tw_dtype_accumulator(node->inputs[FEATURES]->dtype);
    tw_node_add_output(node, dtype, node->inputs[LABELS]->shape);
    tw_node_add_output(node, dtype, node->inputs[LABELS]->shape);
}

static void losses_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[FIRST_OPERAND + BIAS + 1] = {
        [LOG_SUM] = node->outputs[1],
        [LOSS_GRADIENTS] = tw_first_output_gradient(backward),
    };
    for (size_t i = 0; i < node->input_count; i++)
        inputs[FIRST_OPERAND + i] = node->inputs[i];
    tw_linear_gradient_attributes attributes = {
        .x_gradient = backward->wanted[FEATURES],
        .weights_gradient = backward->wanted[WEIGHTS],
        .bias_gradient = has_bias(node, 0) && backward->wanted[BIAS],
        .transposed = backward->wanted[WEIGHTS] && tw_is_column_major(node->inputs[WEIGHTS]),
    };

    tw_value *const *next =
        tw_graph_apply(node->graph, &tw_op_linear_cross_entropy_gradient, inputs,
                       FIRST_OPERAND + node->input_count, &attributes, sizeof attributes);
    if (!next)
        return;
    tw_value **gradients = backward->input_gradients;
    for (size_t i = 0; i < node->input_count; i++)
        if (backward->wanted[i])
            gradients[i] = *next++;
    if (attributes.transposed)
        gradients[WEIGHTS] = transposed(gradients[WEIGHTS]);
}

static void decompose_losses(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *operands[] = {logits_of(inputs, has_bias(node, 0)), inputs[LABELS]};
    tw_value *const *results = tw_graph_apply(inputs[LABELS]->graph, &tw_op_cross_entropy, operands,
                                              TW_COUNT_OF(operands), NULL, 0);
    for (size_t i = 0; results && i < node->output_count; i++)
        outputs[i] = results[i];
}

const tw_op tw_op_linear_cross_entropy = {
    .name = TW_OP_LINEAR_CROSS_ENTROPY,
    .level = TW_COMPOSITE,
    .infer = infer_losses,
    .gradient = losses_gradient,
    .decompose = decompose_losses,
    .precision = {.use = TW_USES_LOW_TYPE},
};

/* ---- Their gradient ---- */

static void infer_gradient(tw_node *node)
{
    const tw_linear_gradient_attributes *attributes = node->attributes;
    if (!expect_operands(node, FIRST_OPERAND, sizeof *attributes))
        return;
    tw_value *const *operands = node->inputs + FIRST_OPERAND;
    const tw_value *x = operands[FEATURES];
    tw_dtype statistics = tw_dtype_accumulator(x->dtype);
    tw_shape rows = operands[LABELS]->shape;
    if (!tw_expect_tensor(node, LOG_SUM, "log_sum", statistics, rows) ||
        !tw_expect_tensor(node, LOSS_GRADIENTS, "the losses' gradient", statistics, rows))
        return;

    int64_t classes = class_count(operands);
    if (attributes->x_gradient)
        tw_node_add_output(node, x->dtype, x->shape);
    if (attributes->weights_gradient)
        tw_node_add_output(node, x->dtype,
                           attributes->transposed ? TW_SHAPE(classes, x->shape.dims[1])
                                                  : operands[WEIGHTS]->shape);
    if (attributes->bias_gradient)
        tw_node_add_output(node, x->dtype, TW_SHAPE(classes));
}

static tw_value *weights_gradient(tw_value *const *operands, tw_value *dlogits, bool transposes)
{
    /* An ignored row has zeros in dlogits, but may have NaN in x. */
    tw_value *counted = tw_unsqueeze(tw_in_range(operands[LABELS], 0, class_count(operands)), 1);
    tw_value *x = tw_mask(counted, tw_widen(operands[FEATURES]));
    return transposes ? tw_matmul(transposed(dlogits), x) : tw_matmul(transposed(x), dlogits);
}

static void decompose_gradient(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_linear_gradient_attributes *attributes = node->attributes;
    tw_value *const *operands = inputs + FIRST_OPERAND;
    tw_value *logits = logits_of(operands, has_bias(node, FIRST_OPERAND));
    tw_value *terms[] = {logits, operands[LABELS], inputs[LOG_SUM], inputs[LOSS_GRADIENTS]};
    tw_value *dlogits = tw_graph_apply_one(logits->graph, &tw_op_cross_entropy_gradient, terms,
                                           TW_COUNT_OF(terms), NULL, 0);

    size_t count = 0;
    if (attributes->x_gradient)
        outputs[count++] = tw_matmul(dlogits, transposed(tw_widen(operands[WEIGHTS])));
    if (attributes->weights_gradient)
        outputs[count++] = weights_gradient(operands, dlogits, attributes->transposed);
    if (attributes->bias_gradient)
        outputs[count++] = tw_sum_to(dlogits, TW_SHAPE(class_count(operands)));
    for (size_t i = 0; i < count; i++)
        outputs[i] = tw_cast(outputs[i], operands[FEATURES]->dtype);
}

const tw_op tw_op_linear_cross_entropy_gradient = {
    .name = TW_OP_LINEAR_CROSS_ENTROPY_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_gradient,
    .backward_only = true,
    .decompose = decompose_gradient,
    .precision = {.use = TW_USES_LOW_TYPE,
                  .f32_inputs = TW_INPUT_BIT(LOG_SUM) | TW_INPUT_BIT(LOSS_GRADIENTS)},
};

const tw_op tw_op_linear_cross_entropy_with_gradient = {
    .name = TW_OP_LINEAR_CROSS_ENTROPY_WITH_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_gradient,
    .backward_only = true,
    .decompose = decompose_gradient,
};

tw_value *tw_linear_cross_entropy(tw_value *x, tw_value *weights, tw_value *bias, tw_value *labels)
{
    tw_value *inputs[] = {[FEATURES] = x, [WEIGHTS] = weights, [LABELS] = labels, [BIAS] = bias};
    return tw_graph_apply_one(x->graph, &tw_op_linear_cross_entropy, inputs, bias ? BIAS + 1 : BIAS,
                              NULL, 0);
}
