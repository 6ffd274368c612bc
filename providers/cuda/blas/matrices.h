/* Tensors as stacks of matrices: the last two axes are the rows and the columns, and any before
 * them are batch axes. Those that cuBLASLt cannot address, or is slow on, go through scratch. */
#ifndef TW_CUDA_MATRICES_H
#define TW_CUDA_MATRICES_H

#include "routine.h"

/* ---- Sizes and strides ---- */

static inline int64_t tw_cuda_row_count(const tw_layout *layout)
{
    return layout->dims[layout->rank - 2];
}

static inline int64_t tw_cuda_column_count(const tw_layout *layout)
{
    return layout->dims[layout->rank - 1];
}

/* Whether each row, or each column, has adjacent elements and ends before the next begins. A vector
 * may be both. */
bool tw_cuda_is_row_major(const tw_layout *layout);
bool tw_cuda_is_column_major(const tw_layout *layout);

/* The stride from one row to the next if the matrices are row-major, and else between columns. */
int64_t tw_cuda_leading_dimension(const tw_layout *layout);

/* A power of two that divides the address at which any of those rows or columns begins. */
size_t tw_cuda_matrix_alignment(const tw_cuda_builder *builder, tw_cuda_tensor matrices);

/* The least count of elements, from this one on, that fills a multiple of 16 bytes. */
int64_t tw_cuda_padded_count(int64_t count, tw_dtype dtype);

/* How many of count items to take at a time, if each needs this much scratch. The slices are about
 * equal, and within a bound that follows the user's workspace, unless one item exceeds it. */
int64_t tw_cuda_slice_length(const tw_cuda_builder *builder, int64_t count, double bytes_each);

/* ---- Views. One of a tensor that is nowhere is nowhere too. ---- */

tw_cuda_tensor tw_cuda_swap_axes(tw_cuda_tensor tensor, int first, int second);
tw_cuda_tensor tw_cuda_transposed(tw_cuda_tensor matrices);
/* Up to count positions of an axis, from first on. */
tw_cuda_tensor tw_cuda_slice(tw_cuda_tensor tensor, int axis, int64_t first, int64_t count);
/* With a new axis, along which nothing changes. */
tw_cuda_tensor tw_cuda_repeated(tw_cuda_tensor tensor, int axis, int64_t count);

/* Makes one axis of this one and the next. False, with no change, if the strides forbid it. */
bool tw_cuda_merge_axes(tw_layout *layout, int axis);

/* ---- Copies in scratch ---- */

typedef enum tw_cuda_demand {
    TW_CUDA_ROW_MAJOR = 1 << 0,
    /* Each row, or each column if they are column-major, fills whole aligned blocks of 16 bytes.
     * Tensor cores reach their speed only then. The form's columns must be a padded count. */
    TW_CUDA_ALIGNED = 1 << 1,
    TW_CUDA_EVENLY_SPACED = 1 << 2, /* the batch axes merge into one */
    TW_CUDA_DENSE = 1 << 3,
} tw_cuda_demand;

/* Matrices of any form are row-major or column-major, and have no negative stride. */
typedef struct tw_cuda_form {
    tw_dtype dtype;
    int64_t rows, columns; /* no fewer than the tensor has */
    unsigned demands;      /* a set of tw_cuda_demand */
} tw_cuda_form;

/* The source if it has the form, and otherwise a copy that has, padded with zeros. */
tw_cuda_tensor tw_cuda_add_readable(tw_cuda_builder *builder, tw_cuda_tensor source,
                                    tw_cuda_form form);

/* The target if it has the form, and otherwise a temporary that has. Once that is written,
 * tw_cuda_add_write_back brings its contents to the target, if they are not there already. */
tw_cuda_tensor tw_cuda_writable(tw_cuda_builder *builder, tw_cuda_tensor target, tw_cuda_form form);
void tw_cuda_add_write_back(tw_cuda_builder *builder, tw_cuda_tensor written,
                            tw_cuda_tensor target);

#endif
