/* The ops that repeat a tensor or move its blocks, by way of a view with more axes. */
#include <inttypes.h>

#include "ops/onnx/registry.h"

/* ---- Tile ---- */

/* A tiled axis takes two axes of the view, and those before and after the tiled ones take one
 * each. */
enum {
    MOST_AXES_AT_ONCE = (TW_MAX_RANK - 2) / 2
};

/* Tiles the axes begin to end - 1. */
static tw_value *tile_axes(tw_value *x, const int64_t *repeats, int begin, int end)
{
    tw_shape single = TW_SHAPE(tw_shape_count_between(x->shape, 0, begin));
    tw_shape repeated = single;
    for (int axis = begin; axis < end; axis++) {
        single.dims[single.rank++] = 1;
        repeated.dims[repeated.rank++] = repeats[axis];
        single.dims[single.rank++] = repeated.dims[repeated.rank++] = x->shape.dims[axis];
    }
    int64_t inner = tw_shape_count_between(x->shape, end, x->shape.rank);
    single.dims[single.rank++] = repeated.dims[repeated.rank++] = inner;

    tw_value *copies = tw_broadcast(tw_reshape(x, single), repeated);
    if (tw_graph_failed(x->graph))
        return copies;
    tw_shape tiled = x->shape;
    for (int axis = begin; axis < end; axis++)
        tiled.dims[axis] *= repeats[axis];
    return tw_reshape(copies, tiled);
}

static tw_value *lower_tile(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int rank = x->shape.rank;
    tw_integers repeats = tw_resolve_integers(lowering, 1, "repeats");
    bool is_valid = repeats.count == (size_t)rank;
    for (size_t i = 0; i < repeats.count; i++)
        is_valid = is_valid && repeats.items[i] >= 0;
    if (!is_valid)
        return tw_lowering_fail(
            lowering, "'repeats' is %s; expected a count of 0 or more for each axis of %s",
            tw_lowering_format(lowering, repeats), tw_shape_format(x->shape).text);

    for (int begin = 0; begin < rank && !tw_lowering_failed(lowering); begin += MOST_AXES_AT_ONCE) {
        int end = begin + MOST_AXES_AT_ONCE;
        x = tile_axes(x, repeats.items, begin, end < rank ? end : rank);
    }
    return x;
}

/* ---- DepthToSpace and SpaceToDepth ---- */

typedef struct image_blocks {
    int64_t batch, channels, height, width; /* of the input */
    int64_t side;                           /* of a block */
} image_blocks;

static bool read_blocks(tw_lowering *lowering, image_blocks *out_blocks)
{
    tw_attribute_require(lowering, "blocksize");
    int64_t side = tw_attribute_integer(lowering, "blocksize", 1);
    if (side < 1)
        tw_lowering_fail(lowering, "attribute 'blocksize' is %" PRId64 "; expected at least 1",
                         side);
    const int64_t *dims = lowering->inputs[0]->shape.dims;
    *out_blocks = (image_blocks){dims[0], dims[1], dims[2], dims[3], side};
    return tw_lowering_expect_rank(lowering, 0, 4, 4);
}

static tw_value *lower_depth_to_space(tw_lowering *lowering)
{
    static const char *const modes[] = {"DCR", "CRD", NULL};
    bool block_is_outermost = tw_attribute_choice(lowering, "mode", modes) == 0;
    image_blocks in;
    if (!read_blocks(lowering, &in))
        return NULL;
    int64_t side = in.side;
    if (in.channels % side != 0 || in.channels / side % side != 0)
        return tw_lowering_fail(lowering,
                                "the input has %" PRId64
                                " channels; expected a multiple of %" PRId64
                                " squared, the size of a block",
                                in.channels, side);

    tw_value *x = lowering->inputs[0];
    int64_t channels = in.channels / side / side;
    if (block_is_outermost) {
        x = tw_reshape(x, TW_SHAPE(in.batch, side, side, channels, in.height, in.width));
        x = tw_transpose(x, (int[]){0, 3, 4, 1, 5, 2});
    } else {
        x = tw_reshape(x, TW_SHAPE(in.batch, channels, side, side, in.height, in.width));
        x = tw_transpose(x, (int[]){0, 1, 4, 2, 5, 3});
    }
    if (tw_lowering_failed(lowering))
        return NULL;
    return tw_reshape(x, TW_SHAPE(in.batch, channels, in.height * side, in.width * side));
}

static tw_value *lower_space_to_depth(tw_lowering *lowering)
{
    image_blocks in;
    if (!read_blocks(lowering, &in))
        return NULL;
    tw_value *x = lowering->inputs[0];
    int64_t side = in.side;
    if (in.height % side != 0 || in.width % side != 0)
        return tw_lowering_fail(lowering,
                                "the input has shape %s; expected a height and width that are "
                                "multiples of the block size %" PRId64,
                                tw_shape_format(x->shape).text, side);

    int64_t height = in.height / side;
    int64_t width = in.width / side;
    x = tw_reshape(x, TW_SHAPE(in.batch, in.channels, height, side, width, side));
    x = tw_transpose(x, (int[]){0, 3, 5, 1, 2, 4});
    if (tw_lowering_failed(lowering))
        return NULL;
    return tw_reshape(x, TW_SHAPE(in.batch, side * side * in.channels, height, width));
}

const tw_onnx_op tw_onnx_block_ops[] = {
    {"DepthToSpace", 1, {1, 1}, .lower = lower_depth_to_space},
    {"SpaceToDepth", 1, {1, 1}, .lower = lower_space_to_depth},
    {"Tile", 1, {2, 2}, .lower = lower_tile, .settings = TW_INPUT_BIT(1)},
    {0},
};
