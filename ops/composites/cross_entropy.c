/* The softmax cross-entropy of each row of logits against a class number, and its gradient. */
#include "ops/rules.h"

enum {
    LOGITS,
    LABELS,
    LOG_SUM,
    LOSS_GRADIENTS,
};

#define CLASS_AXIS 1

static tw_shape shape_of_rows(const tw_node *node)
{
    return TW_SHAPE(node->inputs[LOGITS]->shape.dims[0]);
}

static tw_dtype statistics_type(const tw_node *node)
{
    return tw_dtype_accumulator(node->inputs[LOGITS]->dtype);
}

static bool expect_logits_and_labels(const tw_node *node, size_t input_count)
{
    if (!tw_expect_signature(node, input_count, 0) || !tw_expect_float(node, LOGITS, "the logits"))
        return false;
    tw_shape shape = node->inputs[LOGITS]->shape;
    if (shape.rank != 2)
        return tw_reject(node, "found shape %s for the logits; expected [rows, classes]",
                         tw_shape_format(shape).text);
    return tw_expect_tensor(node, LABELS, "the labels", TW_I64, shape_of_rows(node));
}

static tw_value *as_column(tw_value *vector)
{
    return tw_unsqueeze(vector, CLASS_AXIS);
}

/* A column that is false for the rows to ignore. */
static tw_value *counted_rows(const tw_node *node, tw_value *labels)
{
    return as_column(tw_in_range(labels, 0, node->inputs[LOGITS]->shape.dims[CLASS_AXIS]));
}

static void infer_cross_entropy(tw_node *node)
{
    if (!expect_logits_and_labels(node, 2))
        return;
    tw_node_add_output(node, statistics_type(node), shape_of_rows(node));
    tw_node_add_output(node, statistics_type(node), shape_of_rows(node));
}

static void cross_entropy_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[] = {
        [LOGITS] = node->inputs[LOGITS],
        [LABELS] = node->inputs[LABELS],
        [LOG_SUM] = node->outputs[1],
        [LOSS_GRADIENTS] = tw_first_output_gradient(backward),
    };
    backward->input_gradients[LOGITS] = tw_graph_apply_one(
        node->graph, &tw_op_cross_entropy_gradient, inputs, TW_COUNT_OF(inputs), NULL, 0);
}

static void decompose_cross_entropy(const tw_node *node, tw_value *const *inputs,
                                    tw_value **outputs)
{
    tw_value *logits = tw_widen(inputs[LOGITS]);
    tw_value *largest = tw_reduce(TW_REDUCE_MAX, logits, tw_axis(CLASS_AXIS));
    tw_value *exponentials = tw_exp(tw_subtract(logits, largest));
    tw_value *shifted_log_sum = tw_logarithm(tw_sum(exponentials, tw_axis(CLASS_AXIS)));

    /* Large logits cancel each other before they can swamp the logarithm. */
    tw_value *chosen = tw_gather(logits, as_column(inputs[LABELS]), CLASS_AXIS);
    tw_value *losses = tw_add(tw_subtract(largest, chosen), shifted_log_sum);

    tw_value *counted = counted_rows(node, inputs[LABELS]);
    outputs[0] = tw_squeeze(tw_mask(counted, losses), CLASS_AXIS);
    outputs[1] = tw_squeeze(tw_mask(counted, tw_add(largest, shifted_log_sum)), CLASS_AXIS);
}

const tw_op tw_op_cross_entropy = {
    .name = TW_OP_CROSS_ENTROPY,
    .level = TW_COMPOSITE,
    .infer = infer_cross_entropy,
    .gradient = cross_entropy_gradient,
    .decompose = decompose_cross_entropy,
    .precision = {.use = TW_FOLLOWS_INPUTS},
};

static void infer_cross_entropy_gradient(tw_node *node)
{
    if (!expect_logits_and_labels(node, 4))
        return;
    tw_dtype dtype = statistics_type(node);
    if (tw_expect_tensor(node, LOG_SUM, "log_sum", dtype, shape_of_rows(node)) &&
        tw_expect_tensor(node, LOSS_GRADIENTS, "the losses' gradient", dtype, shape_of_rows(node)))
        tw_node_add_output(node, node->inputs[LOGITS]->dtype, node->inputs[LOGITS]->shape);
}

static void decompose_cross_entropy_gradient(const tw_node *node, tw_value *const *inputs,
                                             tw_value **outputs)
{
    tw_value *logits = tw_widen(inputs[LOGITS]);
    tw_value *probabilities = tw_exp(tw_subtract(logits, as_column(inputs[LOG_SUM])));
    tw_value *classes = tw_positions(logits->graph, logits->shape, CLASS_AXIS);
    tw_value *one_hot = tw_cast(tw_equal(classes, as_column(inputs[LABELS])), logits->dtype);
    tw_value *gradient =
        tw_multiply(tw_subtract(probabilities, one_hot), as_column(inputs[LOSS_GRADIENTS]));
    outputs[0] =
        tw_cast(tw_mask(counted_rows(node, inputs[LABELS]), gradient), inputs[LOGITS]->dtype);
}

const tw_op tw_op_cross_entropy_gradient = {
    .name = TW_OP_CROSS_ENTROPY_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_cross_entropy_gradient,
    .backward_only = true,
    .may_overwrite = tw_overwrites_first_input,
    .decompose = decompose_cross_entropy_gradient,
    .precision = {.use = TW_FOLLOWS_INPUTS,
                  .f32_inputs = TW_INPUT_BIT(LOG_SUM) | TW_INPUT_BIT(LOSS_GRADIENTS)},
};

tw_value *tw_cross_entropy(tw_value *logits, tw_value *labels)
{
    tw_value *inputs[] = {logits, labels};
    return tw_graph_apply_one(logits->graph, &tw_op_cross_entropy, inputs, TW_COUNT_OF(inputs),
                              NULL, 0);
}
