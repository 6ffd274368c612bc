/* The view that regroups a tensor's elements into other axes, in row-major order. */
#include <inttypes.h>

#include "ops/rules.h"

static void infer_reshape(tw_node *node)
{
    tw_shape shape;
    if (!tw_expect_shape_attributes(node, &shape))
        return;
    const tw_value *x = node->inputs[0];
    if (tw_shape_count(shape) == tw_shape_count(x->shape))
        tw_node_add_output(node, x->dtype, shape);
    else
        tw_reject(node, "shape %s has %" PRId64 " elements, but the new shape %s has %" PRId64,
                  tw_shape_format(x->shape).text, tw_shape_count(x->shape),
                  tw_shape_format(shape).text, tw_shape_count(shape));
}

static void reshape_gradient(const tw_backward *backward)
{
    tw_shape shape = backward->node->inputs[0]->shape;
    backward->input_gradients[0] = tw_reshape(backward->output_gradients[0], shape);
}

/* Elements that lie equally far apart. */
typedef struct even_run {
    int64_t count, stride;
} even_run;

/* Merges as many of the axes before *end as form one run, and moves *end to the first of them. */
static even_run take_last_run(const tw_layout *layout, int *end)
{
    even_run run = {.count = 1};
    for (; *end > 0; --*end) {
        int64_t size = layout->dims[*end - 1];
        int64_t stride = layout->strides[*end - 1];
        if (run.count == 1)
            run.stride = stride;
        else if (size != 1 && stride != run.stride * run.count)
            break;
        run.count *= size;
    }
    return run;
}

/* Strides can express the new shape unless one of its axes straddles two runs of the input. */
static bool view_reshape(const tw_node *node, size_t output, const tw_layout *input,
                         tw_region *out_region)
{
    tw_layout layout = tw_layout_dense(input->dtype, node->outputs[output]->shape);
    if (tw_layout_count(input) == 0) {
        *out_region = (tw_region){.layout = layout};
        return true;
    }

    int unused_axes = input->rank;
    even_run run = {.count = 1};
    for (int axis = layout.rank - 1; axis >= 0; axis--) {
        if (run.count == 1)
            run = take_last_run(input, &unused_axes);
        int64_t size = layout.dims[axis];
        if (run.count % size != 0)
            return false;
        layout.strides[axis] = run.stride;
        run = (even_run){.count = run.count / size, .stride = run.stride * size};
    }
    *out_region = (tw_region){.layout = layout};
    return true;
}

const tw_op tw_op_reshape = {
    .name = "reshape",
    .level = TW_VIEW,
    .infer = infer_reshape,
    .gradient = reshape_gradient,
    .view = view_reshape,
};

tw_value *tw_reshape(tw_value *x, tw_shape shape)
{
    if (tw_shape_equal(x->shape, shape))
        return x;
    const tw_node *earlier = tw_producer_if(x, &tw_op_reshape);
    tw_value *source = earlier ? earlier->inputs[0] : x;
    if (tw_shape_equal(source->shape, shape))
        return source;
    return tw_apply_with_shape(&tw_op_reshape, source, shape);
}

/* A shape of this rank that holds one element. */
static tw_shape unit_shape(int rank)
{
    tw_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = 1;
    return shape;
}

static bool expect_new_axis(tw_graph *graph, int axis, int rank)
{
    if (tw_expect_supported_rank(graph, rank) && (axis < 0 || axis >= rank))
        tw_graph_fail(graph, TW_INVALID_MODEL, "a result of rank %d has no axis %d", rank, axis);
    return !tw_graph_failed(graph);
}

tw_value *tw_unsqueeze(tw_value *x, int axis)
{
    if (!expect_new_axis(x->graph, axis, x->shape.rank + 1))
        return tw_placeholder(x->graph);
    tw_shape shape = unit_shape(x->shape.rank + 1);
    for (int old = 0; old < x->shape.rank; old++)
        shape.dims[old < axis ? old : old + 1] = x->shape.dims[old];
    return tw_reshape(x, shape);
}

tw_value *tw_merge_axes_from(tw_value *x, int axis)
{
    if (!tw_expect_axis(x, axis))
        return tw_placeholder(x->graph);
    tw_shape merged =
        tw_shape_resize(x->shape, axis, tw_shape_count_between(x->shape, axis, x->shape.rank));
    merged.rank = axis + 1;
    return tw_reshape(x, merged);
}

tw_value *tw_along_axis(tw_value *vector, int axis, int rank)
{
    if (vector->shape.rank > 1)
        return tw_graph_fail(vector->graph, TW_INVALID_MODEL, "found shape %s; expected a vector",
                             tw_shape_format(vector->shape).text);
    if (!expect_new_axis(vector->graph, axis, rank))
        return tw_placeholder(vector->graph);
    int64_t count = tw_shape_count(vector->shape);
    return tw_reshape(vector, tw_shape_resize(unit_shape(rank), axis, count));
}

tw_value *tw_drop_axes(tw_value *x, tw_axes axes)
{
    if (!tw_expect_axes(x, axes))
        return tw_placeholder(x->graph);
    tw_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t size = x->shape.dims[axis];
        if (!(axes & tw_axis(axis)))
            shape.dims[shape.rank++] = size;
        else if (size != 1)
            return tw_graph_fail(x->graph, TW_INVALID_MODEL,
                                 "cannot remove axis %d of shape %s: its size is %" PRId64
                                 "; expected 1",
                                 axis, tw_shape_format(x->shape).text, size);
    }
    return tw_reshape(x, shape);
}

tw_value *tw_squeeze(tw_value *x, int axis)
{
    if (!tw_expect_axis(x, axis))
        return tw_placeholder(x->graph);
    return tw_drop_axes(x, tw_axis(axis));
}
