/* Softmax and log-softmax along the last axis, and their gradient. */
#include "ops/rules.h"

static bool expect_rows(const tw_node *node, size_t input_count)
{
    return tw_expect_signature(node, input_count, sizeof(tw_softmax_attributes)) &&
           tw_expect_float(node, 0, "the input") && tw_expect_least_rank(node, 0, "the input", 1);
}

static tw_axes last_axis(const tw_node *node)
{
    return tw_axis(node->inputs[0]->shape.rank - 1);
}

static void infer_softmax(tw_node *node)
{
    if (expect_rows(node, 1))
        tw_node_add_output(node, node->inputs[0]->dtype, node->inputs[0]->shape);
}

static void softmax_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[] = {node->outputs[0], backward->output_gradients[0]};
    backward->input_gradients[0] =
        tw_graph_apply_one(node->graph, &tw_op_softmax_gradient, inputs, TW_COUNT_OF(inputs),
                           node->attributes, node->attributes_size);
}

static void decompose_softmax(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_softmax_attributes *attributes = node->attributes;
    tw_value *x = tw_widen(inputs[0]);
    tw_value *shifted = tw_subtract(x, tw_reduce(TW_REDUCE_MAX, x, last_axis(node)));
    tw_value *exponentials = tw_exp(shifted);
    tw_value *total = tw_sum(exponentials, last_axis(node));
    tw_value *y = attributes->logarithm ? tw_subtract(shifted, tw_logarithm(total))
                                        : tw_divide(exponentials, total);
    outputs[0] = tw_cast(y, inputs[0]->dtype);
}

const tw_op tw_op_softmax = {
    .name = TW_OP_SOFTMAX,
    .level = TW_COMPOSITE,
    .infer = infer_softmax,
    .gradient = softmax_gradient,
    .may_overwrite = tw_overwrites_first_input,
    .decompose = decompose_softmax,
    .describe = tw_describe_softmax,
};

static void infer_softmax_gradient(tw_node *node)
{
    if (!expect_rows(node, 2))
        return;
    const tw_value *y = node->inputs[0];
    if (tw_expect_tensor(node, 1, "the output's gradient", y->dtype, y->shape))
        tw_node_add_output(node, y->dtype, y->shape);
}

static void decompose_softmax_gradient(const tw_node *node, tw_value *const *inputs,
                                       tw_value **outputs)
{
    const tw_softmax_attributes *attributes = node->attributes;
    tw_value *y = tw_widen(inputs[0]);
    tw_value *dy = tw_widen(inputs[1]);
    tw_value *dx;
    if (attributes->logarithm)
        dx = tw_subtract(dy, tw_multiply(tw_exp(y), tw_sum(dy, last_axis(node))));
    else
        dx = tw_multiply(y, tw_subtract(dy, tw_sum(tw_multiply(dy, y), last_axis(node))));
    outputs[0] = tw_cast(dx, inputs[0]->dtype);
}

const tw_op tw_op_softmax_gradient = {
    .name = TW_OP_SOFTMAX_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_softmax_gradient,
    .backward_only = true,
    .may_overwrite = tw_overwrites_second_input,
    .decompose = decompose_softmax_gradient,
    .describe = tw_describe_softmax,
};

static tw_value *build(tw_value *x, int axis, tw_softmax_attributes attributes)
{
    int last = x->shape.rank - 1;
    tw_value *rows = tw_move_axis(x, axis, last);
    tw_value *y =
        tw_graph_apply_one(x->graph, &tw_op_softmax, &rows, 1, &attributes, sizeof attributes);
    return tw_move_axis(y, last, axis);
}

tw_value *tw_softmax(tw_value *x, int axis)
{
    return build(x, axis, (tw_softmax_attributes){.logarithm = false});
}

tw_value *tw_log_softmax(tw_value *x, int axis)
{
    return build(x, axis, (tw_softmax_attributes){.logarithm = true});
}
