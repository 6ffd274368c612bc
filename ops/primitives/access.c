#include "ops/primitives/access.h"

tw_cursor tw_cursor_over_lines(const tw_layout *layout, int axis)
{
    tw_shape shape = tw_layout_shape(layout);
    if (shape.dims[axis] > 0)
        shape.dims[axis] = 1;
    return tw_cursor_start(shape);
}

tw_line tw_line_at(tw_strided tensor, const int64_t *index, int axis)
{
    return (tw_line){
        .dtype = tensor.layout->dtype,
        .data = tensor.data,
        .offset = tw_layout_offset(tensor.layout, index),
        .stride = tensor.layout->strides[axis],
        .count = tensor.layout->dims[axis],
    };
}

void tw_read_reals(tw_strided tensor, double *out_reals)
{
    tw_shape shape = tw_layout_shape(tensor.layout);
    for (tw_cursor at = tw_cursor_start(shape); at.valid; tw_cursor_next(&at))
        *out_reals++ = tw_strided_load(tensor, at.index).real;
}

void tw_write_reals(tw_strided tensor, const double *reals)
{
    tw_shape shape = tw_layout_shape(tensor.layout);
    for (tw_cursor at = tw_cursor_start(shape); at.valid; tw_cursor_next(&at))
        tw_strided_store(tensor, at.index, (tw_scalar){.real = *reals++});
}
