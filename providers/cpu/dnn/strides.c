#include "dnn/strides.h"

int64_t tw_count_from(const tw_layout *layout, int first_axis)
{
    int64_t count = 1;
    for (int axis = first_axis; axis < layout->rank; axis++)
        count *= layout->dims[axis];
    return count;
}

int64_t tw_span(const tw_layout *layout)
{
    if (tw_cpu_count(layout) == 0)
        return 0;
    int64_t span = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        span += (layout->dims[axis] - 1) * layout->strides[axis];
    return span;
}

bool tw_same_strides(const tw_layout *a, const tw_layout *b)
{
    if (tw_cpu_count(a) == 0)
        return true;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

tw_layout tw_as_dense(const tw_layout *layout)
{
    tw_layout dense = *layout;
    for (int axis = 0; axis < layout->rank; axis++)
        dense.strides[axis] = tw_count_from(layout, axis + 1);
    return dense;
}

tw_layout tw_as_channels_last(const tw_layout *layout)
{
    tw_layout result = tw_as_dense(layout);
    result.strides[1] = 1;
    for (int axis = 2; axis < layout->rank; axis++)
        result.strides[axis] *= layout->dims[1];
    return result;
}

tw_cpu_order tw_stored_order(const tw_layout *layout)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->strides[axis] != 0)
            axes |= 1U << axis;
    return tw_cpu_order_by_stride(layout, axes);
}

tw_layout tw_as_packed(const tw_layout *layout)
{
    tw_cpu_order order = tw_stored_order(layout);
    tw_layout packed = *layout;
    int64_t stride = 1;
    for (int i = order.count - 1; i >= 0; i--) {
        packed.strides[order.axes[i]] = stride;
        stride *= layout->dims[order.axes[i]];
    }
    return packed;
}

bool tw_is_channels_last(const tw_layout *layout)
{
    tw_layout channels_last = tw_as_channels_last(layout);
    return tw_same_strides(layout, &channels_last);
}

tw_matrix tw_matrix_of(const tw_layout *layout)
{
    const int64_t *dims = &layout->dims[layout->rank - 2];
    const int64_t *strides = &layout->strides[layout->rank - 2];
    tw_matrix matrix = {dims[0], dims[1], strides[0], strides[1]};
    if (matrix.columns == 1)
        matrix.column_stride = 1;
    if (matrix.rows == 1)
        matrix.row_stride = matrix.column_stride == 1 ? matrix.columns : 1;
    return matrix;
}

bool tw_matrix_is_plain(tw_matrix matrix)
{
    if (matrix.column_stride == 1)
        return matrix.row_stride >= matrix.columns;
    return matrix.row_stride == 1 && matrix.column_stride >= matrix.rows;
}
