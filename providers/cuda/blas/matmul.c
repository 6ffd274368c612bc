/* The ops that are one product each. */
#include "blas/blas.h"
#include "blas/product.h"
#include "elementwise/elementwise.h"
#include "layouts.h"

enum {
    A,
    B,
    ADDEND,
};

static void build_matmul(tw_cuda_builder *builder)
{
    tw_cuda_product product = {
        .a = tw_cuda_input(builder, A),
        .b = tw_cuda_input(builder, B),
        .c = tw_cuda_output(builder, 0),
        .addend = tw_cuda_input(builder, ADDEND),
    };
    tw_cuda_add_product(builder, product);
}

TW_CUDA_KERNEL(tw_cuda_matmul_kernel, TW_OP_MATMUL, tw_cuda_supports_any, build_matmul);

static bool supports_fused_matmul(tw_device *device, const tw_node_view *node,
                                  tw_message *out_reason)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    if (attributes->activation != TW_ACTIVATION_NONE &&
        attributes->activation != TW_ACTIVATION_RELU)
        return tw_cuda_decline(out_reason, "it does not know the activation %d",
                               (int)attributes->activation);
    if (!tw_cuda_supports_any(device, node, out_reason))
        return false;
    /* cuBLASLt adds only what has the result's type. */
    if (node->input_count > ADDEND &&
        tw_dtype_size(node->inputs[ADDEND].dtype) > tw_dtype_size(node->outputs[0].dtype))
        return tw_cuda_decline(out_reason, "it takes no addend that is wider than the result");
    return true;
}

/* cuBLASLt's epilogue is max(x, 0), with no promise for a NaN. The check for overflow relies on
 * seeing one, so this is a pass of its own. */
static void add_relu(tw_cuda_builder *builder, tw_cuda_tensor c)
{
    tw_dtype dtype = c.layout.dtype;
    const tw_instruction program[] = {
        {.opcode = TW_EW_LOAD, .dtype = dtype, .args = {0}},
        {.opcode = TW_EW_RELU, .dtype = dtype, .args = {0}},
        {.opcode = TW_EW_STORE, .dtype = dtype, .args = {1, 0}},
    };
    const tw_cuda_tensor operands[] = {c, c};
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program), operands, 1);
}

static void build_fused_matmul(tw_cuda_builder *builder)
{
    const tw_fused_matmul_attributes *attributes = builder->node->attributes;
    build_matmul(builder);
    if (attributes->activation == TW_ACTIVATION_RELU)
        add_relu(builder, tw_cuda_output(builder, 0));
}

TW_CUDA_KERNEL(tw_cuda_fused_matmul_kernel, TW_OP_FUSED_MATMUL, supports_fused_matmul,
               build_fused_matmul);
