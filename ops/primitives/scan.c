/* Running sums and products along an axis. */
#include "ops/primitives/access.h"
#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

static void infer_scan(tw_node *node)
{
    const tw_scan_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 1, sizeof *attributes) ||
        !tw_expect_axis(node->inputs[0], attributes->axis))
        return;
    const tw_value *x = node->inputs[0];
    if (attributes->reduction != TW_REDUCE_SUM && attributes->reduction != TW_REDUCE_PRODUCT)
        tw_reject(node, "found reduction %d; expected a sum or a product",
                  (int)attributes->reduction);
    else if (x->dtype == TW_BOOL)
        tw_reject(node, "found bool for the input; expected floats or integers");
    else
        tw_node_add_output(node, x->dtype, x->shape);
}

/* dx[i] = y[i - 1] * sums[i], where sums[i] = dy[i] + x[i + 1] * sums[i + 1]. Each round below
 * doubles the number of terms that the sums hold. Nothing is divided, so zeros need no care. */
static tw_value *running_product_gradient(tw_value *x, tw_value *y, tw_value *dy, int axis)
{
    tw_value *sums = tw_widen(dy);
    tw_value *factors = tw_shift(tw_widen(x), axis, -1, 0);
    for (int64_t reach = 1; reach < x->shape.dims[axis]; reach *= 2) {
        if (reach > 1)
            factors = tw_multiply(factors, tw_shift(factors, axis, -reach / 2, 0));
        sums = tw_add(sums, tw_multiply(factors, tw_shift(sums, axis, -reach, 0)));
    }
    return tw_cast(tw_multiply(tw_shift(tw_widen(y), axis, 1, 1), sums), x->dtype);
}

static void scan_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_scan_attributes *attributes = node->attributes;
    int axis = attributes->axis;
    tw_value *dy = backward->output_gradients[0];
    if (attributes->reduction == TW_REDUCE_SUM)
        backward->input_gradients[0] =
            tw_flip(tw_scan(TW_REDUCE_SUM, tw_flip(dy, axis), axis), axis);
    else
        backward->input_gradients[0] =
            running_product_gradient(node->inputs[0], node->outputs[0], dy, axis);
}

static void scan_line(tw_opcode opcode, tw_line x, tw_line y)
{
    tw_scalar running = tw_line_load(&x, 0);
    tw_line_store(&y, 0, running);
    for (int64_t position = 1; position < x.count; position++) {
        running = tw_opcode_compute(opcode, x.dtype, running, tw_line_load(&x, position));
        tw_line_store(&y, position, running);
    }
}

static void evaluate_scan(const tw_evaluation *evaluation)
{
    const tw_scan_attributes *attributes = evaluation->node->attributes;
    tw_opcode opcode = attributes->reduction == TW_REDUCE_SUM ? TW_EW_ADD : TW_EW_MULTIPLY;
    int axis = attributes->axis;
    tw_strided x = tw_evaluation_input(evaluation, 0);
    tw_strided y = tw_evaluation_output(evaluation, 0);
    for (tw_cursor at = tw_cursor_over_lines(y.layout, axis); at.valid; tw_cursor_next(&at))
        scan_line(opcode, tw_line_at(x, at.index, axis), tw_line_at(y, at.index, axis));
}

const tw_op tw_op_scan = {
    .name = TW_OP_SCAN,
    .level = TW_PRIMITIVE,
    .infer = infer_scan,
    .gradient = scan_gradient,
    .evaluate = evaluate_scan,
    .describe = tw_describe_scan,
};

tw_value *tw_scan(tw_reduction reduction, tw_value *x, int axis)
{
    tw_scan_attributes attributes = {.reduction = reduction, .axis = axis};
    return tw_graph_apply_one(x->graph, &tw_op_scan, &x, 1, &attributes, sizeof attributes);
}
