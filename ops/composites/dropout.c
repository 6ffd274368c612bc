/* Dropout. Its mask is never stored: the gradient draws it again from the same key and stream. */
#include "ops/rules.h"

bool tw_expect_dropout_ratio(const tw_node *node, double ratio)
{
    if (ratio >= 0 && ratio < 1)
        return true;
    return tw_reject(node, "the ratio is %g; expected at least 0 and less than 1", ratio);
}

static void infer_dropout(tw_node *node)
{
    const tw_dropout_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 2, sizeof *attributes) ||
        !tw_expect_float(node, 0, "the input") ||
        !tw_expect_tensor(node, 1, "the key", TW_I64, TW_SCALAR_SHAPE))
        return;
    if (tw_expect_dropout_ratio(node, attributes->ratio))
        tw_node_add_output(node, node->inputs[0]->dtype, node->inputs[0]->shape);
}

static void dropout_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_dropout_attributes *attributes = node->attributes;
    backward->input_gradients[0] = tw_dropout(backward->output_gradients[0], node->inputs[1],
                                              attributes->stream, attributes->ratio);
}

static void decompose_dropout(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_dropout_attributes *attributes = node->attributes;
    tw_value *x = tw_widen(inputs[0]);
    tw_value *draws = tw_random(inputs[1], attributes->stream, x->shape);
    tw_value *kept = tw_less_equal(tw_like(draws, attributes->ratio), draws);
    tw_value *scaled = tw_scale(x, 1 / (1 - attributes->ratio));
    outputs[0] = tw_cast(tw_mask(kept, scaled), inputs[0]->dtype);
}

const tw_op tw_op_dropout = {
    .name = TW_OP_DROPOUT,
    .level = TW_COMPOSITE,
    .infer = infer_dropout,
    .gradient = dropout_gradient,
    .may_overwrite = tw_overwrites_first_input,
    .decompose = decompose_dropout,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = tw_describe_dropout,
};

tw_value *tw_dropout(tw_value *x, tw_value *key, uint64_t stream, double ratio)
{
    if (ratio == 0)
        return x;
    tw_value *inputs[] = {x, key};
    tw_dropout_attributes attributes = {.ratio = ratio, .stream = stream};
    return tw_graph_apply_one(x->graph, &tw_op_dropout, inputs, TW_COUNT_OF(inputs), &attributes,
                              sizeof attributes);
}
