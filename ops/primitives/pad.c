/* Padding and shifting, as a slice inserted into a uniform tensor. */
#include <inttypes.h>

#include "ops/rules.h"

/* How many of an axis's elements an amount of padding crops. */
static int64_t cropped_count(int64_t amount, int64_t size)
{
    if (amount >= 0)
        return 0;
    return amount < -size ? size : -amount;
}

tw_value *tw_pad(tw_value *x, tw_value *fill, const int64_t *before, const int64_t *after)
{
    if (tw_graph_failed(x->graph))
        return tw_placeholder(x->graph);
    if (fill->dtype != x->dtype || tw_shape_count(fill->shape) != 1)
        return tw_graph_fail(
            x->graph, TW_INVALID_MODEL, "the padding value is %s %s; expected one %s",
            tw_dtype_name(fill->dtype), tw_shape_format(fill->shape).text, tw_dtype_name(x->dtype));

    tw_shape padded = x->shape;
    tw_box kept = tw_box_whole(x->shape);
    tw_box place = kept;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t size = x->shape.dims[axis];
        int64_t growth;
        if (__builtin_add_overflow(before[axis], after[axis], &growth) ||
            __builtin_add_overflow(size, growth, &padded.dims[axis]) || padded.dims[axis] < 0)
            return tw_graph_fail(x->graph, TW_INVALID_MODEL,
                                 "pads of %" PRId64 " and %" PRId64
                                 " leave axis %d of shape %s without a valid size",
                                 before[axis], after[axis], axis, tw_shape_format(x->shape).text);

        kept.starts[axis] = cropped_count(before[axis], size);
        int64_t count = size - kept.starts[axis] - cropped_count(after[axis], size);
        kept.counts[axis] = place.counts[axis] = count > 0 ? count : 0;
        place.starts[axis] = before[axis] > 0 ? before[axis] : 0;
    }
    tw_value *background = tw_broadcast(tw_reshape(fill, TW_SCALAR_SHAPE), padded);
    return tw_insert(background, tw_slice(x, &kept), &place);
}

tw_value *tw_shift(tw_value *x, int axis, int64_t distance, double fill)
{
    if (!tw_expect_axis(x, axis))
        return tw_placeholder(x->graph);
    int64_t size = x->shape.dims[axis];
    if (distance <= -size || distance >= size)
        return tw_full(x->graph, x->dtype, x->shape, fill);

    int64_t before[TW_MAX_RANK] = {0};
    int64_t after[TW_MAX_RANK] = {0};
    before[axis] = distance;
    after[axis] = -distance;
    return tw_pad(x, tw_like(x, fill), before, after);
}
