/* Matrix products. */
#include "ops/onnx/registry.h"

/* A vector counts as a row on the left and as a column on the right, and that axis is dropped. */
static tw_value *lower_matmul(tw_lowering *lowering)
{
    tw_value *a = lowering->inputs[0];
    tw_value *b = lowering->inputs[1];
    tw_lowering_expect_rank(lowering, 0, 1, TW_MAX_RANK);
    tw_lowering_expect_rank(lowering, 1, 1, TW_MAX_RANK);
    bool row = a->shape.rank == 1;
    bool column = b->shape.rank == 1;
    tw_value *product = tw_matmul(row ? tw_unsqueeze(a, 0) : a, column ? tw_unsqueeze(b, 1) : b);
    if (tw_lowering_failed(lowering))
        return product;

    int rank = product->shape.rank;
    return tw_drop_axes(product, (row ? tw_axis(rank - 2) : 0) | (column ? tw_axis(rank - 1) : 0));
}

static tw_value *gemm_factor(tw_lowering *lowering, size_t index, const char *transposed)
{
    tw_value *matrix = lowering->inputs[index];
    tw_lowering_expect_rank(lowering, index, 2, 2);
    return tw_attribute_flag(lowering, transposed, false) ? tw_swap_axes(matrix, 0, 1) : matrix;
}

static tw_value *lower_gemm(tw_lowering *lowering)
{
    tw_value *a = gemm_factor(lowering, 0, "transA");
    tw_value *b = gemm_factor(lowering, 1, "transB");
    double alpha = tw_attribute_real(lowering, "alpha", 1);
    double beta = tw_attribute_real(lowering, "beta", 1);
    tw_value *addend = beta != 0 ? tw_lowering_optional_input(lowering, 2) : NULL;

    tw_value *product = tw_matmul(a, b);
    if (alpha == 1 && beta == 1)
        return addend ? tw_add(product, tw_broadcast(addend, product->shape)) : product;

    tw_value *y = tw_scale(tw_as_real(product), alpha);
    if (addend)
        y = tw_add(y, tw_broadcast(tw_scale(tw_as_real(addend), beta), y->shape));
    return tw_cast(y, product->dtype);
}

const tw_onnx_op tw_onnx_linear_ops[] = {
    {"Gemm", 1, {2, 3}, .lower = lower_gemm},
    {"MatMul", 1, {2, 2}, .lower = lower_matmul},
    {0},
};
