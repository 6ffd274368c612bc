/* Batch norm, with and without a ReLU, and its gradients. The kernels of batch_norm.cu take what
 * does not suit cuDNN, or all of it if the settings say so. */
#include "dnn/batch_norm.h"

#include <stdio.h>

#include "dnn/dnn.h"
#include "dnn/packing.h"
#include "kernels/batch_norm.h"
#include "layouts.h"

#define THREADS TW_CUDA_BATCH_NORM_THREADS
/* Enough to read whole cache lines. Wider blocks would leave more parts to merge. */
#define MOST_COLUMNS_PER_BLOCK 16
/* Enough to repay the loading of a thread's channels and the merging of its results. */
#define LEAST_PACKS_PER_THREAD 8
/* Whole waves, whether the registers hold two blocks or three, and few parts to merge. */
#define BLOCKS_PER_MULTIPROCESSOR 6

/* How the passes over x divide it. */
typedef struct tiling {
    tw_cuda_batch_norm_arguments arguments;
    tw_dtype dtype;
    bool uses_packs;
    unsigned block_columns, tiles;
} tiling;

static tiling tiling_of(const tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    const tw_layout *x = &norm->x.layout;
    const int64_t channels = x->dims[1], positions = tw_cuda_extent(x, 2, x->rank);
    const int64_t members = x->dims[0] * positions;
    const bool is_channels_last = positions == 1 || !tw_cuda_are_images_dense(builder->node);
    const int64_t pack = tw_cuda_image_pack_size(builder, is_channels_last ? channels : positions);
    const int64_t rows = is_channels_last ? members : x->dims[0];
    const int64_t columns = is_channels_last ? channels / pack : channels;
    const int64_t run = is_channels_last ? 1 : positions / pack;

    unsigned block_columns = 1;
    while (is_channels_last && block_columns < columns && block_columns < MOST_COLUMNS_PER_BLOCK)
        block_columns *= 2;
    const int64_t tiles = tw_cuda_divide_up(columns, block_columns);
    const int64_t packs_per_block = THREADS / block_columns * LEAST_PACKS_PER_THREAD;
    const int64_t most_splits = tw_cuda_divide_up(rows * run, packs_per_block);
    const int64_t blocks = builder->device->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const int64_t splits = blocks > tiles ? blocks / tiles : 1;

    return (tiling){
        .arguments = {.rows = rows,
                      .columns = columns,
                      .run = tw_cuda_divisor_of(run),
                      .channels = channels,
                      .splits = (int32_t)(splits < most_splits ? splits : most_splits),
                      .is_channels_last = is_channels_last,
                      .has_relu = norm->has_relu,
                      .epsilon = (float)norm->epsilon,
                      .share = (float)(1 / (double)members)},
        .dtype = x->dtype,
        .uses_packs = pack > 1,
        .block_columns = block_columns,
        .tiles = (unsigned)tiles,
    };
}

static tw_cuda_place reserve_parts(tw_cuda_builder *builder, const tiling *tiled, size_t part_bytes)
{
    const tw_cuda_batch_norm_arguments *arguments = &tiled->arguments;
    return tw_cuda_reserve(builder, (size_t)(arguments->channels * arguments->splits) * part_bytes);
}

/* The places go to the function as one struct. */
static tw_cuda_launch launch_of(const tiling *tiled, const char *function,
                                const tw_cuda_place *places, size_t place_count)
{
    return (tw_cuda_launch){
        .file = "batch_norm.cu",
        .preface = tw_cuda_preface_for(tiled->dtype),
        .function = function,
        .places = places,
        .place_count = place_count,
        .pointer_array_length = place_count,
        .arguments = &tiled->arguments,
        .argument_bytes = sizeof tiled->arguments,
    };
}

static void add_pass(tw_cuda_builder *builder, const tiling *tiled, const char *pass,
                     const tw_cuda_place *places, size_t place_count)
{
    char function[32];
    snprintf(function, sizeof function, "%s_%s", pass, tiled->uses_packs ? "packs" : "elements");
    tw_cuda_launch launch = launch_of(tiled, function, places, place_count);
    launch.grid[0] = tiled->tiles;
    launch.grid[1] = (unsigned)tiled->arguments.splits;
    launch.block[0] = tiled->block_columns;
    launch.block[1] = THREADS / tiled->block_columns;
    tw_cuda_add_launch(builder, &launch);
}

static void add_merge(tw_cuda_builder *builder, const tiling *tiled, const char *function,
                      const tw_cuda_place *places, size_t place_count)
{
    tw_cuda_launch launch = launch_of(tiled, function, places, place_count);
    launch.grid[0] = (unsigned)tw_cuda_divide_up(tiled->arguments.channels, THREADS / TW_CUDA_WARP);
    launch.block[0] = THREADS;
    tw_cuda_add_launch(builder, &launch);
}

/* ---- Forward ---- */

static void build_forward(tw_cuda_builder *builder, bool has_relu)
{
    const tw_norm_attributes *attributes = builder->node->attributes;
    const tw_cuda_batch_norm norm = {
        .epsilon = attributes->epsilon,
        .has_relu = has_relu,
        .x = tw_cuda_input(builder, 0),
        .scale = tw_cuda_input(builder, 1),
        .bias = tw_cuda_input(builder, 2),
        .addend = tw_cuda_input(builder, 3),
        .y = tw_cuda_output(builder, 0),
        .mean = tw_cuda_output(builder, 1),
        .variance = tw_cuda_output(builder, 2),
    };
    if (tw_cuda_add_cudnn_batch_norm(builder, &norm))
        return;

    const tiling tiled = tiling_of(builder, &norm);
    const tw_cuda_place forward_operands[] = {
        norm.x.place,        norm.addend.place,
        norm.y.place,        norm.scale.place,
        norm.bias.place,     norm.mean.place,
        norm.variance.place, reserve_parts(builder, &tiled, sizeof(tw_cuda_moments)),
    };
    add_pass(builder, &tiled, "measure", forward_operands, TW_CUDA_COUNT_OF(forward_operands));
    add_merge(builder, &tiled, "finish_moments", forward_operands,
              TW_CUDA_COUNT_OF(forward_operands));
    add_pass(builder, &tiled, "normalize", forward_operands, TW_CUDA_COUNT_OF(forward_operands));
}

/* ---- Gradient ---- */

static tw_cuda_tensor wanted_output(const tw_cuda_builder *builder, size_t index)
{
    const tw_cuda_tensor output = tw_cuda_output(builder, index);
    return tw_cuda_count(&output.layout) > 0 ? output : (tw_cuda_tensor){0};
}

/* dx is made from dscale and dbias, wanted or not. */
static tw_cuda_tensor channel_output(tw_cuda_builder *builder, size_t index)
{
    const tw_cuda_tensor output = wanted_output(builder, index);
    if (tw_cuda_is_somewhere(output))
        return output;
    return tw_cuda_temporary(builder, TW_F32, 1, &builder->node->inputs[0].dims[1]);
}

static void build_backward(tw_cuda_builder *builder, bool has_relu)
{
    const tw_norm_attributes *attributes = builder->node->attributes;
    tw_cuda_batch_norm norm = {
        .epsilon = attributes->epsilon,
        .has_relu = has_relu,
        .x = tw_cuda_input(builder, 0),
        .scale = tw_cuda_input(builder, 1),
        .mean = tw_cuda_input(builder, 2),
        .variance = tw_cuda_input(builder, 3),
        .dy = tw_cuda_input(builder, 4),
        .y = tw_cuda_input(builder, 5),
        .dx = wanted_output(builder, 0),
        .daddend = wanted_output(builder, 3),
    };
    norm.dscale = channel_output(builder, 1);
    norm.dbias = channel_output(builder, 2);
    if (tw_cuda_add_cudnn_batch_norm_gradient(builder, &norm))
        return;

    const tiling tiled = tiling_of(builder, &norm);
    tw_cuda_place gradient_operands[] = {
        norm.dy.place,
        norm.y.place,
        norm.x.place,
        norm.dx.place,
        norm.daddend.place,
        norm.scale.place,
        norm.mean.place,
        norm.variance.place,
        norm.dscale.place,
        norm.dbias.place,
        reserve_parts(builder, &tiled, sizeof(tw_cuda_gradient_sums)),
    };
    add_pass(builder, &tiled, "sum_gradients", gradient_operands,
             TW_CUDA_COUNT_OF(gradient_operands));
    add_merge(builder, &tiled, "finish_gradients", gradient_operands,
              TW_CUDA_COUNT_OF(gradient_operands));
    if (!tw_cuda_is_somewhere(norm.dx))
        return;
    /* daddend now holds dy with the ReLU's mask on it, and stands in for both dy and y. */
    if (tw_cuda_is_somewhere(norm.daddend)) {
        gradient_operands[0] = norm.daddend.place;
        gradient_operands[1] = (tw_cuda_place){0};
    }
    add_pass(builder, &tiled, "propagate", gradient_operands, TW_CUDA_COUNT_OF(gradient_operands));
}

/* ---- The kernels ---- */

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (tw_cuda_count(&node->inputs[0]) == 0)
        return tw_cuda_decline(out_reason, "it takes no empty batch");
    return tw_cuda_supports_up_to_f32(device, node, out_reason) &&
           tw_cuda_supports_images(device, node, out_reason);
}

static void build_norm(tw_cuda_builder *builder)
{
    build_forward(builder, false);
}

static void build_norm_relu(tw_cuda_builder *builder)
{
    build_forward(builder, true);
}

static void build_gradient(tw_cuda_builder *builder)
{
    build_backward(builder, false);
}

static void build_relu_gradient(tw_cuda_builder *builder)
{
    build_backward(builder, true);
}

TW_CUDA_KERNEL(tw_cuda_batch_norm_kernel, TW_OP_BATCH_NORM, supports, build_norm);
TW_CUDA_KERNEL(tw_cuda_batch_norm_gradient_kernel, TW_OP_BATCH_NORM_GRADIENT, supports,
               build_gradient);
TW_CUDA_KERNEL(tw_cuda_batch_norm_relu_kernel, TW_OP_BATCH_NORM_RELU, supports, build_norm_relu);
TW_CUDA_KERNEL(tw_cuda_batch_norm_relu_gradient_kernel, TW_OP_BATCH_NORM_RELU_GRADIENT, supports,
               build_relu_gradient);
