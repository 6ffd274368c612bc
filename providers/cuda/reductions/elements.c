#include "reductions/elements.h"

#include <math.h>

#include "layouts.h"

static bool is_signed_integer(tw_dtype dtype)
{
    return dtype == TW_I8 || dtype == TW_I16 || dtype == TW_I32 || dtype == TW_I64;
}

tw_dtype tw_cuda_program_type(tw_dtype dtype)
{
    return tw_dtype_is_float(dtype) ? dtype : TW_U64;
}

tw_dtype tw_cuda_partial_type(tw_dtype dtype)
{
    return tw_cuda_wide_type(tw_cuda_program_type(dtype));
}

int64_t tw_cuda_usable_pack_size(const tw_cuda_builder *builder, const tw_cuda_tensor *tensor)
{
    size_t bytes = tw_dtype_size(tensor->layout.dtype);
    bool is_as_large = bytes == tw_dtype_size(tw_cuda_program_type(tensor->layout.dtype));
    bool is_aligned = tw_cuda_alignment(builder, tensor->place) >= TW_CUDA_PACK_BYTES;
    return is_as_large && is_aligned ? tw_cuda_pack_size(tensor->layout.dtype) : 1;
}

tw_cuda_element_type tw_cuda_element_type_of(tw_dtype dtype)
{
    tw_cuda_element_type type = {TW_CUDA_UNSIGNED, (int32_t)tw_dtype_size(dtype)};
    if (tw_dtype_is_float(dtype))
        type.encoding = dtype == TW_BF16 ? TW_CUDA_BRAIN_FLOAT : TW_CUDA_IEEE_FLOAT;
    else if (is_signed_integer(dtype))
        type.encoding = TW_CUDA_SIGNED;
    return type;
}

static uint64_t highest_integer(tw_dtype dtype)
{
    if (dtype == TW_BOOL)
        return 1;
    size_t unused_bits = 64 - 8 * tw_dtype_size(dtype) + is_signed_integer(dtype);
    return UINT64_MAX >> unused_bits % 64;
}

tw_cuda_operation tw_cuda_operation_of(tw_cuda_operator kind, tw_dtype dtype)
{
    bool is_signed = is_signed_integer(dtype);
    tw_cuda_operation operation = {.kind = kind, .sign_bit = (uint64_t)is_signed << 63};
    switch (kind) {
    case TW_CUDA_ADD:
        break;
    case TW_CUDA_MULTIPLY:
        operation.real_identity = 1;
        operation.integer_identity = 1;
        break;
    case TW_CUDA_MAXIMUM:
        operation.real_identity = -INFINITY;
        operation.integer_identity = is_signed ? ~highest_integer(dtype) : 0;
        break;
    case TW_CUDA_MINIMUM:
        operation.real_identity = INFINITY;
        operation.integer_identity = highest_integer(dtype);
        break;
    }
    return operation;
}
