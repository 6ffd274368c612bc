/* One head of an operand, in any float type up to f32 and with any strides, and its moves to and
 * from panels: f32 matrices in scratch whose rows are contiguous. */
#ifndef TW_CPU_ATTENTION_MATRIX_H
#define TW_CPU_ATTENTION_MATRIX_H

#include "attention/loops.h"
#include "parallel.h"
#include "spans/span.h"

enum {
    TW_ATTENTION_BATCH_AXIS,
    TW_ATTENTION_HEAD_AXIS,
    TW_ATTENTION_ROW_AXIS,
    TW_ATTENTION_COLUMN_AXIS,
};

typedef struct tw_attention_operand {
    size_t index; /* among the inputs and then the outputs */
    tw_layout layout;
    tw_cpu_span *widen, *narrow; /* NULL for f32 */
    const tw_attention_loops *loops;
} tw_attention_operand;

typedef struct tw_attention_matrix {
    const tw_attention_operand *operand;
    char *data;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} tw_attention_matrix;

tw_attention_operand tw_attention_operand_at(const tw_device *device, const tw_node_view *node,
                                             size_t index);

/* Some rows of a head. Heads are numbered through the whole batch. */
tw_attention_matrix tw_attention_rows_of(const tw_attention_operand *operand, void *const *operands,
                                         int64_t head, tw_cpu_range rows);
tw_attention_matrix tw_attention_columns_of(tw_attention_matrix matrix, tw_cpu_range columns);
tw_attention_matrix tw_attention_transposed(tw_attention_matrix matrix);

/* The first count elements of a row, which lie in the matrix or in buffer. */
const float *tw_attention_read_row(const tw_attention_matrix *matrix, int64_t row, int64_t count,
                                   float *buffer);

/* stride is between the panel's rows. */
void tw_attention_load(tw_attention_matrix matrix, float *panel, int64_t stride);
void tw_attention_store(tw_attention_matrix matrix, const float *panel, int64_t stride);

#endif
