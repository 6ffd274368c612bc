/* Dropout, which draws its mask anew instead of keeping it. */
#include "kernels/dropout.h"
#include "elementwise/elementwise.h"
#include "elementwise/map.h"
#include "layouts.h"

enum {
    THREADS = 256
};

/* One draw serves four neighbours in row-major order, so other orders are better copied first. */
static bool supports_dropout(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return tw_cuda_supports_up_to_f32(device, node, out_reason) &&
           tw_cuda_supports_dense(device, node, out_reason);
}

static void build_dropout(tw_cuda_builder *builder)
{
    const tw_dropout_attributes *attributes = builder->node->attributes;
    tw_cuda_tensor x = tw_cuda_input(builder, 0);
    const tw_cuda_place places[] = {x.place, tw_cuda_input(builder, 1).place,
                                    tw_cuda_output(builder, 0).place};
    tw_cuda_dropout_arguments arguments = {
        .count = tw_cuda_count(&x.layout),
        .stream = attributes->stream,
        .ratio = (float)attributes->ratio,
        .scale = (float)(1 / (1 - attributes->ratio)),
    };
    int64_t per_block = THREADS * tw_cuda_pack_size(x.layout.dtype);
    tw_cuda_launch launch = {
        .file = "dropout.cu",
        .preface = tw_cuda_preface_for(x.layout.dtype),
        .function = "dropout",
        .grid = {tw_cuda_block_count(builder, arguments.count, per_block)},
        .block = {THREADS},
        .places = places,
        .place_count = TW_CUDA_COUNT_OF(places),
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
}

TW_CUDA_KERNEL(tw_cuda_dropout_kernel, TW_OP_DROPOUT, supports_dropout, build_dropout);
