/* A matrix product with its epilogue. Passes make it out of a step that is already differentiated.
 */
#include "ops/rules.h"

enum {
    LEFT,
    RIGHT,
    ADDEND,
};

static bool has_addend(const tw_node *node)
{
    return node->input_count > ADDEND;
}

static bool expect_own_or_wide(const tw_node *node, tw_dtype dtype, const char *role)
{
    tw_dtype own = node->inputs[LEFT]->dtype;
    if (dtype == own || dtype == tw_dtype_accumulator(own))
        return true;
    return tw_reject(node, "found type %d for %s; expected %s or its accumulation type", (int)dtype,
                     role, tw_dtype_name(own));
}

static void infer(tw_node *node)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, ADDEND + has_addend(node), sizeof *attributes) ||
        !tw_expect_matrix(node, LEFT, "the left operand") ||
        !tw_expect_matrix(node, RIGHT, "the right operand"))
        return;
    const tw_value *a = node->inputs[LEFT];
    int64_t columns = node->inputs[RIGHT]->shape.dims[1];
    tw_shape shape = TW_SHAPE(a->shape.dims[0], columns);
    if (!tw_expect_tensor(node, RIGHT, "the right operand", a->dtype,
                          TW_SHAPE(a->shape.dims[1], columns)) ||
        !expect_own_or_wide(node, attributes->dtype, "the result"))
        return;
    if (has_addend(node)) {
        tw_dtype dtype = node->inputs[ADDEND]->dtype;
        if (!expect_own_or_wide(node, dtype, "the addend") ||
            !tw_expect_tensor(node, ADDEND, "the addend", dtype, shape))
            return;
    }
    tw_node_add_output(node, attributes->dtype, shape);
}

static bool overwrites_addend(const tw_node *node, size_t input, size_t output)
{
    return input == ADDEND && node->inputs[input]->dtype == node->outputs[output]->dtype;
}

static void decompose(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    tw_value *c = tw_matmul(tw_widen(inputs[LEFT]), tw_widen(inputs[RIGHT]));
    if (has_addend(node))
        c = tw_add(c, tw_widen(inputs[ADDEND]));
    if (attributes->activation == TW_ACTIVATION_RELU)
        c = tw_unary(TW_EW_RELU, c);
    outputs[0] = tw_cast(c, attributes->dtype);
}

static void describe(const tw_node *node, tw_text *text)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    tw_text_append(text, "%s", attributes->activation == TW_ACTIVATION_RELU ? "relu" : "linear");
}

const tw_op tw_op_fused_matmul = {
    .name = TW_OP_FUSED_MATMUL,
    .level = TW_COMPOSITE,
    .infer = infer,
    .backward_only = true,
    .may_overwrite = overwrites_addend,
    .decompose = decompose,
    .describe = describe,
};

tw_value *tw_fused_matmul(tw_value *a, tw_value *b, tw_value *addend,
                          tw_fused_matmul_attributes attributes)
{
    tw_value *inputs[] = {[LEFT] = a, [RIGHT] = b, [ADDEND] = addend};
    return tw_graph_apply_one(a->graph, &tw_op_fused_matmul, inputs, addend ? ADDEND + 1 : ADDEND,
                              &attributes, sizeof attributes);
}
