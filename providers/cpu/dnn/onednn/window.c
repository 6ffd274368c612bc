#include "dnn/onednn/window.h"

#include "dnn/strides.h"

bool tw_onednn_window_of(const tw_problem *problem, tw_onednn_window *out_window)
{
    const tw_window *window = &problem->window;
    *out_window = (tw_onednn_window){0};
    for (int axis = 0; axis < window->rank; axis++) {
        /* A dilation between no taps would only keep the fastest implementations away. */
        int64_t dilation = window->sizes[axis] == 1 ? 1 : window->dilations[axis];
        int64_t extent = (window->sizes[axis] - 1) * dilation + 1;
        if (window->pads_begin[axis] >= extent || window->pads_end[axis] >= extent)
            return false;
        if (extent > INT16_MAX || window->strides[axis] > INT16_MAX)
            return false;

        out_window->sizes[axis] = window->sizes[axis];
        out_window->strides[axis] = window->strides[axis];
        out_window->gaps[axis] = dilation - 1;
        out_window->pads_begin[axis] = window->pads_begin[axis];
        out_window->pads_end[axis] = window->pads_end[axis];
    }
    return true;
}

tw_format tw_onednn_image_format(tw_sequence *sequence, const tw_layout *layout,
                                 bool prefers_channels_last)
{
    bool channels_last =
        tw_is_channels_last(layout) && (prefers_channels_last || !tw_cpu_is_dense(layout));
    tw_layout described = channels_last ? tw_as_channels_last(layout) : tw_as_dense(layout);
    return tw_sequence_format(sequence, &described);
}
