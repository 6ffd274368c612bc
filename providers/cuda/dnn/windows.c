#include "dnn/windows.h"

#include <limits.h>

#include "layouts.h"

tw_cuda_window tw_cuda_window_of(const tw_window *window, const tw_layout *x, const tw_layout *y)
{
    const tw_cuda_divisor one = tw_cuda_divisor_of(1);
    const int unit_axes = TW_CUDA_WINDOW_AXES - (int)window->rank;
    tw_cuda_window result = {
        .inputs = tw_cuda_extent(x, 2, x->rank),
        .outputs = tw_cuda_extent(y, 2, y->rank),
        .taps = 1,
    };
    for (int axis = 0; axis < unit_axes; axis++)
        result.axes[axis] = (tw_cuda_window_axis){one, one, one, one, one, 0};
    for (int axis = 0; axis < window->rank; axis++) {
        result.axes[unit_axes + axis] = (tw_cuda_window_axis){
            .input = tw_cuda_divisor_of(x->dims[2 + axis]),
            .output = tw_cuda_divisor_of(y->dims[2 + axis]),
            .size = tw_cuda_divisor_of(window->sizes[axis]),
            .stride = tw_cuda_divisor_of(window->strides[axis]),
            .dilation = tw_cuda_divisor_of(window->dilations[axis]),
            .pad = window->pads_begin[axis],
        };
        result.taps *= window->sizes[axis];
    }
    return result;
}

/* Returns cuDNN's share of the padding. */
static int64_t divide_padding(const tw_window *window, int axis, int64_t input,
                              tw_cuda_margins *margins)
{
    const int64_t before = window->pads_begin[axis], after = window->pads_end[axis];
    const int64_t stride = window->strides[axis];
    const int64_t reach = (window->sizes[axis] - 1) * window->dilations[axis] + 1;

    /* The pad at the end matters only for the number of outputs. */
    const int64_t travel = input + before + after - reach;
    const int64_t symmetric_travel = input + 2 * before - reach;
    if (before < reach && symmetric_travel >= 0 && symmetric_travel / stride == travel / stride)
        return before;

    const int64_t shared = tw_cuda_least(tw_cuda_least(before, after), reach - 1);
    margins->before[axis] = before - shared;
    margins->after[axis] = after - shared;
    margins->are_needed = true;
    return shared;
}

bool tw_cuda_dnn_window_of(const tw_window *window, const tw_layout *x,
                           tw_cuda_dnn_window *out_window, tw_cuda_margins *out_margins)
{
    *out_margins = (tw_cuda_margins){0};
    *out_window = (tw_cuda_dnn_window){0};
    if (window->rank == 1)
        *out_window =
            (tw_cuda_dnn_window){.rank = 1, .sizes = {1}, .strides = {1}, .dilations = {1}};

    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t input = x->dims[2 + axis];
        const int64_t padded = input + window->pads_begin[axis] + window->pads_end[axis];
        if (padded > INT_MAX || window->strides[axis] > INT_MAX ||
            window->dilations[axis] > INT_MAX)
            return false;
        const int next = out_window->rank++;
        out_window->sizes[next] = (int)window->sizes[axis];
        out_window->strides[next] = (int)window->strides[axis];
        out_window->dilations[next] = window->sizes[axis] == 1 ? 1 : (int)window->dilations[axis];
        out_window->pads[next] = (int)divide_padding(window, axis, input, out_margins);
    }
    return true;
}
