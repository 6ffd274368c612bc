/* Tests of a step's data that run on its device. */
#include <inttypes.h>

#include "core/graph/fold.h"
#include "ops/rules.h"

void tw_check_each(tw_value *values, tw_value *valid, const char *subject, const char *expected)
{
    tw_graph *graph = values->graph;
    /* The marker of success is itself a possible value, which is reported as its neighbour. */
    tw_value *reportable =
        tw_maximum(tw_cast(values, TW_I64), tw_integer(graph, TW_I64, TW_NO_OFFENDER + 1));
    tw_value *offenders = tw_select(valid, tw_integer(graph, TW_I64, TW_NO_OFFENDER), reportable);
    tw_value *offender = tw_reduce_all(TW_REDUCE_MAX, offenders);
    if (tw_graph_failed(graph))
        return;

    tw_scalar known;
    if (!tw_value_is_uniform(offender, &known))
        tw_graph_add_check(offender, subject, expected);
    else if (known.integer != TW_NO_OFFENDER)
        tw_graph_fail(graph, TW_INVALID_MODEL, "%s %" PRId64 " is out of range; expected %s",
                      subject, known.integer, expected);
}

tw_value *tw_in_range(tw_value *x, int64_t begin, int64_t end)
{
    return tw_and(tw_less_equal(tw_integer(x->graph, TW_I64, begin), x),
                  tw_less(x, tw_integer(x->graph, TW_I64, end)));
}

tw_value *tw_checked_indices(tw_value *indices, int64_t size)
{
    tw_graph *graph = indices->graph;
    if (!tw_dtype_is_integer(indices->dtype))
        return tw_graph_fail(graph, TW_INVALID_MODEL, "the indices are %s; expected integers",
                             tw_dtype_name(indices->dtype));
    if (!tw_expect_valid_shape(graph, TW_SHAPE(size)))
        return tw_placeholder(graph);

    /* A u64 that the cast makes negative must not count from the end. */
    int64_t lowest = tw_dtype_is_signed(indices->dtype) ? -size : 0;
    const char *expected = "no index, since the axis is empty";
    if (size > 0)
        expected = tw_graph_format(graph, "%" PRId64 " to %" PRId64, lowest, size - 1);

    tw_value *wide = tw_cast(indices, TW_I64);
    tw_check_each(wide, tw_in_range(wide, lowest, size), "index", expected);
    tw_value *from_end = tw_add(wide, tw_integer(graph, TW_I64, size));
    return tw_select(tw_less(wide, tw_like(wide, 0)), from_end, wide);
}
