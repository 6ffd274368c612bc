#include "dnn/general/geometry.h"

#include "dnn/strides.h"

static tw_window_axis axis_from_end(const tw_problem *problem, int distance)
{
    const tw_window *window = &problem->window;
    int64_t axis = window->rank - 1 - distance;
    if (axis < 0)
        return (tw_window_axis){.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
    return (tw_window_axis){
        .inputs = problem->operands[problem->x].dims[2 + axis],
        .outputs = problem->operands[problem->y].dims[2 + axis],
        .taps = window->sizes[axis],
        .stride = window->strides[axis],
        .dilation = window->dilations[axis],
        .pad = window->pads_begin[axis],
    };
}

tw_geometry tw_geometry_of(const tw_problem *problem)
{
    return (tw_geometry){
        .depth = axis_from_end(problem, 2),
        .height = axis_from_end(problem, 1),
        .width = axis_from_end(problem, 0),
        .inputs = tw_count_from(&problem->operands[problem->x], 2),
        .outputs = tw_count_from(&problem->operands[problem->y], 2),
    };
}
