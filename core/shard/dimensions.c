#include "core/shard/dimensions.h"

#include "ops/primitives/transpose.h"
#include "ops/rules.h"

typedef int dimension_rule(const tw_node *node, size_t operand, int axis);

static int only_if(bool condition, int dimension)
{
    return condition ? dimension : TW_NO_DIMENSION;
}

static bool is_output(const tw_node *node, size_t operand)
{
    return operand >= node->input_count;
}

static int last_axis(const tw_node *node)
{
    return node->inputs[0]->shape.rank - 1;
}

/* ---- Views and assemblies ---- */

/* The axes in which no operand differs from the others, scalars aside. */
static int of_equal_axes(const tw_node *node, size_t operand, int axis)
{
    int64_t size = tw_operand_of(node, operand)->shape.dims[axis];
    for (size_t other = 0; other < tw_operand_count(node); other++) {
        tw_shape shape = tw_operand_of(node, other)->shape;
        if (shape.rank > 0 && shape.dims[axis] != size)
            return TW_NO_DIMENSION;
    }
    return axis;
}

/* Along the axis that a split or a concatenation divides, the whole and two parts have one size
 * only if all do. These are the first two operands and the last. */
static int of_parts(const tw_node *node, size_t operand, int axis)
{
    (void)operand;
    int64_t size = tw_operand_of(node, tw_operand_count(node) - 1)->shape.dims[axis];
    return only_if(tw_operand_of(node, 0)->shape.dims[axis] == size &&
                       tw_operand_of(node, 1)->shape.dims[axis] == size,
                   axis);
}

static int of_box(const tw_node *node, size_t operand, int axis)
{
    const tw_box *box = node->attributes;
    return only_if(box->steps[axis] == 1, of_equal_axes(node, operand, axis));
}

static int of_transpose(const tw_node *node, size_t operand, int axis)
{
    const tw_transpose_attributes *attributes = node->attributes;
    return is_output(node, operand) ? attributes->permutation[axis] : axis;
}

static int of_broadcast(const tw_node *node, size_t operand, int axis)
{
    if (is_output(node, operand))
        return axis;
    tw_shape from = node->inputs[0]->shape;
    tw_shape to = node->outputs[0]->shape;
    int aligned = axis + to.rank - from.rank;
    return only_if(from.dims[axis] == to.dims[aligned], aligned);
}

/* ---- Primitives ---- */

static int of_reduce(const tw_node *node, size_t operand, int axis)
{
    const tw_reduce_attributes *attributes = node->attributes;
    bool is_term = attributes->reduction == TW_REDUCE_SUM && !is_output(node, operand);
    return only_if(is_term || !(attributes->axes & tw_axis(axis)), axis);
}

static int of_scan(const tw_node *node, size_t operand, int axis)
{
    (void)operand;
    return only_if(axis != ((const tw_scan_attributes *)node->attributes)->axis, axis);
}

static int of_sort(const tw_node *node, size_t operand, int axis)
{
    (void)operand;
    return only_if(axis != ((const tw_sort_attributes *)node->attributes)->axis, axis);
}

static int of_scatter(const tw_node *node, size_t operand, int axis)
{
    (void)operand;
    return only_if(axis != ((const tw_scatter_attributes *)node->attributes)->axis, axis);
}

static int of_gather(const tw_node *node, size_t operand, int axis)
{
    const tw_axis_attributes *attributes = node->attributes;
    return operand == 0 && axis == attributes->axis ? TW_LOOKUP_DIMENSION : axis;
}

/* Of the products below, after those that are numbered as the output's axes. */
#define INNER TW_MAX_RANK

static int of_matmul(const tw_node *node, size_t operand, int axis)
{
    int inner_axis = operand == 0 ? last_axis(node) : last_axis(node) - 1;
    return !is_output(node, operand) && axis == inner_axis ? INNER : axis;
}

enum {
    EXAMPLES,
    CHANNELS,
};

/* Also of the transposed one, whose weights have their first two axes the other way round. */
static int of_conv(const tw_node *node, size_t operand, int axis)
{
    bool are_weights = operand == 1;
    if (axis == EXAMPLES && !are_weights)
        return EXAMPLES;
    if (axis > CHANNELS || ((const tw_conv_attributes *)node->attributes)->groups != 1)
        return TW_NO_DIMENSION;
    if (!are_weights)
        return is_output(node, operand) ? CHANNELS : INNER;
    return axis == (node->op == &tw_op_conv ? 0 : 1) ? CHANNELS : INNER;
}

static int of_pool(const tw_node *node, size_t operand, int axis)
{
    (void)node;
    (void)operand;
    return only_if(axis <= CHANNELS, axis);
}

/* ---- Composites ---- */

static int of_softmax(const tw_node *node, size_t operand, int axis)
{
    (void)operand;
    return only_if(axis < last_axis(node), axis);
}

static int of_row_norm(const tw_node *node, size_t operand, int axis)
{
    return only_if((operand == 0 || is_output(node, operand)) && axis < last_axis(node), axis);
}

static int of_batch_norm(const tw_node *node, size_t operand, int axis)
{
    return only_if(tw_operand_of(node, operand)->shape.rank == 1 || axis == CHANNELS, CHANNELS);
}

static int of_group_norm(const tw_node *node, size_t operand, int axis)
{
    return only_if((operand == 0 || is_output(node, operand)) && axis == EXAMPLES, EXAMPLES);
}

static int of_cross_entropy(const tw_node *node, size_t operand, int axis)
{
    (void)node;
    (void)operand;
    return only_if(axis == EXAMPLES, EXAMPLES);
}

static int of_linear_cross_entropy(const tw_node *node, size_t operand, int axis)
{
    bool has_rows = operand == 0 || operand == 2 || is_output(node, operand);
    return only_if(has_rows && axis == EXAMPLES, EXAMPLES);
}

static const struct {
    const tw_op *op;
    dimension_rule *rule;
} rules[] = {
    {&tw_op_elementwise, of_equal_axes},
    {&tw_op_copy, of_equal_axes},
    {&tw_op_stop_gradient, of_equal_axes},
    {&tw_op_split, of_parts},
    {&tw_op_concat, of_parts},
    {&tw_op_slice, of_box},
    {&tw_op_insert, of_box},
    {&tw_op_transpose, of_transpose},
    {&tw_op_broadcast, of_broadcast},
    {&tw_op_reduce, of_reduce},
    {&tw_op_scan, of_scan},
    {&tw_op_sort, of_sort},
    {&tw_op_scatter, of_scatter},
    {&tw_op_gather, of_gather},
    {&tw_op_matmul, of_matmul},
    {&tw_op_conv, of_conv},
    {&tw_op_conv_input_gradient, of_conv},
    {&tw_op_pool, of_pool},
    {&tw_op_gelu, of_equal_axes},
    {&tw_op_dropout, of_equal_axes},
    {&tw_op_softmax, of_softmax},
    {&tw_op_attention, of_pool}, /* with heads for channels */
    {&tw_op_layer_norm, of_row_norm},
    {&tw_op_rms_norm, of_row_norm},
    {&tw_op_batch_norm, of_batch_norm},
    {&tw_op_batch_norm_relu, of_batch_norm},
    {&tw_op_group_norm, of_group_norm},
    {&tw_op_cross_entropy, of_cross_entropy},
    {&tw_op_linear_cross_entropy, of_linear_cross_entropy},
};

int tw_dimension_of(const tw_node *node, size_t operand, int axis)
{
    for (size_t i = 0; i < TW_COUNT_OF(rules); i++)
        if (rules[i].op == node->op)
            return rules[i].rule(node, operand, axis);
    return TW_NO_DIMENSION;
}
