#include "rows/norms.h"

#include "layouts.h"
#include "rows/geometry.h"

enum {
    KNOWN_GRADIENTS = TW_NORM_DX | TW_NORM_DSCALE | TW_NORM_DBIAS,
    /* Of a block that sums the parameters' gradients: a cache line of each part. */
    SUMMED_CHANNELS = 16,
};

/* A norm has as many inputs as outputs. Its gradient takes dy and the statistics, too. */
static bool is_gradient(const tw_node_view *node)
{
    return node->input_count > node->output_count;
}

static tw_cuda_tensor wanted_output(const tw_cuda_builder *builder, size_t index)
{
    const tw_norm_attributes *attributes = builder->node->attributes;
    return attributes->wanted >> index & 1 ? tw_cuda_output(builder, index) : (tw_cuda_tensor){0};
}

tw_cuda_norm tw_cuda_norm_of(const tw_cuda_builder *builder)
{
    const tw_node_view *node = builder->node;
    const tw_norm_attributes *attributes = node->attributes;
    bool is_centered = node->output_count == 3;
    tw_cuda_norm norm = {
        .x = tw_cuda_input(builder, 0),
        .scale = tw_cuda_input(builder, 1).place,
        .epsilon = (float)attributes->epsilon,
        .preface = tw_cuda_preface_for(node->inputs[0].dtype),
    };
    if (is_gradient(node)) {
        if (is_centered)
            norm.mean = tw_cuda_input(builder, 2).place;
        norm.variance = tw_cuda_input(builder, node->input_count - 2).place;
        norm.dy = tw_cuda_input(builder, node->input_count - 1);
        norm.result = wanted_output(builder, 0);
        norm.dscale = wanted_output(builder, 1).place;
        norm.dbias = wanted_output(builder, 2).place;
    } else {
        norm.bias = tw_cuda_input(builder, 2).place;
        norm.result = tw_cuda_output(builder, 0);
        if (is_centered)
            norm.mean = tw_cuda_output(builder, 1).place;
        norm.variance = tw_cuda_output(builder, node->output_count - 1).place;
    }
    return norm;
}

bool tw_cuda_supports_norm(tw_device *device, const tw_node_view *node,
                           const tw_layout *out_like_x[3], tw_message *out_reason)
{
    const tw_norm_attributes *attributes = node->attributes;
    if (attributes->wanted & ~(uint64_t)KNOWN_GRADIENTS)
        return tw_cuda_decline(out_reason, "it does not know one of the wanted gradients");

    if (is_gradient(node))
        *out_like_x++ = &node->inputs[node->input_count - 1];
    if (!is_gradient(node) || attributes->wanted & TW_NORM_DX)
        *out_like_x++ = &node->outputs[0];
    *out_like_x = NULL;

    size_t small_inputs = node->input_count - (is_gradient(node) ? 2 : 1);
    return tw_cuda_supports_up_to_f32(device, node, out_reason) &&
           tw_cuda_supports_statistics(node->inputs + 1, small_inputs, out_reason) &&
           tw_cuda_supports_statistics(node->outputs + 1, node->output_count - 1, out_reason);
}

bool tw_cuda_norm_wants_dx(const tw_cuda_norm *norm)
{
    return tw_cuda_is_somewhere(norm->result);
}

bool tw_cuda_norm_wants_parameters(const tw_cuda_norm *norm)
{
    return norm->dscale.base != TW_CUDA_NOWHERE || norm->dbias.base != TW_CUDA_NOWHERE;
}

void tw_cuda_add_parameter_sums(tw_cuda_builder *builder, const tw_cuda_norm *norm,
                                const char *file, tw_cuda_place partials, int64_t parts,
                                int32_t channels)
{
    unsigned height = 1;
    while (height < parts && height < TW_CUDA_ROW_THREADS / SUMMED_CHANNELS)
        height *= 2;
    tw_cuda_place places[] = {partials, norm->dscale, norm->dbias};
    tw_cuda_parameter_sums_arguments arguments = {.parts = parts, .channels = channels};
    tw_cuda_launch launch = {
        .file = file,
        .preface = norm->preface,
        .function = "sum_parameter_gradients",
        .grid = {(unsigned)tw_cuda_divide_up(channels, SUMMED_CHANNELS)},
        .block = {SUMMED_CHANNELS, height},
        .places = places,
        .place_count = TW_CUDA_COUNT_OF(places),
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
}
