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

static void read_sizes(tw_lowering *lowering, const tw_value *weights, tw_window *window)
{
    tw_integers sizes = tw_attribute_integers(lowering, "kernel_shape");
    if (sizes.count == 0 && !weights)
        tw_lowering_fail(lowering, "attribute 'kernel_shape' is required but missing");
    if (sizes.count == 0 && weights)
        sizes = (tw_integers){weights->shape.dims + 2, (size_t)window->rank, true};
    read_list(lowering, "kernel_shape", sizes, window->rank, 1, window->sizes);
}

/* The distance from the first tap to just past the last. */
static int64_t extent(const tw_window *window, int axis)
{
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

/* The padding, at both ends together, that this many positions reach into. */
static int64_t padding_for(const tw_window *window, int axis, int64_t size, int64_t positions)
{
    int64_t padding = (positions - 1) * window->strides[axis] + extent(window, axis) - size;
    return padding > 0 ? padding : 0;
}

static void read_pads(tw_lowering *lowering, const int64_t *input_sizes, tw_window *window)
{
    int64_t pads[2 * TW_MAX_SPATIAL_RANK] = {0};
    auto_pad mode = read_auto_pad(lowering);
    if (mode == NOT_SET)
        read_attribute(lowering, "pads", 2 * window->rank, 0, pads);
    if (tw_lowering_failed(lowering))
        return;

    for (int axis = 0; axis < window->rank; axis++) {
        window->pads_begin[axis] = pads[axis];
        window->pads_end[axis] = pads[window->rank + axis];
        if (mode == SAME_UPPER || mode == SAME_LOWER) {
            int64_t stride = window->strides[axis];
            int64_t positions = (input_sizes[axis] + stride - 1) / stride;
            int64_t padding = padding_for(window, axis, input_sizes[axis], positions);
            window->pads_begin[axis] = mode == SAME_UPPER ? padding / 2 : padding - padding / 2;
            window->pads_end[axis] = padding - window->pads_begin[axis];
        }
    }
}

bool tw_lowering_window(tw_lowering *lowering, const tw_value *weights, tw_window *out_window)
{
    const tw_shape *shape = &lowering->inputs[0]->shape;
    if (!tw_lowering_expect_rank(lowering, 0, 3, TW_MAX_RANK))
        return false;
    if (weights && !tw_lowering_expect_rank(lowering, 1, shape->rank, shape->rank))
        return false;
    int rank = shape->rank - 2;
    if (rank > TW_MAX_SPATIAL_RANK) {
        tw_graph_fail(lowering->graph, TW_UNSUPPORTED,
                      "the input has %d spatial axes; at most %d are supported", rank,
                      TW_MAX_SPATIAL_RANK);
        return false;
    }

    *out_window = (tw_window){.rank = rank};
    read_sizes(lowering, weights, out_window);
    read_attribute(lowering, "strides", rank, 1, out_window->strides);
    read_attribute(lowering, "dilations", rank, 1, out_window->dilations);
    read_pads(lowering, shape->dims + 2, out_window);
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
