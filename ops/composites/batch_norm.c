/* Training-mode batch normalization, and its gradient. */
#include "ops/rules.h"

#define CHANNEL_AXIS 1

/* ---- Shape rules ---- */

static tw_shape shape_of_channels(const tw_node *node)
{
    return TW_SHAPE(node->inputs[0]->shape.dims[CHANNEL_AXIS]);
}

static bool expect_per_channel(const tw_node *node, size_t input, const char *role)
{
    tw_dtype dtype = tw_dtype_accumulator(node->inputs[0]->dtype);
    return tw_expect_tensor(node, input, role, dtype, shape_of_channels(node));
}

static bool expect_input_and_scale(const tw_node *node, size_t input_count)
{
    const tw_norm_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, input_count, sizeof *attributes))
        return false;
    if (!(attributes->epsilon >= 0))
        return tw_reject(node, "epsilon is %g; expected at least 0", attributes->epsilon);
    return tw_expect_float(node, 0, "the input") && tw_expect_least_rank(node, 0, "the input", 2) &&
           expect_per_channel(node, 1, "the scale");
}

/* Both ops give a tensor like x, and two numbers for each channel. */
static void add_outputs(tw_node *node)
{
    const tw_value *x = node->inputs[0];
    tw_node_add_output(node, x->dtype, x->shape);
    tw_node_add_output(node, tw_dtype_accumulator(x->dtype), shape_of_channels(node));
    tw_node_add_output(node, tw_dtype_accumulator(x->dtype), shape_of_channels(node));
}

static void infer_batch_norm(tw_node *node)
{
    if (expect_input_and_scale(node, 3) && expect_per_channel(node, 2, "the bias"))
        add_outputs(node);
}

static void infer_batch_norm_gradient(tw_node *node)
{
    if (!expect_input_and_scale(node, 5))
        return;
    const tw_value *x = node->inputs[0];
    if (expect_per_channel(node, 2, "the mean") && expect_per_channel(node, 3, "the variance") &&
        tw_expect_tensor(node, 4, "the output's gradient", x->dtype, x->shape))
        add_outputs(node);
}

/* ---- Gradient ---- */

static void batch_norm_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[] = {node->inputs[0], node->inputs[1], node->outputs[1], node->outputs[2],
                          tw_first_output_gradient(backward)};
    tw_value *const *gradients =
        tw_graph_apply(node->graph, &tw_op_batch_norm_gradient, inputs, TW_COUNT_OF(inputs),
                       node->attributes, node->attributes_size);
    for (size_t input = 0; gradients && input < node->input_count; input++)
        if (backward->wanted[input])
            backward->input_gradients[input] = gradients[input];
}

/* ---- Decompositions ---- */

static tw_axes normalized_axes(const tw_node *node)
{
    return tw_axes_between(0, node->inputs[0]->shape.rank) & ~tw_axis(CHANNEL_AXIS);
}

static tw_value *along_channels(const tw_node *node, tw_value *vector)
{
    return tw_along_axis(vector, CHANNEL_AXIS, node->inputs[0]->shape.rank);
}

static tw_value *deviation_of(const tw_node *node, tw_value *variance)
{
    const tw_norm_attributes *attributes = node->attributes;
    return tw_sqrt(tw_offset(variance, attributes->epsilon));
}

static void decompose_batch_norm(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *x = tw_widen(inputs[0]);
    tw_value *scale = along_channels(node, inputs[1]);
    tw_value *bias = along_channels(node, inputs[2]);

    tw_value *mean = tw_mean(x, normalized_axes(node));
    tw_value *centered = tw_subtract(x, mean);
    tw_value *variance = tw_mean(tw_square(centered), normalized_axes(node));
    tw_value *gain = tw_divide(scale, deviation_of(node, variance));

    outputs[0] = tw_cast(tw_add(tw_multiply(centered, gain), bias), inputs[0]->dtype);
    outputs[1] = tw_reshape(mean, shape_of_channels(node));
    outputs[2] = tw_reshape(variance, shape_of_channels(node));
}

static void decompose_batch_norm_gradient(const tw_node *node, tw_value *const *inputs,
                                          tw_value **outputs)
{
    tw_value *x = tw_widen(inputs[0]);
    tw_value *scale = along_channels(node, inputs[1]);
    tw_value *mean = along_channels(node, inputs[2]);
    tw_value *deviation = deviation_of(node, along_channels(node, inputs[3]));
    tw_value *dy = tw_widen(inputs[4]);

    tw_value *normalized = tw_divide(tw_subtract(x, mean), deviation);
    tw_value *dscale = tw_sum(tw_multiply(dy, normalized), normalized_axes(node));
    tw_value *dbias = tw_sum(dy, normalized_axes(node));

    /* x also reaches y through the mean and the variance, which takes this much from dy. */
    int64_t count = tw_shape_count(tw_shape_resize(node->inputs[0]->shape, CHANNEL_AXIS, 1));
    tw_value *through_statistics = tw_divide(tw_add(dbias, tw_multiply(normalized, dscale)),
                                             tw_integer(x->graph, x->dtype, count));
    tw_value *dx = tw_multiply(tw_subtract(dy, through_statistics), tw_divide(scale, deviation));

    outputs[0] = tw_cast(dx, inputs[0]->dtype);
    outputs[1] = tw_reshape(dscale, shape_of_channels(node));
    outputs[2] = tw_reshape(dbias, shape_of_channels(node));
}

const tw_op tw_op_batch_norm = {
    .name = TW_OP_BATCH_NORM,
    .level = TW_COMPOSITE,
    .infer = infer_batch_norm,
    .gradient = batch_norm_gradient,
    .decompose = decompose_batch_norm,
};

const tw_op tw_op_batch_norm_gradient = {
    .name = TW_OP_BATCH_NORM_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_batch_norm_gradient,
    .backward_only = true,
    .decompose = decompose_batch_norm_gradient,
};

tw_normalized tw_batch_norm(tw_value *x, tw_value *scale, tw_value *bias, double epsilon)
{
    tw_dtype wide = tw_dtype_accumulator(x->dtype);
    tw_value *inputs[] = {x, tw_cast(scale, wide), tw_cast(bias, wide)};
    tw_norm_attributes attributes = {.epsilon = epsilon};
    tw_value *const *outputs = tw_graph_apply(x->graph, &tw_op_batch_norm, inputs,
                                              TW_COUNT_OF(inputs), &attributes, sizeof attributes);
    if (!outputs) {
        tw_value *placeholder = tw_placeholder(x->graph);
        return (tw_normalized){placeholder, placeholder, placeholder};
    }
    return (tw_normalized){outputs[0], tw_stop_gradient(outputs[1]), tw_stop_gradient(outputs[2])};
}
