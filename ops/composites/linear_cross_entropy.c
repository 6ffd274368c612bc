/* A linear layer and the cross-entropy of its logits as one op, its gradient, and both at once.
 *
 * The first two decompositions build the logits with the same nodes, which merge where one device
 * has both. */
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

/* Those of the op that gives both begin with this. */
enum {
    JOINT_LOSS_GRADIENTS,
    JOINT_FIRST_OPERAND,
};

static bool has_bias(const tw_node *node, size_t first)
{
    return node->input_count > first + BIAS;
}

static int64_t class_count(tw_value *const *operands)
{
    return operands[WEIGHTS]->shape.dims[1];
}

/* The forward op's own inputs start at first. */
static bool expect_operands(const tw_node *node, size_t first, size_t attributes_size)
{
    if (!tw_expect_signature(node, first + BIAS + has_bias(node, first), attributes_size) ||
        !tw_expect_matrix(node, first + FEATURES, "the features") ||
        !tw_expect_matrix(node, first + WEIGHTS, "the weights"))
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

/* The losses and log_sum, or NULL on failure. */
static tw_value *const *cross_entropy_of(tw_value *logits, tw_value *labels)
{
    tw_value *operands[] = {logits, labels};
    return tw_graph_apply(labels->graph, &tw_op_cross_entropy, operands, TW_COUNT_OF(operands),
                          NULL, 0);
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
            gradients[i] = tw_cast(*next++, node->inputs[i]->dtype);
    if (attributes.transposed)
        gradients[WEIGHTS] = transposed(gradients[WEIGHTS]);
}

static void decompose_losses(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *const *results =
        cross_entropy_of(logits_of(inputs, has_bias(node, 0)), inputs[LABELS]);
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

static bool expect_one_for_each_row(const tw_node *node, size_t input, const char *role,
                                    size_t first)
{
    tw_value *const *operands = node->inputs + first;
    return tw_expect_tensor(node, input, role, tw_dtype_accumulator(operands[FEATURES]->dtype),
                            operands[LABELS]->shape);
}

static void add_gradient_outputs(tw_node *node, size_t first)
{
    const tw_linear_gradient_attributes *attributes = node->attributes;
    tw_value *const *operands = node->inputs + first;
    const tw_value *x = operands[FEATURES];
    tw_dtype wide = tw_dtype_accumulator(x->dtype);
    int64_t classes = class_count(operands);
    if (attributes->x_gradient)
        tw_node_add_output(node, x->dtype, x->shape);
    if (attributes->weights_gradient)
        tw_node_add_output(node, wide,
                           attributes->transposed ? TW_SHAPE(classes, x->shape.dims[1])
                                                  : operands[WEIGHTS]->shape);
    if (attributes->bias_gradient)
        tw_node_add_output(node, wide, TW_SHAPE(classes));
}

static void infer_gradient(tw_node *node)
{
    if (expect_operands(node, FIRST_OPERAND, sizeof(tw_linear_gradient_attributes)) &&
        expect_one_for_each_row(node, LOG_SUM, "log_sum", FIRST_OPERAND) &&
        expect_one_for_each_row(node, LOSS_GRADIENTS, "the losses' gradient", FIRST_OPERAND))
        add_gradient_outputs(node, FIRST_OPERAND);
}

static tw_value *weights_gradient(tw_value *const *operands, tw_value *dlogits, bool transposes)
{
    /* An ignored row has zeros in dlogits, but may have NaN in x. */
    tw_value *counted = tw_unsqueeze(tw_in_range(operands[LABELS], 0, class_count(operands)), 1);
    tw_value *x = tw_mask(counted, tw_widen(operands[FEATURES]));
    return transposes ? tw_matmul(transposed(dlogits), x) : tw_matmul(transposed(x), dlogits);
}

static tw_value *logits_gradient(tw_value *logits, tw_value *labels, tw_value *log_sum,
                                 tw_value *dlosses)
{
    tw_value *terms[] = {logits, labels, log_sum, dlosses};
    return tw_graph_apply_one(labels->graph, &tw_op_cross_entropy_gradient, terms,
                              TW_COUNT_OF(terms), NULL, 0);
}

static void build_gradients(const tw_linear_gradient_attributes *attributes,
                            tw_value *const *operands, tw_value *dlogits, tw_value **outputs)
{
    if (attributes->x_gradient)
        *outputs++ = tw_cast(tw_matmul(dlogits, transposed(tw_widen(operands[WEIGHTS]))),
                             operands[FEATURES]->dtype);
    if (attributes->weights_gradient)
        *outputs++ = weights_gradient(operands, dlogits, attributes->transposed);
    if (attributes->bias_gradient)
        *outputs = tw_sum_to(dlogits, TW_SHAPE(class_count(operands)));
}

static void decompose_gradient(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *const *operands = inputs + FIRST_OPERAND;
    tw_value *logits = logits_of(operands, has_bias(node, FIRST_OPERAND));
    tw_value *dlogits =
        logits_gradient(logits, operands[LABELS], inputs[LOG_SUM], inputs[LOSS_GRADIENTS]);
    build_gradients(node->attributes, operands, dlogits, outputs);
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

/* ---- Both at once ---- */

static void infer_both(tw_node *node)
{
    if (!expect_operands(node, JOINT_FIRST_OPERAND, sizeof(tw_linear_gradient_attributes)) ||
        !expect_one_for_each_row(node, JOINT_LOSS_GRADIENTS, "the losses' gradient",
                                 JOINT_FIRST_OPERAND))
        return;
    const tw_value *dlosses = node->inputs[JOINT_LOSS_GRADIENTS];
    tw_node_add_output(node, dlosses->dtype, dlosses->shape);
    add_gradient_outputs(node, JOINT_FIRST_OPERAND);
}

static void decompose_both(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *const *operands = inputs + JOINT_FIRST_OPERAND;
    tw_value *logits = logits_of(operands, has_bias(node, JOINT_FIRST_OPERAND));
    tw_value *const *results = cross_entropy_of(logits, operands[LABELS]);
    if (!results)
        return;
    outputs[0] = results[0];
    tw_value *dlogits =
        logits_gradient(logits, operands[LABELS], results[1], inputs[JOINT_LOSS_GRADIENTS]);
    build_gradients(node->attributes, operands, dlogits, outputs + 1);
}

const tw_op tw_op_linear_cross_entropy_with_gradient = {
    .name = TW_OP_LINEAR_CROSS_ENTROPY_WITH_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_both,
    .backward_only = true,
    .decompose = decompose_both,
    .precision = {.use = TW_USES_LOW_TYPE, .f32_inputs = TW_INPUT_BIT(JOINT_LOSS_GRADIENTS)},
};

tw_value *tw_linear_cross_entropy(tw_value *x, tw_value *weights, tw_value *bias, tw_value *labels)
{
    tw_value *inputs[] = {[FEATURES] = x, [WEIGHTS] = weights, [LABELS] = labels, [BIAS] = bias};
    return tw_graph_apply_one(x->graph, &tw_op_linear_cross_entropy, inputs, bias ? BIAS + 1 : BIAS,
                              NULL, 0);
}
