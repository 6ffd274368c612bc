#include "layouts.h"

#include "device.h"

const char *tw_cuda_type_name(tw_dtype dtype)
{
    static const char *const names[] = {
        [TW_F32] = "f32",   [TW_F64] = "f64", [TW_F16] = "f16", [TW_BF16] = "bf16",
        [TW_I8] = "i8",     [TW_I16] = "i16", [TW_I32] = "i32", [TW_I64] = "i64",
        [TW_U8] = "u8",     [TW_U16] = "u16", [TW_U32] = "u32", [TW_U64] = "u64",
        [TW_BOOL] = "bool",
    };
    return (size_t)dtype < TW_CUDA_COUNT_OF(names) ? names[dtype] : NULL;
}

tw_dtype tw_cuda_wide_type(tw_dtype dtype)
{
    return dtype == TW_F16 || dtype == TW_BF16 ? TW_F32 : dtype;
}

int tw_cuda_pack_size(tw_dtype dtype)
{
    int bytes = (int)tw_dtype_size(dtype);
    return bytes > 0 ? TW_CUDA_PACK_BYTES / bytes : 1;
}

int64_t tw_cuda_extent(const tw_layout *layout, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= layout->dims[axis];
    return product;
}

int64_t tw_cuda_count(const tw_layout *layout)
{
    return tw_cuda_extent(layout, 0, layout->rank);
}

tw_layout tw_cuda_dense_layout(tw_dtype dtype, int rank, const int64_t *dims)
{
    tw_layout layout = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        layout.dims[axis] = dims[axis];
        layout.strides[axis] = stride;
        stride *= dims[axis];
    }
    return layout;
}

tw_layout tw_cuda_channels_last_layout(tw_dtype dtype, int rank, const int64_t *dims)
{
    tw_layout layout = tw_cuda_dense_layout(dtype, rank, dims);
    layout.strides[1] = 1;
    for (int axis = 2; axis < rank; axis++)
        layout.strides[axis] *= dims[1];
    return layout;
}

static bool has_strides_of(const tw_layout *layout, const tw_layout *model)
{
    if (tw_cuda_count(layout) == 0)
        return true;
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->dims[axis] != 1 && layout->strides[axis] != model->strides[axis])
            return false;
    return true;
}

bool tw_cuda_is_dense(const tw_layout *layout)
{
    tw_layout dense = tw_cuda_dense_layout(layout->dtype, layout->rank, layout->dims);
    return has_strides_of(layout, &dense);
}

bool tw_cuda_is_channels_last(const tw_layout *layout)
{
    if (layout->rank < 2)
        return false;
    tw_layout model = tw_cuda_channels_last_layout(layout->dtype, layout->rank, layout->dims);
    return has_strides_of(layout, &model);
}

const tw_layout *tw_cuda_operand_layout(const tw_node_view *node, size_t index)
{
    return index < node->input_count ? &node->inputs[index]
                                     : &node->outputs[index - node->input_count];
}

bool tw_cuda_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        tw_dtype dtype = tw_cuda_operand_layout(node, i)->dtype;
        if (!tw_cuda_type_name(dtype))
            return tw_cuda_decline(out_reason, "it does not know the type %d", (int)dtype);
    }
    return true;
}

bool tw_cuda_supports_dense(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        if (!tw_cuda_is_dense(tw_cuda_operand_layout(node, i)))
            return tw_cuda_decline(out_reason, "it takes dense operands only");
    return tw_cuda_supports_any(device, node, out_reason);
}

bool tw_cuda_supports_up_to_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        if (tw_cuda_operand_layout(node, i)->dtype == TW_F64)
            return tw_cuda_decline(out_reason, "it leaves f64 to the primitives");
    return tw_cuda_supports_any(device, node, out_reason);
}
