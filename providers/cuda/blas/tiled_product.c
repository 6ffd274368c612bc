/* Products on the provider's own kernel: those of integers, and any that cuBLASLt turns down. */
#include "kernels/tiled_product.h"

#include "blas/product.h"
#include "layouts.h"

/* Sums that wrap have the same bits with or without a sign, so one program serves both. */
static tw_dtype without_sign(tw_dtype dtype)
{
    switch (dtype) {
    case TW_I8:
        return TW_U8;
    case TW_I16:
        return TW_U16;
    case TW_I32:
        return TW_U32;
    case TW_I64:
        return TW_U64;
    default:
        return dtype;
    }
}

static tw_cuda_matrix_strides strides_of(const tw_layout *layout)
{
    return (tw_cuda_matrix_strides){layout->strides[0], layout->strides[1], layout->strides[2]};
}

void tw_cuda_add_tiled_product(tw_cuda_builder *builder, const tw_cuda_product *product)
{
    const tw_layout *a = &product->a.layout, *c = &product->c.layout;
    tw_cuda_tiled_product_arguments arguments = {
        .rows = tw_cuda_row_count(c),
        .columns = tw_cuda_column_count(c),
        .terms = tw_cuda_column_count(a),
        .a = strides_of(a),
        .b = strides_of(&product->b.layout),
        .c = strides_of(c),
        .addend.row = product->addend.layout.strides[0],
        .is_wide = c->dtype != a->dtype,
    };
    int64_t tiles = tw_cuda_divide_up(arguments.rows, TW_CUDA_PRODUCT_TILE) *
                    tw_cuda_divide_up(arguments.columns, TW_CUDA_PRODUCT_TILE);
    const tw_cuda_place places[] = {product->a.place, product->b.place, product->addend.place,
                                    product->c.place};
    tw_cuda_launch launch = {
        .file = "tiled_product.cu",
        .preface = tw_cuda_preface_for(without_sign(a->dtype)),
        .function = "tiled_product",
        .grid = {tw_cuda_block_count(builder, tiles, 1), (unsigned)c->dims[0]},
        .block = {TW_CUDA_PRODUCT_THREADS, TW_CUDA_PRODUCT_THREADS},
        .places = places,
        .place_count = TW_CUDA_COUNT_OF(places),
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
}
