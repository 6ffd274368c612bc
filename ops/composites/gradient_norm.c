/* The L2 norm of many tensors together, for clipping and for noticing overflow. */
#include "ops/rules.h"

static void infer_gradient_norm(tw_node *node)
{
    if (!tw_expect_signature(node, node->input_count, 0))
        return;
    if (node->input_count == 0) {
        tw_reject(node, "found no inputs; expected at least 1");
        return;
    }
    tw_dtype dtype = TW_F32;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!tw_expect_float(node, i, "a gradient"))
            return;
        if (node->inputs[i]->dtype == TW_F64)
            dtype = TW_F64;
    }
    tw_node_add_output(node, dtype, TW_SCALAR_SHAPE);
}

static void decompose_gradient_norm(const tw_node *node, tw_value *const *inputs,
                                    tw_value **outputs)
{
    tw_value *total = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        tw_value *squares = tw_square(tw_cast(inputs[i], node->outputs[0]->dtype));
        tw_value *sum = tw_reduce_all(TW_REDUCE_SUM, squares);
        total = total ? tw_add(total, sum) : sum;
    }
    outputs[0] = tw_sqrt(total);
}

const tw_op tw_op_gradient_norm = {
    .name = TW_OP_GRADIENT_NORM,
    .level = TW_COMPOSITE,
    .infer = infer_gradient_norm,
    .backward_only = true,
    .decompose = decompose_gradient_norm,
};

tw_value *tw_gradient_norm(tw_graph *graph, tw_value *const *gradients, size_t count)
{
    if (count == 0)
        return tw_real(graph, TW_F32, 0);
    return tw_graph_apply_one(graph, &tw_op_gradient_norm, gradients, count, NULL, 0);
}
