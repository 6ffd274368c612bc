#include "ops/onnx/window.h"

#include <inttypes.h>

/* Bounds every number of a window, so that products of two cannot overflow. */
#define LARGEST_SETTING INT32_MAX

typedef enum auto_pad {
    NOT_SET,
    VALID,
    SAME_UPPER,
    SAME_LOWER,
} auto_pad;

static auto_pad read_auto_pad(tw_lowering *lowering)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    return (auto_pad)tw_attribute_choice(lowering, "auto_pad", names);
}

static bool is_same(auto_pad mode)
{
    return mode == SAME_UPPER || mode == SAME_LOWER;
}

/* Takes count numbers, each of which is at least least and defaults to it. */
static void read_list(tw_lowering *lowering, const char *name, tw_integers list, int64_t count,
                      int64_t least, int64_t *out_numbers)
{
    bool valid = list.count == 0 || list.count == (size_t)count;
    for (int64_t i = 0; i < count && valid; i++) {
        out_numbers[i] = list.count > 0 ? list.items[i] : least;
        valid = out_numbers[i] >= least && out_numbers[i] <= LARGEST_SETTING;
    }
    if (!valid)
        tw_lowering_fail(lowering,
                         "'%s' is %s; expected a list of length %" PRId64
                         " with numbers from %" PRId64 " to %d",
                         name, tw_lowering_format(lowering, list), count, least, LARGEST_SETTING);
}

static void read_attribute(tw_lowering *lowering, const char *name, int64_t count, int64_t least,
                           int64_t *out_numbers)
{
    read_list(lowering, name, tw_attribute_integers(lowering, name), count, least, out_numbers);
}

/* Everything but the padding. name is ONNX's for the sizes. */
static bool read_taps(tw_lowering *lowering, int rank, const char *name, tw_integers sizes,
                      tw_window *out_window)
{
    if (rank > TW_MAX_SPATIAL_RANK) {
        tw_graph_fail(lowering->graph, TW_UNSUPPORTED,
                      "there are %d spatial axes; at most %d are supported", rank,
                      TW_MAX_SPATIAL_RANK);
        return false;
    }
    *out_window = (tw_window){.rank = rank};
    read_list(lowering, name, sizes, rank, 1, out_window->sizes);
    read_attribute(lowering, "strides", rank, 1, out_window->strides);
    read_attribute(lowering, "dilations", rank, 1, out_window->dilations);
    return !tw_lowering_failed(lowering);
}

/* The same for a kernel, whose rank is the first input's. */
static bool read_kernel(tw_lowering *lowering, const tw_value *weights, tw_window *out_window)
{
    int rank = lowering->inputs[0]->shape.rank;
    if (!tw_lowering_expect_rank(lowering, 0, 3, TW_MAX_RANK))
        return false;
    if (weights && !tw_lowering_expect_rank(lowering, 1, rank, rank))
        return false;

    tw_integers sizes = tw_attribute_integers(lowering, "kernel_shape");
    if (sizes.count == 0 && !weights)
        tw_lowering_fail(lowering, "attribute 'kernel_shape' is required but missing");
    if (sizes.count == 0 && weights)
        sizes = (tw_integers){weights->shape.dims + 2, (size_t)rank - 2, true};
    return read_taps(lowering, rank - 2, "kernel_shape", sizes, out_window);
}

/* The distance from the first tap to just past the last. */
static int64_t extent(const tw_window *window, int axis)
{
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

int64_t tw_window_reach(const tw_window *window, int axis, int64_t positions)
{
    return (positions - 1) * window->strides[axis] + extent(window, axis);
}

/* The padding, at both ends together, that this many positions reach into. */
static int64_t padding_for(const tw_window *window, int axis, int64_t size, int64_t positions)
{
    int64_t padding = tw_window_reach(window, axis, positions) - size;
    return padding > 0 ? padding : 0;
}

static void read_pads(tw_lowering *lowering, tw_window *window)
{
    int64_t pads[2 * TW_MAX_SPATIAL_RANK] = {0};
    read_attribute(lowering, "pads", 2 * window->rank, 0, pads);
    for (int axis = 0; axis < window->rank; axis++) {
        window->pads_begin[axis] = pads[axis];
        window->pads_end[axis] = pads[window->rank + axis];
    }
}

static void divide_padding(tw_window *window, int axis, int64_t padding, auto_pad mode)
{
    window->pads_begin[axis] = mode == SAME_UPPER ? padding / 2 : padding - padding / 2;
    window->pads_end[axis] = padding - window->pads_begin[axis];
}

bool tw_lowering_window(tw_lowering *lowering, const tw_value *weights, tw_window *out_window)
{
    if (!read_kernel(lowering, weights, out_window))
        return false;
    auto_pad mode = read_auto_pad(lowering);
    if (mode == NOT_SET)
        read_pads(lowering, out_window);

    for (int axis = 0; axis < out_window->rank && is_same(mode); axis++) {
        int64_t size = lowering->inputs[0]->shape.dims[2 + axis];
        int64_t positions = (size + out_window->strides[axis] - 1) / out_window->strides[axis];
        divide_padding(out_window, axis, padding_for(out_window, axis, size, positions), mode);
    }
    return !tw_lowering_failed(lowering);
}

tw_window tw_lowering_ceil_window(tw_lowering *lowering, const tw_window *window)
{
    tw_window result = *window;
    /* With automatic padding, the specification gives both modes the same positions. */
    if (!tw_attribute_flag(lowering, "ceil_mode", false) || read_auto_pad(lowering) != NOT_SET)
        return result;

    for (int axis = 0; axis < window->rank; axis++) {
        int64_t size = lowering->inputs[0]->shape.dims[2 + axis];
        int64_t input_end = window->pads_begin[axis] + size;
        int64_t stride = window->strides[axis];
        int64_t slack = input_end + window->pads_end[axis] - extent(window, axis);
        int64_t positions = (slack + 2 * stride - 1) / stride;
        /* The last window must start inside the input or the padding before it. */
        if ((positions - 1) * stride >= input_end)
            positions--;
        if (positions > 0 && positions != tw_window_positions(window, axis, size))
            result.pads_end[axis] = padding_for(window, axis, input_end, positions);
    }
    return result;
}

/* ---- Windows that slide over the output ---- */

/* Fails unless the first input's spatial sizes can count a window's positions. */
static bool expect_positions(tw_lowering *lowering, const tw_window *window)
{
    tw_shape shape = lowering->inputs[0]->shape;
    for (int axis = 0; axis < window->rank; axis++)
        if (shape.dims[2 + axis] < 1 || shape.dims[2 + axis] > LARGEST_SETTING)
            tw_lowering_fail(
                lowering, "input '%s' has shape %s; expected spatial sizes from 1 to %d",
                lowering->node->input[0], tw_shape_format(shape).text, LARGEST_SETTING);
    return !tw_lowering_failed(lowering);
}

/* Whether the node asks for these spatial sizes, rather than leaving them to its pads. */
static bool read_requested_sizes(tw_lowering *lowering, const tw_window *window, auto_pad mode,
                                 int64_t *out_sizes)
{
    tw_integers requested = tw_attribute_integers(lowering, "output_shape");
    /* Older exporters put the numbers of examples and channels first. */
    if (requested.count == (size_t)window->rank + 2)
        requested = (tw_integers){requested.items + 2, (size_t)window->rank, true};
    if (requested.count > 0) {
        read_list(lowering, "output_shape", requested, window->rank, 1, out_sizes);
        return true;
    }
    for (int axis = 0; axis < window->rank && is_same(mode); axis++)
        out_sizes[axis] = lowering->inputs[0]->shape.dims[2 + axis] * window->strides[axis];
    return is_same(mode);
}

bool tw_lowering_transposed_window(tw_lowering *lowering, const tw_value *weights,
                                   tw_window *out_window, int64_t *out_sizes)
{
    if (!read_kernel(lowering, weights, out_window) || !expect_positions(lowering, out_window))
        return false;
    auto_pad mode = read_auto_pad(lowering);
    bool requested = read_requested_sizes(lowering, out_window, mode, out_sizes);
    if (!requested && mode == NOT_SET)
        read_pads(lowering, out_window);
    int64_t added[TW_MAX_SPATIAL_RANK] = {0};
    read_attribute(lowering, "output_padding", out_window->rank, 0, added);

    for (int axis = 0; axis < out_window->rank && !tw_lowering_failed(lowering); axis++) {
        int64_t positions = lowering->inputs[0]->shape.dims[2 + axis];
        int64_t unpadded = tw_window_reach(out_window, axis, positions) + added[axis];
        if (!requested)
            out_sizes[axis] = unpadded - out_window->pads_begin[axis] - out_window->pads_end[axis];
        else if (out_sizes[axis] < unpadded)
            divide_padding(out_window, axis, unpadded - out_sizes[axis], mode);
        if (out_sizes[axis] < 1)
            tw_lowering_fail(lowering,
                             "the pads on spatial axis %d are %" PRId64 " and %" PRId64
                             "; expected a sum below the output's size of %" PRId64,
                             axis, out_window->pads_begin[axis], out_window->pads_end[axis],
                             unpadded);
    }
    return !tw_lowering_failed(lowering);
}

bool tw_lowering_block_window(tw_lowering *lowering, tw_integers block_shape, tw_window *out_window)
{
    if (!read_taps(lowering, (int)block_shape.count, "block_shape", block_shape, out_window))
        return false;
    read_pads(lowering, out_window);
    return !tw_lowering_failed(lowering);
}

/* ---- Windows as indices ---- */

tw_value *tw_window_offsets(tw_graph *graph, const tw_window *window, const int64_t *sizes)
{
    int rank = (int)window->rank;
    tw_value *offsets = tw_integer(graph, TW_I64, 0);
    tw_value *inside = tw_integer(graph, TW_BOOL, true);
    for (int axis = 0; axis < rank; axis++) {
        int64_t positions = tw_window_positions(window, axis, sizes[axis]);
        tw_value *position = tw_along_axis(tw_iota(graph, positions), axis, 2 * rank);
        tw_value *tap = tw_along_axis(tw_iota(graph, window->sizes[axis]), rank + axis, 2 * rank);
        tw_value *start = tw_offset(tw_scale(position, (double)window->strides[axis]),
                                    (double)-window->pads_begin[axis]);
        tw_value *at = tw_add(start, tw_scale(tap, (double)window->dilations[axis]));

        inside = tw_and(inside, tw_in_range(at, 0, sizes[axis]));
        offsets = tw_add(tw_multiply(offsets, tw_integer(graph, TW_I64, sizes[axis])), at);
    }
    return tw_select(inside, offsets, tw_integer(graph, TW_I64, -1));
}
