#include "dnn/packing.h"

#include "layouts.h"

static bool is_image(const tw_layout *layout)
{
    return layout->rank >= 2;
}

static bool all_images(const tw_node_view *node, bool (*has_order)(const tw_layout *layout))
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tw_layout *layout = tw_cuda_operand_layout(node, i);
        if (!(is_image(layout) ? has_order(layout) : tw_cuda_is_dense(layout)))
            return false;
    }
    return true;
}

bool tw_cuda_are_images_dense(const tw_node_view *node)
{
    return all_images(node, tw_cuda_is_dense);
}

bool tw_cuda_supports_images(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (!tw_cuda_are_images_dense(node) && !all_images(node, tw_cuda_is_channels_last))
        return tw_cuda_decline(out_reason, "its operands must be all dense or all channels-last");
    return tw_cuda_supports_any(device, node, out_reason);
}

int64_t tw_cuda_image_pack_size(const tw_cuda_builder *builder, int64_t run)
{
    const tw_node_view *node = builder->node;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tw_cuda_place place = {.base = TW_CUDA_OPERAND, .operand = (int32_t)i};
        if (is_image(tw_cuda_operand_layout(node, i)) &&
            tw_cuda_alignment(builder, place) < TW_CUDA_PACK_BYTES)
            return 1;
    }
    const int64_t size = tw_cuda_pack_size(node->inputs[0].dtype);
    return run % size == 0 ? size : 1;
}
