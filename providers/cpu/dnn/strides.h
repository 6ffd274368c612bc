/* Questions about layouts, and layouts of the same shape with other strides. */
#ifndef TW_CPU_DNN_STRIDES_H
#define TW_CPU_DNN_STRIDES_H

#include "walk.h"

/* The product of the sizes of an axis and of those after it. */
int64_t tw_count_from(const tw_layout *layout, int first_axis);
/* Elements from the first to just past the last. Strides must not be negative. */
int64_t tw_span(const tw_layout *layout);
/* For layouts of one shape. Strides that address nothing are left out. */
bool tw_same_strides(const tw_layout *a, const tw_layout *b);
/* The axes that are not broadcast, from the outermost in memory to the innermost. */
tw_cpu_order tw_stored_order(const tw_layout *layout);

tw_layout tw_as_dense(const tw_layout *layout);
/* Dense, but with axis 1 innermost. */
tw_layout tw_as_channels_last(const tw_layout *layout);
/* Without gaps, but with the axes in the same order in memory, and broadcast ones still so. */
tw_layout tw_as_packed(const tw_layout *layout);

bool tw_is_channels_last(const tw_layout *layout);

typedef struct tw_matrix {
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} tw_matrix;

/* The last two axes. The stride of one of size 1 is chosen to suit tw_matrix_is_plain. */
tw_matrix tw_matrix_of(const tw_layout *layout);
/* Whether it is row-major or column-major, perhaps with gaps: what GEMM routines take. */
bool tw_matrix_is_plain(tw_matrix matrix);

#endif
