/* The ops that pick elements by position. */
#include "ops/onnx/registry.h"

/* Counts a negative position from the end, and then clamps it. */
static int64_t clamp_position(int64_t position, int64_t size, int64_t lowest, int64_t highest)
{
    if (position < 0)
        position += size;
    if (position < lowest)
        position = lowest;
    return position < highest ? position : highest;
}

/* Narrows an axis that box still holds in full. step is not 0. */
static void slice_axis(tw_box *box, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t size = box->counts[axis];
    int64_t count = 0;
    if (step > 0) {
        start = clamp_position(start, size, 0, size);
        end = clamp_position(end, size, 0, size);
        count = end > start ? (end - start - 1) / step + 1 : 0;
    } else {
        start = clamp_position(start, size, 0, size - 1);
        end = clamp_position(end, size, -1, size - 1);
        count = end < start ? (end - start + 1) / step + 1 : 0;
    }
    box->counts[axis] = count;
    box->starts[axis] = count > 0 ? start : 0;
    box->steps[axis] = count > 1 ? step : 1;
}

static void expect_one_per_start(tw_lowering *lowering, const char *name, tw_integers list,
                                 tw_integers starts)
{
    if (list.present && list.count != starts.count)
        tw_lowering_fail(lowering, "'%s' has length %zu; expected %zu, like 'starts'", name,
                         list.count, starts.count);
}

static tw_value *lower_slice(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers starts = tw_moved_integers(lowering, "starts", 1, 10);
    tw_integers ends = tw_moved_integers(lowering, "ends", 2, 10);
    tw_integers axes = tw_moved_integers(lowering, "axes", 3, 10);
    tw_integers steps = tw_resolve_integers(lowering, 4, "steps");
    if (!starts.present || !ends.present)
        return tw_lowering_fail(lowering, "'starts' and 'ends' are both required");
    expect_one_per_start(lowering, "ends", ends, starts);
    expect_one_per_start(lowering, "axes", axes, starts);
    expect_one_per_start(lowering, "steps", steps, starts);
    tw_lowering_axes(lowering, axes, x->shape.rank);

    tw_box box = tw_box_whole(x->shape);
    for (size_t i = 0; i < starts.count && !tw_lowering_failed(lowering); i++) {
        int64_t axis = axes.present ? axes.items[i] : (int64_t)i;
        int64_t step = steps.present ? steps.items[i] : 1;
        if (step == 0)
            return tw_lowering_fail(lowering, "'steps' is %s; expected no step of 0",
                                    tw_lowering_format(lowering, steps));
        slice_axis(&box, tw_lowering_axis(lowering, axis, x->shape.rank), starts.items[i],
                   ends.items[i], step);
    }
    return tw_slice(x, &box);
}

static tw_value *lower_gather(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int axis = tw_attribute_axis(lowering, "axis", 0, x->shape.rank);
    tw_value *indices = tw_checked_indices(lowering->inputs[1], x->shape.dims[axis]);
    if (indices->kind != TW_VALUE_CONSTANT || indices->shape.rank != 0 ||
        tw_lowering_failed(lowering))
        return tw_take(x, indices, axis);

    /* This is how exporters write x[i], which needs no copy. */
    int64_t index = tw_load_integer(indices->dtype, indices->data, 0);
    return tw_squeeze(tw_narrow(x, axis, index, 1), axis);
}

const tw_onnx_op tw_onnx_indexing_ops[] = {
    {"Gather", 1, {2, 2}, .lower = lower_gather},
    {"Slice", 1, {1, 5}, .lower = lower_slice, .settings = TW_INPUTS_FROM(1)},
    {0},
};
