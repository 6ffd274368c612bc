/* The geometry of sliding windows, which convolution and pooling share. */
#ifndef TW_OPS_WINDOW_H
#define TW_OPS_WINDOW_H

#include "core/graph/graph.h"

/* The spatial axes follow the axes of examples and of channels. */
#define TW_FIRST_SPATIAL_AXIS 2

/* ---- For builders ---- */

/* With the entries past its rank zeroed. */
tw_window tw_window_canonical(const tw_window *window);
/* Copies as many spatial sizes as the window has axes, or fewer if that rank is out of range. */
void tw_window_copy_sizes(const tw_window *window, const int64_t *sizes, int64_t *out_sizes);

/* ---- For shape rules. A check that gives false has failed the graph. ---- */

/* Checks the window, that the first input is floats of the rank that it implies, and that the
 * window fits input_sizes. */
bool tw_expect_window(const tw_node *node, const tw_window *window, const int64_t *input_sizes);

/* [first, second, sizes...] */
tw_shape tw_window_shape(const tw_window *window, int64_t first, int64_t second,
                         const int64_t *sizes);
/* [first, second, positions...] */
tw_shape tw_window_output_shape(const tw_window *window, int64_t first, int64_t second,
                                const int64_t *input_sizes);

/* ---- For evaluators. A plane is the spatial part of one example's channel. ---- */

int64_t tw_plane_size(const tw_layout *layout);

/* Row-major positions in an input plane and in an output plane, which one tap connects. */
typedef struct tw_link {
    int64_t input, output;
} tw_link;

/* A position in a row-major walk over a window's taps. */
typedef struct tw_tap {
    const tw_window *window;
    const int64_t *input_sizes;
    tw_cursor cursor;
    int64_t number;
    tw_link *links; /* one for each window in which the tap is not in the padding */
    int64_t link_count;
} tw_tap;

/* Borrows all. links has room for one for each position of an output plane. Walk while
 * cursor.valid. */
tw_tap tw_tap_first(const tw_window *window, const int64_t *input_sizes, tw_link *links);
void tw_tap_next(tw_tap *tap);

#endif
