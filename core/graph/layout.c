#include "core/graph/layout.h"

#include <string.h>

tw_layout tw_layout_dense(tw_dtype dtype, tw_shape shape)
{
    tw_layout layout = {.dtype = dtype, .rank = shape.rank};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        layout.dims[axis] = shape.dims[axis];
        layout.strides[axis] = stride;
        if (shape.dims[axis] > 0)
            stride *= shape.dims[axis];
    }
    return layout;
}

tw_shape tw_layout_shape(const tw_layout *layout)
{
    tw_shape shape = {.rank = layout->rank};
    memcpy(shape.dims, layout->dims, (size_t)layout->rank * sizeof *shape.dims);
    return shape;
}

int64_t tw_layout_count(const tw_layout *layout)
{
    return tw_shape_count(tw_layout_shape(layout));
}

void tw_layout_normalize(tw_layout *layout)
{
    tw_layout normal = tw_layout_dense(layout->dtype, tw_layout_shape(layout));
    if (tw_layout_count(layout) > 0) {
        for (int axis = 0; axis < layout->rank; axis++)
            if (layout->dims[axis] > 1)
                normal.strides[axis] = layout->strides[axis];
    }
    *layout = normal;
}

bool tw_layout_is_dense(const tw_layout *layout)
{
    tw_layout dense = tw_layout_dense(layout->dtype, tw_layout_shape(layout));
    return memcmp(layout->strides, dense.strides, sizeof dense.strides) == 0;
}

int64_t tw_layout_offset(const tw_layout *layout, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        offset += index[axis] * layout->strides[axis];
    return offset;
}

tw_cursor tw_cursor_start(tw_shape shape)
{
    return (tw_cursor){.shape = shape, .valid = tw_shape_count(shape) > 0};
}

void tw_cursor_next(tw_cursor *cursor)
{
    for (int axis = cursor->shape.rank - 1; axis >= 0; axis--) {
        if (++cursor->index[axis] < cursor->shape.dims[axis])
            return;
        cursor->index[axis] = 0;
    }
    cursor->valid = false;
}

tw_scalar tw_strided_load(tw_strided tensor, const int64_t *index)
{
    return tw_scalar_load(tensor.layout->dtype, tensor.data,
                          tw_layout_offset(tensor.layout, index));
}

void tw_strided_store(tw_strided tensor, const int64_t *index, tw_scalar value)
{
    tw_scalar_store(tensor.layout->dtype, tensor.data, tw_layout_offset(tensor.layout, index),
                    value);
}

void tw_strided_copy(tw_strided target, tw_strided source)
{
    int64_t size = (int64_t)tw_dtype_size(target.layout->dtype);
    tw_shape shape = tw_layout_shape(target.layout);
    for (tw_cursor at = tw_cursor_start(shape); at.valid; tw_cursor_next(&at)) {
        char *to = (char *)target.data + size * tw_layout_offset(target.layout, at.index);
        char *from = (char *)source.data + size * tw_layout_offset(source.layout, at.index);
        memmove(to, from, (size_t)size);
    }
}
