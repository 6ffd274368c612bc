/* GELU and its gradient. */
#include <stdio.h>

#include "elementwise/elementwise.h"
#include "elementwise/map.h"
#include "layouts.h"

/* The gradient is told by its second input. */
static void build_gelu(tw_cuda_builder *builder)
{
    const tw_gelu_attributes *attributes = builder->node->attributes;
    size_t input_count = builder->node->input_count;
    tw_cuda_tensor operands[3] = {tw_cuda_input(builder, 0), tw_cuda_input(builder, 1)};
    operands[input_count] = tw_cuda_output(builder, 0);

    tw_dtype dtype = operands[0].layout.dtype;
    char preface[80];
    snprintf(preface, sizeof preface, "%s constexpr bool USES_TANH = %s;",
             tw_cuda_preface_for(dtype), attributes->uses_tanh ? "true" : "false");
    tw_cuda_map map = {
        .file = "gelu.cu",
        .preface = preface,
        .function = input_count == 1 ? "gelu" : "gelu_gradient",
        .pack_size = tw_cuda_pack_size(dtype),
        .operands = operands,
        .operand_count = input_count + 1,
    };
    tw_cuda_add_map(builder, &map);
}

TW_CUDA_KERNEL(tw_cuda_gelu_kernel, TW_OP_GELU, tw_cuda_supports_up_to_f32, build_gelu);
TW_CUDA_KERNEL(tw_cuda_gelu_gradient_kernel, TW_OP_GELU_GRADIENT, tw_cuda_supports_up_to_f32,
               build_gelu);
