/* Questions about types, layouts and nodes that many kernels ask. */
#ifndef TW_CUDA_LAYOUTS_H
#define TW_CUDA_LAYOUTS_H

#include <trainwright/provider.h>

/* As kernel source spells it, such as "bf16"; NULL if the type is unknown. */
const char *tw_cuda_type_name(tw_dtype dtype);
/* f32 for f16 and bf16, and otherwise the type itself. */
tw_dtype tw_cuda_wide_type(tw_dtype dtype);

/* The most that a thread moves in one access. */
#define TW_CUDA_PACK_BYTES 16
/* The elements in that many bytes: PACK_SIZE, as kernels have it. */
int tw_cuda_pack_size(tw_dtype dtype);

/* The product of the sizes of the axes from first up to end, and of all. */
int64_t tw_cuda_extent(const tw_layout *layout, int first, int end);
int64_t tw_cuda_count(const tw_layout *layout);

tw_layout tw_cuda_dense_layout(tw_dtype dtype, int rank, const int64_t *dims);
/* Dense, with axis 1 innermost. The rank is at least 2. */
tw_layout tw_cuda_channels_last_layout(tw_dtype dtype, int rank, const int64_t *dims);
/* Axes of size 1 may have any stride, and an empty tensor is both. */
bool tw_cuda_is_dense(const tw_layout *layout);
bool tw_cuda_is_channels_last(const tw_layout *layout);

/* Counts the inputs and then the outputs. */
const tw_layout *tw_cuda_operand_layout(const tw_node_view *node, size_t index);

/* For supports: whether every operand has a known type, and whether each is dense too. */
bool tw_cuda_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason);
bool tw_cuda_supports_dense(tw_device *device, const tw_node_view *node, tw_message *out_reason);
/* Whether no operand is f64 or of an unknown type. Composites leave f64 to the primitives. */
bool tw_cuda_supports_up_to_f32(tw_device *device, const tw_node_view *node,
                                tw_message *out_reason);

static inline int64_t tw_cuda_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tw_cuda_divide_up(int64_t count, int64_t divisor)
{
    return (count + divisor - 1) / divisor;
}

#endif
