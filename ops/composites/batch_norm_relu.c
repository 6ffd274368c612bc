/* Batch norm, an optional residual and a ReLU as one op, and its gradient. */
#include "ops/composites/norms.h"
#include "ops/rules.h"

enum {
    X,
    SCALE,
    BIAS,
    ADDEND,
};

/* The gradient's inputs after the first two. */
enum {
    MEAN = SCALE + 1,
    VARIANCE,
    DY,
    Y,
};

/* Runs a plain norm's shape rule on the node's first inputs. */
static bool infer_as(tw_node *node, const tw_op *op, size_t input_count)
{
    tw_node whole = *node;
    node->op = op;
    node->input_count = input_count;
    op->infer(node);
    node->op = whole.op;
    node->input_count = whole.input_count;
    return !tw_graph_failed(node->graph);
}

static bool expect_like_x(const tw_node *node, size_t input, const char *role)
{
    return tw_expect_tensor(node, input, role, node->inputs[X]->dtype, node->inputs[X]->shape);
}

static bool has_addend(const tw_node *node)
{
    return node->input_count > ADDEND;
}

static void infer_forward(tw_node *node)
{
    if (tw_expect_signature(node, ADDEND + has_addend(node), sizeof(tw_norm_attributes)) &&
        (!has_addend(node) || expect_like_x(node, ADDEND, "the addend")))
        infer_as(node, &tw_op_batch_norm, ADDEND);
}

static void gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *inputs[] = {
        [X] = node->inputs[X],
        [SCALE] = node->inputs[SCALE],
        [MEAN] = node->outputs[1],
        [VARIANCE] = node->outputs[2],
        [DY] = tw_first_output_gradient(backward),
        [Y] = node->outputs[0],
    };
    tw_norm_attributes attributes = *(const tw_norm_attributes *)node->attributes;
    for (size_t input = 0; input < node->input_count; input++)
        attributes.wanted |= (uint64_t)backward->wanted[input] << input;
    tw_value *const *gradients =
        tw_graph_apply(node->graph, &tw_op_batch_norm_relu_gradient, inputs, TW_COUNT_OF(inputs),
                       &attributes, sizeof attributes);
    for (size_t input = 0; gradients && input < node->input_count; input++)
        if (backward->wanted[input])
            backward->input_gradients[input] = gradients[input];
}

static void decompose_forward(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_norm_attributes *attributes = node->attributes;
    tw_normalized norm = tw_batch_norm(inputs[X], inputs[SCALE], inputs[BIAS], attributes->epsilon);
    outputs[0] = tw_unary(TW_EW_RELU, has_addend(node) ? tw_add(norm.y, inputs[ADDEND]) : norm.y);
    outputs[1] = norm.mean;
    outputs[2] = norm.variance;
}

const tw_op tw_op_batch_norm_relu = {
    .name = TW_OP_BATCH_NORM_RELU,
    .level = TW_COMPOSITE,
    .infer = infer_forward,
    .gradient = gradient,
    .may_overwrite = tw_overwrites_first_input,
    .precision = TW_CHANNEL_NORM_PRECISION,
    .decompose = decompose_forward,
    .describe = tw_describe_norm,
};

static bool wants_addend(const tw_node *node)
{
    const tw_norm_attributes *attributes = node->attributes;
    return attributes->wanted & TW_NORM_DADDEND;
}

static void infer_gradient(tw_node *node)
{
    if (!tw_expect_signature(node, Y + 1, sizeof(tw_norm_attributes)) ||
        !expect_like_x(node, Y, "the output") || !infer_as(node, &tw_op_batch_norm_gradient, Y))
        return;
    const tw_value *x = node->inputs[X];
    tw_node_add_output(node, x->dtype, wants_addend(node) ? x->shape : TW_SHAPE(0));
}

static bool overwrites_dy(const tw_node *node, size_t input, size_t output)
{
    return input == DY && output == (wants_addend(node) ? ADDEND : X);
}

static void decompose_gradient(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    tw_graph *graph = inputs[X]->graph;
    tw_value *zero = tw_like(inputs[Y], 0);
    tw_value *dsum = tw_select(tw_less_equal(inputs[Y], zero), zero, inputs[DY]);
    tw_value *operands[] = {inputs[X], inputs[SCALE], inputs[MEAN], inputs[VARIANCE], dsum};
    tw_norm_attributes attributes = *(const tw_norm_attributes *)node->attributes;
    attributes.wanted &= ~(uint64_t)TW_NORM_DADDEND;
    tw_value *const *gradients =
        tw_graph_apply(graph, &tw_op_batch_norm_gradient, operands, TW_COUNT_OF(operands),
                       &attributes, sizeof attributes);
    for (size_t i = 0; gradients && i < ADDEND; i++)
        outputs[i] = gradients[i];
    outputs[ADDEND] = wants_addend(node) ? dsum : tw_full(graph, dsum->dtype, TW_SHAPE(0), 0);
}

const tw_op tw_op_batch_norm_relu_gradient = {
    .name = TW_OP_BATCH_NORM_RELU_GRADIENT,
    .level = TW_COMPOSITE,
    .infer = infer_gradient,
    .backward_only = true,
    .may_overwrite = overwrites_dy,
    .precision = TW_CHANNEL_NORM_GRADIENT_PRECISION,
    .decompose = decompose_gradient,
    .describe = tw_describe_norm,
};

tw_normalized tw_batch_norm_relu(tw_value *x, tw_value *scale, tw_value *bias, tw_value *addend,
                                 double epsilon)
{
    tw_dtype wide = tw_dtype_accumulator(x->dtype);
    tw_value *inputs[] = {x, tw_cast(scale, wide), tw_cast(bias, wide), addend};
    tw_norm_attributes attributes = {.epsilon = epsilon};
    tw_value *const *outputs =
        tw_graph_apply(x->graph, &tw_op_batch_norm_relu, inputs, addend ? ADDEND + 1 : ADDEND,
                       &attributes, sizeof attributes);
    if (!outputs) {
        tw_value *placeholder = tw_placeholder(x->graph);
        return (tw_normalized){placeholder, placeholder, placeholder};
    }
    return (tw_normalized){outputs[0], tw_stop_gradient(outputs[1]), tw_stop_gradient(outputs[2])};
}
