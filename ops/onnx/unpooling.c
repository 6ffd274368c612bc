/* Ops that put the contents of windows back into an image. */
#include <inttypes.h>

#include "ops/onnx/registry.h"
#include "ops/onnx/window.h"

/* Adds zeros at the end of each axis, up to the shape that the third input asks for. */
static tw_value *pad_to_output_shape(tw_lowering *lowering, tw_value *y)
{
    tw_integers sizes = tw_resolve_integers(lowering, 2, "output_shape");
    if (!sizes.present)
        return y;
    tw_shape shape = tw_lowering_shape(lowering, sizes);
    int64_t before[TW_MAX_RANK] = {0};
    int64_t after[TW_MAX_RANK] = {0};
    bool fits = shape.rank == y->shape.rank;
    for (int axis = 0; axis < shape.rank && fits; axis++) {
        after[axis] = shape.dims[axis] - y->shape.dims[axis];
        fits = after[axis] >= 0;
    }
    if (!fits)
        return tw_lowering_fail(lowering, "'output_shape' is %s; expected at least %s",
                                tw_shape_format(shape).text, tw_shape_format(y->shape).text);
    return tw_pad(y, tw_like(y, 0), before, after);
}

/* As ONNX's tests require, the indices count through the shape that the attributes imply, even if
 * the output is larger. */
static tw_value *lower_max_unpool(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_shape shape = x->shape;
    tw_window window;
    if (!tw_lowering_transposed_window(lowering, NULL, &window, shape.dims + 2))
        return NULL;
    shape = tw_lowering_shape(lowering, (tw_integers){shape.dims, (size_t)shape.rank, true});
    if (!tw_lowering_expect_shape(lowering, 1, x->shape))
        return NULL;

    tw_shape flat = TW_SHAPE(tw_shape_count(x->shape));
    int64_t count = tw_shape_count(shape);
    tw_value *indices = tw_cast(tw_reshape(lowering->inputs[1], flat), TW_I64);
    tw_check_each(indices, tw_in_range(indices, 0, count), "index",
                  tw_graph_format(x->graph, "0 to %" PRId64, count - 1));
    tw_value *zeros = tw_full(x->graph, x->dtype, TW_SHAPE(count), 0);
    tw_value *y = tw_scatter(TW_COMBINE_REPLACE, zeros, indices, tw_reshape(x, flat), 0);
    return pad_to_output_shape(lowering, tw_reshape(y, shape));
}

/* Reads the image's spatial sizes, and the window that cuts it into blocks. */
static bool read_blocks(tw_lowering *lowering, tw_shape *out_plane, tw_window *out_window)
{
    *out_plane = tw_lowering_shape(lowering, tw_resolve_integers(lowering, 1, "image_shape"));
    tw_integers block = tw_resolve_integers(lowering, 2, "block_shape");
    if (block.count == 0 || block.count != (size_t)out_plane->rank)
        tw_lowering_fail(lowering,
                         "'image_shape' is %s and 'block_shape' is %s; expected a size in both "
                         "for each spatial axis",
                         tw_shape_format(*out_plane).text, tw_lowering_format(lowering, block));
    return !tw_lowering_failed(lowering) && tw_lowering_block_window(lowering, block, out_window);
}

static tw_value *lower_col2im(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_shape plane;
    tw_window window;
    if (!read_blocks(lowering, &plane, &window))
        return NULL;
    tw_value *offsets = tw_window_offsets(x->graph, &window, plane.dims);
    if (!tw_lowering_expect_rank(lowering, 0, 3, 3))
        return NULL;

    int64_t blocks = tw_shape_count_between(offsets->shape, 0, plane.rank);
    int64_t taps = tw_shape_count_between(offsets->shape, plane.rank, 2 * plane.rank);
    if (x->shape.dims[1] % taps != 0 || x->shape.dims[2] != blocks)
        return tw_lowering_fail(lowering,
                                "input '%s' has shape %s; expected [examples, a multiple of "
                                "%" PRId64 ", %" PRId64 "]",
                                lowering->node->input[0], tw_shape_format(x->shape).text, taps,
                                blocks);

    tw_shape image = {2 + plane.rank, {x->shape.dims[0], x->shape.dims[1] / taps}};
    for (int axis = 0; axis < plane.rank; axis++)
        image.dims[2 + axis] = plane.dims[axis];
    tw_shape columns = TW_SHAPE(image.dims[0], image.dims[1], taps * blocks);
    offsets = tw_swap_axes(tw_reshape(offsets, TW_SHAPE(blocks, taps)), 0, 1);
    offsets = tw_broadcast(tw_reshape(offsets, TW_SHAPE(taps * blocks)), columns);
    tw_value *zeros = tw_full(x->graph, x->dtype,
                              TW_SHAPE(image.dims[0], image.dims[1], tw_shape_count(plane)), 0);
    return tw_reshape(tw_scatter(TW_COMBINE_ADD, zeros, offsets, tw_reshape(x, columns), 2), image);
}

const tw_onnx_op tw_onnx_unpooling_ops[] = {
    {"Col2Im", 18, {3, 3}, .lower = lower_col2im},
    {"MaxUnpool", 9, {2, 3}, .lower = lower_max_unpool},
    {0},
};
