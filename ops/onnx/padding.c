/* The ops that add or remove margins. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

/* For each axis. A negative amount crops. */
typedef struct margins {
    int64_t before[TW_MAX_RANK];
    int64_t after[TW_MAX_RANK];
} margins;

/* The axes that a list of amounts applies to, in its order. */
typedef struct axis_list {
    int items[TW_MAX_RANK];
    size_t count;
} axis_list;

/* Without a list, all axes. Empty on failure. */
static axis_list listed_axes(tw_lowering *lowering, tw_integers listed)
{
    int rank = lowering->inputs[0]->shape.rank;
    tw_lowering_axes(lowering, listed, rank);
    if (tw_lowering_failed(lowering))
        return (axis_list){0};

    axis_list axes = {.count = listed.present ? listed.count : (size_t)rank};
    for (size_t i = 0; i < axes.count; i++)
        axes.items[i] = listed.present ? tw_lowering_axis(lowering, listed.items[i], rank) : (int)i;
    return axes;
}

/* ---- Pad ---- */

typedef enum pad_mode {
    CONSTANT,
    REFLECT,
    EDGE,
    WRAP,
} pad_mode;

static const char *const mode_names[] = {
    [CONSTANT] = "constant", [REFLECT] = "reflect", [EDGE] = "edge", [WRAP] = "wrap", NULL,
};

static margins read_pads(tw_lowering *lowering)
{
    margins pads = {0};
    tw_integers amounts = tw_moved_integers(lowering, "pads", 1, 11);
    axis_list axes = listed_axes(lowering, tw_resolve_integers(lowering, 3, "axes"));
    if (!amounts.present)
        tw_lowering_fail(lowering, "'pads' is required but missing");
    if (amounts.count != 2 * axes.count) {
        tw_lowering_fail(lowering, "'pads' is %s; expected two amounts for each of %zu axes",
                         tw_lowering_format(lowering, amounts), axes.count);
        return pads;
    }
    for (size_t i = 0; i < axes.count; i++) {
        pads.before[axes.items[i]] = amounts.items[i];
        pads.after[axes.items[i]] = amounts.items[axes.count + i];
    }
    return pads;
}

static tw_value *read_fill(tw_lowering *lowering)
{
    const tw_value *x = lowering->inputs[0];
    if (!tw_moved_to_input(lowering, "value", 2, 11))
        return tw_like(x, tw_attribute_real(lowering, "value", 0));
    return tw_lowering_optional_input(lowering, 2) ? tw_lowering_scalar(lowering, 2)
                                                   : tw_like(x, 0);
}

/* The positions in an axis of this size, at least 1, whose elements a mode puts at other positions,
 * however far outside it they are. */
static tw_value *source_positions(pad_mode mode, tw_value *positions, int64_t size)
{
    tw_graph *graph = positions->graph;
    if (mode == EDGE || size == 1)
        return tw_minimum(tw_maximum(positions, tw_like(positions, 0)),
                          tw_integer(graph, TW_I64, size - 1));

    tw_value *period = tw_integer(graph, TW_I64, mode == WRAP ? size : 2 * (size - 1));
    tw_value *signed_phase = tw_binary(TW_EW_REMAINDER, positions, period);
    tw_value *phase = tw_binary(TW_EW_REMAINDER, tw_add(signed_phase, period), period);
    return mode == WRAP ? phase : tw_minimum(phase, tw_subtract(period, phase));
}

/* Adds margins, which are not negative, of an axis's own elements. */
static tw_value *extend_axis(tw_lowering *lowering, pad_mode mode, tw_value *x, int axis,
                             int64_t before, int64_t after)
{
    int64_t size = x->shape.dims[axis];
    if (size == 0)
        return tw_lowering_fail(lowering, "axis %d has no elements for the mode '%s' to repeat",
                                axis, mode_names[mode]);
    if (before > INT64_MAX - size - after)
        return tw_lowering_fail(lowering,
                                "pads of %" PRId64 " and %" PRId64 " make axis %d too long", before,
                                after, axis);
    tw_value *positions =
        tw_subtract(tw_iota(x->graph, before + size + after), tw_integer(x->graph, TW_I64, before));
    return tw_take(x, source_positions(mode, positions, size), axis);
}

/* Cropping comes first, as in ONNX Runtime, so what is cropped is not repeated. */
static tw_value *pad_with_own_elements(tw_lowering *lowering, pad_mode mode, const margins *pads)
{
    tw_value *x = lowering->inputs[0];
    int rank = x->shape.rank;
    margins crops = {0};
    for (int axis = 0; axis < rank; axis++) {
        crops.before[axis] = pads->before[axis] < 0 ? pads->before[axis] : 0;
        crops.after[axis] = pads->after[axis] < 0 ? pads->after[axis] : 0;
    }
    x = tw_pad(x, tw_like(x, 0), crops.before, crops.after);

    /* The last axis is the dearest, since it has no whole rows, so it goes while x is smallest. */
    for (int axis = rank - 1; axis >= 0 && !tw_lowering_failed(lowering); axis--) {
        int64_t before = pads->before[axis] - crops.before[axis];
        int64_t after = pads->after[axis] - crops.after[axis];
        if (before > 0 || after > 0)
            x = extend_axis(lowering, mode, x, axis, before, after);
    }
    return x;
}

static tw_value *lower_pad(tw_lowering *lowering)
{
    pad_mode mode = (pad_mode)tw_attribute_choice(lowering, "mode", mode_names);
    margins pads = read_pads(lowering);
    if (mode != CONSTANT)
        return pad_with_own_elements(lowering, mode, &pads);
    return tw_pad(lowering->inputs[0], read_fill(lowering), pads.before, pads.after);
}

/* ---- CenterCropPad ---- */

static tw_value *lower_center_crop_pad(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_integers sizes = tw_resolve_integers(lowering, 1, "shape");
    tw_shape target = tw_lowering_shape(lowering, sizes);
    axis_list axes = listed_axes(lowering, tw_attribute_integers(lowering, "axes"));
    if (sizes.count != axes.count)
        return tw_lowering_fail(lowering, "'shape' is %s; expected a size for each of %zu axes",
                                tw_lowering_format(lowering, sizes), axes.count);

    /* The odd element of a margin, whether it is added or removed, is at the end. */
    margins pads = {0};
    for (size_t i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        int64_t growth = target.dims[i] - x->shape.dims[axis];
        pads.before[axis] = growth / 2;
        pads.after[axis] = growth - growth / 2;
    }
    return tw_pad(x, tw_like(x, 0), pads.before, pads.after);
}

const tw_onnx_op tw_onnx_padding_ops[] = {
    {"CenterCropPad", 18, {2, 2}, .lower = lower_center_crop_pad, .settings = TW_INPUT_BIT(1)},
    {"Pad", 1, {1, 4}, .lower = lower_pad, .settings = TW_INPUTS_FROM(1)},
    {0},
};
