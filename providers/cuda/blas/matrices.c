#include "blas/matrices.h"

#include <math.h>

#include "elementwise/elementwise.h"
#include "layouts.h"

enum {
    /* A slice may take this many times the cap on a library's workspace. By default, that is some
     * thousands of rows of a language model's logits, which its products need for full speed. */
    WORKSPACES_PER_SLICE = 4,
};

/* ---- Sizes and strides ---- */

static bool has_lines_along(const tw_layout *layout, int inner, int outer)
{
    return (layout->dims[inner] == 1 || layout->strides[inner] == 1) &&
           (layout->dims[outer] == 1 || layout->strides[outer] >= layout->dims[inner]);
}

bool tw_cuda_is_row_major(const tw_layout *layout)
{
    return has_lines_along(layout, layout->rank - 1, layout->rank - 2);
}

bool tw_cuda_is_column_major(const tw_layout *layout)
{
    return has_lines_along(layout, layout->rank - 2, layout->rank - 1);
}

static int64_t line_length(const tw_layout *layout)
{
    return tw_cuda_is_row_major(layout) ? tw_cuda_column_count(layout) : tw_cuda_row_count(layout);
}

int64_t tw_cuda_leading_dimension(const tw_layout *layout)
{
    int outer = layout->rank - (tw_cuda_is_row_major(layout) ? 2 : 1);
    return layout->dims[outer] == 1 ? line_length(layout) : layout->strides[outer];
}

size_t tw_cuda_matrix_alignment(const tw_cuda_builder *builder, tw_cuda_tensor matrices)
{
    const tw_layout *layout = &matrices.layout;
    size_t size = tw_dtype_size(layout->dtype);
    size_t bits = tw_cuda_alignment(builder, matrices.place);
    bits |= (size_t)tw_cuda_leading_dimension(layout) * size;
    for (int axis = 0; axis < layout->rank - 2; axis++)
        if (layout->dims[axis] != 1)
            bits |= (size_t)layout->strides[axis] * size;
    return bits & -bits;
}

int64_t tw_cuda_padded_count(int64_t count, tw_dtype dtype)
{
    int64_t block = tw_cuda_pack_size(dtype);
    return tw_cuda_divide_up(count, block) * block;
}

int64_t tw_cuda_slice_length(const tw_cuda_builder *builder, int64_t count, double bytes_each)
{
    double budget = WORKSPACES_PER_SLICE * (double)builder->device->settings.workspace_bytes;
    int64_t most = (int64_t)fmin(budget / bytes_each, (double)count);
    return most > 1 ? tw_cuda_divide_up(count, tw_cuda_divide_up(count, most)) : 1;
}

/* ---- Views ---- */

tw_cuda_tensor tw_cuda_swap_axes(tw_cuda_tensor tensor, int first, int second)
{
    tw_cuda_tensor view = tensor;
    view.layout.dims[first] = tensor.layout.dims[second];
    view.layout.dims[second] = tensor.layout.dims[first];
    view.layout.strides[first] = tensor.layout.strides[second];
    view.layout.strides[second] = tensor.layout.strides[first];
    return view;
}

tw_cuda_tensor tw_cuda_transposed(tw_cuda_tensor matrices)
{
    if (!tw_cuda_is_somewhere(matrices))
        return matrices;
    return tw_cuda_swap_axes(matrices, matrices.layout.rank - 2, matrices.layout.rank - 1);
}

tw_cuda_tensor tw_cuda_slice(tw_cuda_tensor tensor, int axis, int64_t first, int64_t count)
{
    if (!tw_cuda_is_somewhere(tensor))
        return tensor;
    tw_layout *layout = &tensor.layout;
    int64_t left = layout->dims[axis] - first;
    layout->dims[axis] = count < left ? count : left;
    tensor.place.offset += first * layout->strides[axis] * (int64_t)tw_dtype_size(layout->dtype);
    return tensor;
}

tw_cuda_tensor tw_cuda_repeated(tw_cuda_tensor tensor, int axis, int64_t count)
{
    tw_layout *layout = &tensor.layout;
    for (int later = layout->rank++; later > axis; later--) {
        layout->dims[later] = layout->dims[later - 1];
        layout->strides[later] = layout->strides[later - 1];
    }
    layout->dims[axis] = count;
    layout->strides[axis] = 0;
    return tensor;
}

bool tw_cuda_merge_axes(tw_layout *layout, int axis)
{
    int64_t *dims = layout->dims, *strides = layout->strides;
    int next = axis + 1;
    if (dims[axis] != 1 && dims[next] != 1 && strides[axis] != dims[next] * strides[next])
        return false;
    if (dims[next] != 1)
        strides[axis] = strides[next];
    dims[axis] *= dims[next];

    layout->rank--;
    for (int later = next; later < layout->rank; later++) {
        dims[later] = dims[later + 1];
        strides[later] = strides[later + 1];
    }
    dims[layout->rank] = strides[layout->rank] = 0;
    return true;
}

/* ---- Copies in scratch ---- */

static bool is_addressable(const tw_layout *layout)
{
    for (int axis = 0; axis < layout->rank - 2; axis++)
        if (layout->dims[axis] != 1 && layout->strides[axis] < 0)
            return false;
    return tw_cuda_is_row_major(layout) || tw_cuda_is_column_major(layout);
}

static bool fills_blocks(int64_t count, tw_dtype dtype)
{
    return tw_cuda_padded_count(count, dtype) == count;
}

static bool is_evenly_spaced(tw_layout layout)
{
    while (layout.rank > 3)
        if (!tw_cuda_merge_axes(&layout, 0))
            return false;
    return true;
}

static bool has_form(const tw_cuda_builder *builder, tw_cuda_tensor matrices, tw_cuda_form form)
{
    const tw_layout *layout = &matrices.layout;
    if (layout->dtype != form.dtype || tw_cuda_row_count(layout) != form.rows ||
        tw_cuda_column_count(layout) != form.columns || !is_addressable(layout))
        return false;

    bool is_aligned = tw_cuda_matrix_alignment(builder, matrices) >= TW_CUDA_PACK_BYTES &&
                      fills_blocks(line_length(layout), layout->dtype);
    unsigned met = (tw_cuda_is_row_major(layout) ? TW_CUDA_ROW_MAJOR : 0) |
                   (is_aligned ? TW_CUDA_ALIGNED : 0) |
                   (is_evenly_spaced(*layout) ? TW_CUDA_EVENLY_SPACED : 0) |
                   (tw_cuda_is_dense(layout) ? TW_CUDA_DENSE : 0);
    return (form.demands & ~met) == 0;
}

/* It is column-major like the model where the form allows, which makes a copy quicker. */
static tw_cuda_tensor temporary_like(tw_cuda_builder *builder, tw_layout model, tw_cuda_form form)
{
    bool is_transposed = !tw_cuda_is_row_major(&model) && tw_cuda_is_column_major(&model) &&
                         !(form.demands & (TW_CUDA_ROW_MAJOR | TW_CUDA_DENSE)) &&
                         fills_blocks(form.rows, form.dtype);
    model.dims[model.rank - 2] = is_transposed ? form.columns : form.rows;
    model.dims[model.rank - 1] = is_transposed ? form.rows : form.columns;
    tw_cuda_tensor dense = tw_cuda_temporary(builder, form.dtype, model.rank, model.dims);
    return is_transposed ? tw_cuda_transposed(dense) : dense;
}

static tw_cuda_tensor without_padding(tw_cuda_tensor padded, const tw_layout *original)
{
    for (int axis = 0; axis < original->rank; axis++)
        padded.layout.dims[axis] = original->dims[axis];
    return padded;
}

/* Zeroes all but the first rows and columns of each matrix. */
static void add_zero_margins(tw_cuda_builder *builder, tw_cuda_tensor matrices, int64_t rows,
                             int64_t columns)
{
    int row_axis = matrices.layout.rank - 2;
    if (rows < tw_cuda_row_count(&matrices.layout))
        tw_cuda_add_zeros(builder, tw_cuda_slice(matrices, row_axis, rows, INT64_MAX));
    if (columns < tw_cuda_column_count(&matrices.layout))
        tw_cuda_add_zeros(builder, tw_cuda_slice(matrices, row_axis + 1, columns, INT64_MAX));
}

tw_cuda_tensor tw_cuda_add_readable(tw_cuda_builder *builder, tw_cuda_tensor source,
                                    tw_cuda_form form)
{
    if (has_form(builder, source, form))
        return source;
    const tw_layout *layout = &source.layout;
    tw_cuda_tensor copy = temporary_like(builder, *layout, form);
    tw_cuda_add_copy(builder, source, without_padding(copy, layout));
    add_zero_margins(builder, copy, tw_cuda_row_count(layout), tw_cuda_column_count(layout));
    return copy;
}

tw_cuda_tensor tw_cuda_writable(tw_cuda_builder *builder, tw_cuda_tensor target, tw_cuda_form form)
{
    return has_form(builder, target, form) ? target : temporary_like(builder, target.layout, form);
}

void tw_cuda_add_write_back(tw_cuda_builder *builder, tw_cuda_tensor written, tw_cuda_tensor target)
{
    if (written.place.base != target.place.base || written.place.offset != target.place.offset)
        tw_cuda_add_copy(builder, without_padding(written, &target.layout), target);
}
