/* Sums, products, extremes and the positions of extremes, over sets of axes. */
#include <math.h>

#include "ops/primitives/access.h"
#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

static bool finds_position(tw_reduction reduction)
{
    return reduction == TW_REDUCE_ARGMAX || reduction == TW_REDUCE_ARGMIN;
}

/* ---- Shape rule ---- */

static bool expect_reduction(const tw_node *node)
{
    const tw_reduce_attributes *attributes = node->attributes;
    const tw_value *x = node->inputs[0];
    tw_reduction reduction = attributes->reduction;
    if ((unsigned)reduction > TW_REDUCE_ARGMIN)
        return tw_reject(node, "reduction %d is unknown", (int)reduction);
    if (x->dtype == TW_BOOL && (reduction == TW_REDUCE_SUM || reduction == TW_REDUCE_PRODUCT))
        return tw_reject(node, "found bool for a sum or product; expected floats or integers");
    if (!finds_position(reduction))
        return true;

    int axis_count = __builtin_popcount(attributes->axes);
    if (axis_count != 1)
        return tw_reject(node, "found %d axes for the position of an extreme; expected 1",
                         axis_count);
    int axis = __builtin_ctz(attributes->axes);
    if (x->shape.dims[axis] == 0)
        return tw_reject(node, "axis %d of shape %s is empty, so it has no extreme", axis,
                         tw_shape_format(x->shape).text);
    return true;
}

static void infer_reduce(tw_node *node)
{
    const tw_reduce_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, 1, sizeof *attributes) ||
        !tw_expect_axes(node->inputs[0], attributes->axes) || !expect_reduction(node))
        return;
    const tw_value *x = node->inputs[0];
    tw_dtype dtype = finds_position(attributes->reduction) ? TW_I64 : x->dtype;
    tw_node_add_output(node, dtype, tw_shape_collapse(x->shape, attributes->axes));
}

/* ---- Gradient ---- */

static tw_value *product_of_earlier(tw_value *x, int axis)
{
    return tw_scan(TW_REDUCE_PRODUCT, tw_shift(x, axis, 1, 1), axis);
}

/* Multiplies dy by the product of all other elements, an axis at a time. Dividing the result by
 * each element would fail at zeros. */
static tw_value *product_gradient(tw_value *x, tw_axes axes, tw_value *dy)
{
    tw_value *gradient = tw_widen(dy);
    tw_value *factors = tw_widen(x);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes & tw_axis(axis)))
            continue;
        tw_value *earlier = product_of_earlier(factors, axis);
        tw_value *later = tw_flip(product_of_earlier(tw_flip(factors, axis), axis), axis);
        gradient = tw_multiply(gradient, tw_multiply(earlier, later));
        if (axes >> (axis + 1))
            factors = tw_reduce(TW_REDUCE_PRODUCT, factors, tw_axis(axis));
    }
    return tw_cast(gradient, x->dtype);
}

static tw_value *extreme_gradient(tw_value *x, tw_axes axes, tw_value *y, tw_value *dy)
{
    tw_value *is_extreme = tw_cast(tw_equal(x, y), tw_dtype_accumulator(x->dtype));
    tw_value *share = tw_divide(tw_widen(dy), tw_sum(is_extreme, axes));
    return tw_cast(tw_multiply(is_extreme, share), x->dtype);
}

static void reduce_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_reduce_attributes *attributes = node->attributes;
    tw_value *x = node->inputs[0];
    tw_value *dy = backward->output_gradients[0];
    if (attributes->reduction == TW_REDUCE_SUM)
        backward->input_gradients[0] = tw_broadcast(dy, x->shape);
    else if (attributes->reduction == TW_REDUCE_PRODUCT)
        backward->input_gradients[0] = product_gradient(x, attributes->axes, dy);
    else
        backward->input_gradients[0] = extreme_gradient(x, attributes->axes, node->outputs[0], dy);
}

/* ---- Evaluator ---- */

static tw_scalar result_of_nothing(tw_reduction reduction, tw_dtype dtype)
{
    if (reduction == TW_REDUCE_MAX)
        return tw_scalar_lowest(dtype);
    if (reduction == TW_REDUCE_MIN)
        return tw_scalar_highest(dtype);
    return tw_scalar_cast((tw_scalar){.integer = reduction == TW_REDUCE_PRODUCT}, TW_I64, dtype);
}

/* Combines the elements of x that go to the output's element at index. */
static tw_scalar combine(const tw_reduce_attributes *attributes, tw_strided x, const int64_t *index)
{
    static const tw_opcode opcodes[] = {
        [TW_REDUCE_SUM] = TW_EW_ADD,
        [TW_REDUCE_PRODUCT] = TW_EW_MULTIPLY,
        [TW_REDUCE_MAX] = TW_EW_MAXIMUM,
        [TW_REDUCE_MIN] = TW_EW_MINIMUM,
    };
    tw_dtype dtype = x.layout->dtype;
    tw_shape group = tw_shape_collapse(tw_layout_shape(x.layout), ~attributes->axes);
    int64_t first = tw_layout_offset(x.layout, index);

    tw_scalar result = result_of_nothing(attributes->reduction, dtype);
    for (tw_cursor at = tw_cursor_start(group); at.valid; tw_cursor_next(&at)) {
        int64_t offset = first + tw_layout_offset(x.layout, at.index);
        result = tw_opcode_compute(opcodes[attributes->reduction], dtype, result,
                                   tw_scalar_load(dtype, x.data, offset));
    }
    return result;
}

static tw_scalar find_extreme(const tw_reduce_attributes *attributes, tw_strided x,
                              const int64_t *index)
{
    tw_line line = tw_line_at(x, index, __builtin_ctz(attributes->axes));
    bool finds_maximum = attributes->reduction == TW_REDUCE_ARGMAX;
    int64_t best_position = 0;
    for (int64_t position = 0; position < line.count; position++) {
        tw_scalar best = tw_line_load(&line, best_position);
        tw_scalar next = tw_line_load(&line, position);
        if (tw_dtype_is_float(line.dtype) && isnan(next.real))
            return (tw_scalar){.integer = position};
        tw_scalar is_better = finds_maximum ? tw_opcode_compute(TW_EW_LESS, line.dtype, best, next)
                                            : tw_opcode_compute(TW_EW_LESS, line.dtype, next, best);
        if (is_better.integer)
            best_position = position;
    }
    return (tw_scalar){.integer = best_position};
}

static void evaluate_reduce(const tw_evaluation *evaluation)
{
    const tw_reduce_attributes *attributes = evaluation->node->attributes;
    tw_strided x = tw_evaluation_input(evaluation, 0);
    tw_strided y = tw_evaluation_output(evaluation, 0);
    for (tw_cursor at = tw_cursor_start(tw_layout_shape(y.layout)); at.valid; tw_cursor_next(&at)) {
        tw_scalar result = finds_position(attributes->reduction)
                               ? find_extreme(attributes, x, at.index)
                               : combine(attributes, x, at.index);
        tw_strided_store(y, at.index, result);
    }
}

const tw_op tw_op_reduce = {
    .name = TW_OP_REDUCE,
    .level = TW_PRIMITIVE,
    .infer = infer_reduce,
    .gradient = reduce_gradient,
    .evaluate = evaluate_reduce,
    .describe = tw_describe_reduce,
};

/* ---- Builders ---- */

tw_value *tw_reduce(tw_reduction reduction, tw_value *x, tw_axes axes)
{
    if (!tw_expect_axes(x, axes))
        return tw_placeholder(x->graph);
    if (!finds_position(reduction) && tw_shape_equal(tw_shape_collapse(x->shape, axes), x->shape))
        return x;
    tw_reduce_attributes attributes = {.reduction = reduction, .axes = axes};
    return tw_graph_apply_one(x->graph, &tw_op_reduce, &x, 1, &attributes, sizeof attributes);
}

tw_value *tw_sum(tw_value *x, tw_axes axes)
{
    return tw_reduce(TW_REDUCE_SUM, x, axes);
}

tw_value *tw_mean(tw_value *x, tw_axes axes)
{
    /* The sum and the count need not fit a narrow type in which the mean does. */
    bool is_narrow_integer = tw_dtype_is_integer(x->dtype) && x->dtype != TW_U64;
    tw_value *sum = tw_sum(is_narrow_integer ? tw_cast(x, TW_I64) : tw_widen(x), axes);
    int64_t count = tw_shape_count(tw_shape_collapse(x->shape, ~axes));
    tw_value *mean = count == 1 ? sum : tw_divide(sum, tw_integer(x->graph, sum->dtype, count));
    return tw_cast(mean, x->dtype);
}

tw_value *tw_reduce_all(tw_reduction reduction, tw_value *x)
{
    return tw_reshape(tw_reduce(reduction, x, tw_axes_between(0, x->shape.rank)), TW_SCALAR_SHAPE);
}
