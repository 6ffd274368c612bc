/* GELU and its gradient. As one op it keeps only its input for the backward pass. */
#include <math.h>

#include "ops/rules.h"

/* The tanh form's argument is TANH_SLOPE * (x + TANH_CUBIC * x^3). */
static const double TANH_SLOPE = M_2_SQRTPI * M_SQRT1_2;
static const double TANH_CUBIC = 0.044715;

/* From here on, the tanh form's curve is -1 or 1 even in f64. */
static const double FLAT_BEYOND = 10;

static bool expect_input(const tw_node *node, size_t input_count)
{
    return tw_expect_signature(node, input_count, sizeof(tw_gelu_attributes)) &&
           tw_expect_float(node, 0, "the input");
}

static bool uses_tanh(const tw_node *node)
{
    const tw_gelu_attributes *attributes = node->attributes;
    return attributes->uses_tanh != 0;
}

static void describe(const tw_node *node, tw_text *text)
{
    tw_text_append(text, "%s", uses_tanh(node) ? "tanh" : "erf");
}

/* The curve from -1 to 1 that both forms are built on. */
static tw_value *curve(const tw_node *node, tw_value *x)
{
    if (!uses_tanh(node))
        return tw_unary(TW_EW_ERF, tw_scale(x, M_SQRT1_2));
    tw_value *cubic = tw_scale(tw_multiply(tw_square(x), x), TANH_CUBIC);
    return tw_unary(TW_EW_TANH, tw_scale(tw_add(x, cubic), TANH_SLOPE));
}

static tw_value *slope_of_curve(const tw_node *node, tw_value *x, tw_value *height)
{
    if (!uses_tanh(node))
        return tw_scale(tw_exp(tw_scale(tw_square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2);
    /* An infinite square would make NaN of the zero that it is multiplied by. */
    tw_value *square = tw_minimum(tw_square(x), tw_like(x, FLAT_BEYOND * FLAT_BEYOND));
    tw_value *inner = tw_scale(tw_offset(tw_scale(square, 3 * TANH_CUBIC), 1), TANH_SLOPE);
    return tw_multiply(tw_subtract(tw_like(x, 1), tw_square(height)), inner);
}

static void infer_gelu(tw_node *node)
{
    if (expect_input(node, 1))
        tw_node_add_output(node, node->inputs[0]->dtype, node->inputs[0]->shape);
}

static void gelu_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[] = {node->inputs[0], backward->output_gradients[0]};
    backward->input_gradients[0] =
        tw_graph_apply_one(node->graph, &tw_op_gelu_gradient, inputs, TW_COUNT_OF(inputs),
                           node->attributes, node->attributes_size);
}

static void decompose_gelu(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_value *x = tw_widen(inputs[0]);
    tw_value *y = tw_multiply(tw_scale(x, 0.5), tw_offset(curve(node, x), 1));
    outputs[0] = tw_cast(y, inputs[0]->dtype);
}

const tw_op tw_op_gelu = {
    .name = TW_OP_GELU,
    .level = TW_COMPOSITE,
    .infer = infer_gelu,
    .gradient = gelu_gradient,
    .may_overwrite = tw_overwrites_first_input,
    .decompose = decompose_gelu,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = describe,
};

static void infer_gelu_gradient(tw_node *node)
{
    if (!expect_input(node, 2))
        return;
    const tw_value *x = node->inputs[0];
    if (tw_expect_tensor(node, 1, "the output's gradient", x->dtype, x->shape))
        tw_node_add_output(node, x->dtype, x->shape);
}

static void decompose_gelu_gradient(const tw_node *node, tw_value *const *inputs,
                                    tw_value **outputs)
{
    tw_value *x = tw_widen(inputs[0]);
    tw_value *height = curve(node, x);
    tw_value *twice = tw_add(tw_offset(height, 1), tw_multiply(x, slope_of_curve(node, x, height)));
    tw_value *dx = tw_multiply(tw_widen(inputs[1]), tw_scale(twice, 0.5));
    outputs[0] = tw_cast(dx, inputs[0]->dtype);
}

const tw_op tw_op_gelu_gradient = {
    .name = TW_OP_GELU_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_gelu_gradient,
    .backward_only = true,
    .may_overwrite = tw_overwrites_second_input,
    .decompose = decompose_gelu_gradient,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = describe,
};

tw_value *tw_gelu(tw_value *x, bool uses_tanh)
{
    tw_gelu_attributes attributes = {.uses_tanh = uses_tanh};
    return tw_graph_apply_one(x->graph, &tw_op_gelu, &x, 1, &attributes, sizeof attributes);
}
