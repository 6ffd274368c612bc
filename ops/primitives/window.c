#include "ops/primitives/window.h"

#include <inttypes.h>

#include "ops/rules.h"

/* No entry of a window is larger, so that arithmetic on them cannot overflow. */
#define LARGEST_ENTRY INT32_MAX

static int clamped_rank(const tw_window *window)
{
    return window->rank < 0 || window->rank > TW_MAX_SPATIAL_RANK ? 0 : (int)window->rank;
}

void tw_window_copy_sizes(const tw_window *window, const int64_t *sizes, int64_t *out_sizes)
{
    for (int axis = 0; axis < clamped_rank(window); axis++)
        out_sizes[axis] = sizes[axis];
}

tw_window tw_window_canonical(const tw_window *window)
{
    tw_window canonical = {.rank = window->rank};
    tw_window_copy_sizes(window, window->sizes, canonical.sizes);
    tw_window_copy_sizes(window, window->strides, canonical.strides);
    tw_window_copy_sizes(window, window->dilations, canonical.dilations);
    tw_window_copy_sizes(window, window->pads_begin, canonical.pads_begin);
    tw_window_copy_sizes(window, window->pads_end, canonical.pads_end);
    return canonical;
}

typedef struct window_entry {
    const char *name;
    int64_t value, least;
} window_entry;

/* The name is NULL if every entry for this axis is in range. */
static window_entry find_bad_entry(const tw_window *window, int axis)
{
    const window_entry entries[] = {
        {"size", window->sizes[axis], 1},
        {"stride", window->strides[axis], 1},
        {"dilation", window->dilations[axis], 1},
        {"leading pad", window->pads_begin[axis], 0},
        {"trailing pad", window->pads_end[axis], 0},
    };
    for (size_t i = 0; i < TW_COUNT_OF(entries); i++)
        if (entries[i].value < entries[i].least || entries[i].value > LARGEST_ENTRY)
            return entries[i];
    return (window_entry){0};
}

static int64_t span_of(const tw_window *window, int axis)
{
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

int64_t tw_window_positions(const tw_window *window, int axis, int64_t input_size)
{
    if (axis < 0 || axis >= TW_MAX_SPATIAL_RANK || find_bad_entry(window, axis).name ||
        !tw_shape_is_valid(TW_SHAPE(input_size)))
        return 0;
    int64_t padded_size = window->pads_begin[axis] + input_size + window->pads_end[axis];
    int64_t room = padded_size - span_of(window, axis);
    return room < 0 ? 0 : room / window->strides[axis] + 1;
}

tw_shape tw_window_shape(const tw_window *window, int64_t first, int64_t second,
                         const int64_t *sizes)
{
    tw_shape shape = {TW_FIRST_SPATIAL_AXIS + clamped_rank(window), {first, second}};
    tw_window_copy_sizes(window, sizes, &shape.dims[TW_FIRST_SPATIAL_AXIS]);
    return shape;
}

tw_shape tw_window_output_shape(const tw_window *window, int64_t first, int64_t second,
                                const int64_t *input_sizes)
{
    int64_t positions[TW_MAX_SPATIAL_RANK] = {0};
    for (int axis = 0; axis < clamped_rank(window); axis++)
        positions[axis] = tw_window_positions(window, axis, input_sizes[axis]);
    return tw_window_shape(window, first, second, positions);
}

static bool expect_window_axis(const tw_node *node, const tw_window *window, int axis,
                               int64_t input_size)
{
    window_entry bad = find_bad_entry(window, axis);
    if (bad.name)
        return tw_reject(
            node, "the window's %s on spatial axis %d is %" PRId64 "; expected %" PRId64 " to %d",
            bad.name, axis, bad.value, bad.least, LARGEST_ENTRY);
    if (tw_window_positions(window, axis, input_size) < 1)
        return tw_reject(node,
                         "a window that spans %" PRId64 " does not fit spatial axis %d, of size "
                         "%" PRId64 " with pads of %" PRId64 " and %" PRId64,
                         span_of(window, axis), axis, input_size, window->pads_begin[axis],
                         window->pads_end[axis]);
    return true;
}

bool tw_expect_window(const tw_node *node, const tw_window *window, const int64_t *input_sizes)
{
    if (window->rank < 1 || window->rank > TW_MAX_SPATIAL_RANK) {
        tw_graph_fail(node->graph, window->rank < 1 ? TW_INVALID_MODEL : TW_UNSUPPORTED,
                      "%s: the window has %" PRId64 " axes; expected 1 to %d", node->op->name,
                      window->rank, TW_MAX_SPATIAL_RANK);
        return false;
    }
    tw_shape shape = node->inputs[0]->shape;
    if (shape.rank != TW_FIRST_SPATIAL_AXIS + window->rank)
        return tw_reject(node,
                         "found shape %s for the input; expected examples, channels and %" PRId64
                         " spatial axes",
                         tw_shape_format(shape).text, window->rank);
    for (int axis = 0; axis < window->rank; axis++)
        if (!expect_window_axis(node, window, axis, input_sizes[axis]))
            return false;
    return tw_expect_float(node, 0, "the input") &&
           tw_expect_valid_shape(node->graph, tw_window_shape(window, 1, 1, window->sizes));
}

int64_t tw_plane_size(const tw_layout *layout)
{
    return tw_shape_count_between(tw_layout_shape(layout), TW_FIRST_SPATIAL_AXIS, layout->rank);
}

/* Where the tap lies in the input plane for the window at this index, or -1 in the padding. */
static int64_t input_position(const tw_tap *tap, const int64_t *index)
{
    const tw_window *window = tap->window;
    int64_t position = 0;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t start = index[TW_FIRST_SPATIAL_AXIS + axis] * window->strides[axis];
        int64_t reach = tap->cursor.index[TW_FIRST_SPATIAL_AXIS + axis] * window->dilations[axis];
        int64_t along = start + reach - window->pads_begin[axis];
        if (along < 0 || along >= tap->input_sizes[axis])
            return -1;
        position = position * tap->input_sizes[axis] + along;
    }
    return position;
}

static void list_links(tw_tap *tap)
{
    tw_shape windows = tw_window_output_shape(tap->window, 1, 1, tap->input_sizes);
    tap->link_count = 0;
    int64_t output = 0;
    for (tw_cursor at = tw_cursor_start(windows); at.valid; tw_cursor_next(&at), output++) {
        int64_t input = input_position(tap, at.index);
        if (input >= 0)
            tap->links[tap->link_count++] = (tw_link){input, output};
    }
}

tw_tap tw_tap_first(const tw_window *window, const int64_t *input_sizes, tw_link *links)
{
    tw_tap tap = {
        .window = window,
        .input_sizes = input_sizes,
        .cursor = tw_cursor_start(tw_window_shape(window, 1, 1, window->sizes)),
        .links = links,
    };
    list_links(&tap);
    return tap;
}

void tw_tap_next(tw_tap *tap)
{
    tw_cursor_next(&tap->cursor);
    tap->number++;
    if (tap->cursor.valid)
        list_links(tap);
}
