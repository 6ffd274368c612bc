/* The ops that sort, reverse or accumulate along one axis. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

static int64_t read_k(tw_lowering *lowering)
{
    if (!tw_moved_to_input(lowering, "k", 1, 10)) {
        tw_attribute_require(lowering, "k");
        return tw_attribute_integer(lowering, "k", 0);
    }
    tw_lowering_input(lowering, 1);
    return tw_resolve_integer(lowering, 1, "K", 0);
}

/* The results are always sorted, which is also a valid answer to sorted=0. */
static tw_value *lower_top_k(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int axis = tw_attribute_axis(lowering, "axis", -1, x->shape.rank);
    bool largest = tw_attribute_flag(lowering, "largest", true);
    int64_t k = read_k(lowering);
    if (k < 0 || k > x->shape.dims[axis])
        return tw_lowering_fail(lowering,
                                "k is %" PRId64 "; expected 0 to %" PRId64 " for axis %d of %s", k,
                                x->shape.dims[axis], axis, tw_shape_format(x->shape).text);

    /* ARGMIN is no such shortcut, since it would pick a NaN that sorting puts last. */
    tw_value *indices = k == 1 && largest ? tw_reduce(TW_REDUCE_ARGMAX, x, tw_axis(axis))
                                          : tw_narrow(tw_sort_order(x, axis, largest), axis, 0, k);
    tw_lowering_set_output(lowering, 1, indices);
    return tw_gather(x, indices, axis);
}

static tw_value *lower_cumulative(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_reduction reduction = (tw_reduction)lowering->op->variant;
    int axis =
        tw_lowering_axis(lowering, tw_resolve_integer(lowering, 1, "axis", 0), x->shape.rank);
    bool reverse = tw_attribute_flag(lowering, "reverse", false);

    if (reverse)
        x = tw_flip(x, axis);
    if (tw_attribute_flag(lowering, "exclusive", false))
        x = tw_shift(x, axis, 1, reduction == TW_REDUCE_PRODUCT ? 1 : 0);
    tw_value *y = tw_scan(reduction, x, axis);
    return reverse ? tw_flip(y, axis) : y;
}

static tw_value *lower_reverse_sequence(tw_lowering *lowering)
{
    tw_graph *graph = lowering->graph;
    tw_value *x = lowering->inputs[0];
    int rank = x->shape.rank;
    tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK);
    int batch_axis = tw_attribute_axis(lowering, "batch_axis", 1, rank);
    int time_axis = tw_attribute_axis(lowering, "time_axis", 0, rank);
    if (batch_axis == time_axis)
        return tw_lowering_fail(
            lowering, "'batch_axis' and 'time_axis' are both %d; expected two axes", time_axis);
    if (!tw_lowering_expect_shape(lowering, 1, TW_SHAPE(x->shape.dims[batch_axis])))
        return NULL;

    int64_t steps = x->shape.dims[time_axis];
    tw_value *lengths = tw_along_axis(tw_cast(lowering->inputs[1], TW_I64), batch_axis, rank);
    tw_check_each(lengths, tw_in_range(lengths, 0, steps + 1), "sequence length",
                  tw_graph_format(graph, "0 to %" PRId64, steps));

    tw_value *times = tw_along_axis(tw_iota(graph, steps), time_axis, rank);
    tw_value *mirrored = tw_subtract(tw_offset(lengths, -1), times);
    tw_value *sources = tw_select(tw_less(times, lengths), mirrored, times);
    return tw_gather(x, tw_broadcast(sources, x->shape), time_axis);
}

#define CUMULATIVE(name, opset, reduction)                                      \
    {                                                                           \
        name, opset, {2, 2}, .lower = lower_cumulative, .variant = (reduction), \
                             .settings = TW_INPUT_BIT(1)                        \
    }

const tw_onnx_op tw_onnx_ordering_ops[] = {
    CUMULATIVE("CumProd", 26, TW_REDUCE_PRODUCT),
    CUMULATIVE("CumSum", 11, TW_REDUCE_SUM),
    {"ReverseSequence", 10, {2, 2}, .lower = lower_reverse_sequence},
    {"TopK", 1, {1, 2}, .lower = lower_top_k, .settings = TW_INPUT_BIT(1)},
    {0},
};
