/* Ops that leave every element as it is: the copy, and the view that hides its input from
 * differentiation. */
#include "ops/rules.h"

static void copy_gradient(const tw_backward *backward)
{
    backward->input_gradients[0] = backward->output_gradients[0];
}

static void evaluate_copy(const tw_evaluation *evaluation)
{
    tw_strided_copy(tw_evaluation_output(evaluation, 0), tw_evaluation_input(evaluation, 0));
}

const tw_op tw_op_copy = {
    .name = TW_OP_COPY,
    .level = TW_PRIMITIVE,
    .infer = tw_infer_like_input,
    .gradient = copy_gradient,
    .evaluate = evaluate_copy,
    .precision = {.use = TW_FOLLOWS_INPUTS},
};

static bool view_whole(const tw_node *node, size_t output, const tw_layout *input,
                       tw_region *out_region)
{
    (void)node;
    (void)output;
    *out_region = (tw_region){.layout = *input};
    return true;
}

const tw_op tw_op_stop_gradient = {
    .name = "stop_gradient",
    .level = TW_VIEW,
    .infer = tw_infer_like_input,
    .stops_gradient = true,
    .view = view_whole,
};

tw_value *tw_stop_gradient(tw_value *x)
{
    if (!tw_dtype_is_float(x->dtype) || x->kind == TW_VALUE_CONSTANT)
        return x;
    return tw_graph_apply_one(x->graph, &tw_op_stop_gradient, &x, 1, NULL, 0);
}
