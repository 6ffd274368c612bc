#include "tests/cpu/windows.h"

#include <string.h>

tw_windowed tw_windowed_square(int64_t channels, int64_t side, int64_t taps, int64_t stride,
                               int64_t pad)
{
    return (tw_windowed){
        .window = {2, {taps, taps}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}},
        .input_sizes = {side, side},
        .images = 1,
        .groups = 1,
        .channels = channels,
        .filters = channels,
    };
}

static tw_value *input(tw_graph *graph, tw_dtype dtype, int64_t first, int64_t second,
                       const tw_window *window, const int64_t *spatial_sizes)
{
    tw_shape shape = {2 + (int)window->rank, {first, second}};
    memcpy(&shape.dims[2], spatial_sizes, (size_t)window->rank * sizeof *spatial_sizes);
    return tw_direct_input(graph, dtype, shape);
}

static tw_direct_case conv_case(tw_windowed_op op, tw_value *x, const tw_windowed *sizes)
{
    const tw_window *window = &sizes->window;
    int64_t groups = sizes->groups;
    tw_value *w =
        input(x->graph, x->dtype, groups * sizes->filters, sizes->channels, window, window->sizes);
    tw_value *y = tw_conv(x, w, window, groups);
    int64_t taps = tw_shape_count_between(w->shape, 2, w->shape.rank);
    if (op == TW_WINDOWED_CONV)
        return tw_direct_case_of(y, sizes->channels * taps);
    if (op == TW_WINDOWED_CONV_INPUT_GRADIENT)
        return tw_direct_case_of(tw_conv_input_gradient(y, w, window, groups, sizes->input_sizes),
                                 sizes->filters * taps);
    int64_t positions = tw_shape_count_between(y->shape, 2, y->shape.rank);
    return tw_direct_case_of(tw_conv_weight_gradient(x, y, window, groups),
                             sizes->images * positions);
}

/* Only a pooling's gradient rule builds the ops of its gradient. */
static tw_value *pool_gradient(tw_value *y)
{
    tw_value *dx = NULL;
    y->producer->op->gradient(&(tw_backward){y->producer, &y, (bool[]){true}, &dx});
    return dx;
}

static tw_direct_case pool_case(tw_windowed_op op, tw_value *x, const tw_window *window)
{
    bool takes_maximum = op == TW_WINDOWED_MAX_POOL || op == TW_WINDOWED_MAX_POOL_GRADIENT;
    bool is_forward = op == TW_WINDOWED_MAX_POOL || op == TW_WINDOWED_MEAN_POOL;
    tw_value *y = tw_pool(takes_maximum ? TW_POOL_MAX : TW_POOL_MEAN, x, window);
    TW_ASSERT_OK(tw_graph_take_status(x->graph));
    tw_direct_case test = tw_direct_case_of(is_forward ? y : pool_gradient(y), 0);
    test.has_ties = takes_maximum;
    return test;
}

tw_direct_case tw_windowed_case(tw_graph *graph, tw_windowed_op op, tw_dtype dtype,
                                const tw_windowed *sizes)
{
    tw_value *x = input(graph, dtype, sizes->images, sizes->groups * sizes->channels,
                        &sizes->window, sizes->input_sizes);
    return op < TW_WINDOWED_MAX_POOL ? conv_case(op, x, sizes) : pool_case(op, x, &sizes->window);
}

void tw_make_channels_last(tw_layout *layout)
{
    layout->strides[1] = 1;
    for (int axis = 2; axis < layout->rank; axis++)
        layout->strides[axis] *= layout->dims[1];
    tw_layout_normalize(layout);
}
