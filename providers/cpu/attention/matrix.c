#include "attention/matrix.h"

#include "kernels.h"
#include "transpose.h"
#include "vector/vectors.h"

/* Halves whose rows are not contiguous are converted by way of a dense patch of this size. */
enum {
    PATCH_ROWS = 16,
    PATCH_COLUMNS = 64,
};

tw_attention_operand tw_attention_operand_at(const tw_device *device, const tw_node_view *node,
                                             size_t index)
{
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    const tw_layout *layout = tw_cpu_operand(node, index);
    return (tw_attention_operand){.index = index,
                                  .layout = *layout,
                                  .widen = vectors->to_f32[layout->dtype],
                                  .narrow = vectors->from_f32[layout->dtype],
                                  .loops = TW_CPU_TABLE_OF(device, tw_attention_loops)};
}

/* ---- Views ---- */

static int64_t element_size(const tw_attention_operand *operand)
{
    return operand->widen ? sizeof(uint16_t) : sizeof(float);
}

static bool is_like_panel(const tw_attention_matrix *matrix)
{
    return !matrix->operand->widen && matrix->column_stride == 1;
}

static char *element_at(const tw_attention_matrix *matrix, int64_t row, int64_t column)
{
    int64_t offset = row * matrix->row_stride + column * matrix->column_stride;
    return matrix->data + offset * element_size(matrix->operand);
}

tw_attention_matrix tw_attention_rows_of(const tw_attention_operand *operand, void *const *operands,
                                         int64_t head, tw_cpu_range rows)
{
    const int64_t *dims = operand->layout.dims, *strides = operand->layout.strides;
    int64_t offset = head / dims[TW_ATTENTION_HEAD_AXIS] * strides[TW_ATTENTION_BATCH_AXIS] +
                     head % dims[TW_ATTENTION_HEAD_AXIS] * strides[TW_ATTENTION_HEAD_AXIS] +
                     rows.begin * strides[TW_ATTENTION_ROW_AXIS];
    return (tw_attention_matrix){
        .operand = operand,
        .data = (char *)operands[operand->index] + offset * element_size(operand),
        .rows = rows.end - rows.begin,
        .columns = dims[TW_ATTENTION_COLUMN_AXIS],
        .row_stride = strides[TW_ATTENTION_ROW_AXIS],
        .column_stride = strides[TW_ATTENTION_COLUMN_AXIS],
    };
}

tw_attention_matrix tw_attention_columns_of(tw_attention_matrix matrix, tw_cpu_range columns)
{
    matrix.data = element_at(&matrix, 0, columns.begin);
    matrix.columns = columns.end - columns.begin;
    return matrix;
}

tw_attention_matrix tw_attention_transposed(tw_attention_matrix matrix)
{
    return (tw_attention_matrix){.operand = matrix.operand,
                                 .data = matrix.data,
                                 .rows = matrix.columns,
                                 .columns = matrix.rows,
                                 .row_stride = matrix.column_stride,
                                 .column_stride = matrix.row_stride};
}

/* The part of at most a patch's size that starts at this element. */
static tw_attention_matrix patch_at(tw_attention_matrix matrix, int64_t row, int64_t column)
{
    matrix.data = element_at(&matrix, row, column);
    matrix.rows = tw_cpu_min(matrix.rows - row, PATCH_ROWS);
    matrix.columns = tw_cpu_min(matrix.columns - column, PATCH_COLUMNS);
    return matrix;
}

/* ---- Loading ---- */

/* Makes the rows contiguous, and keeps the type. */
static void gather(const tw_attention_matrix *matrix, void *target, int64_t stride)
{
    tw_cpu_run rows = {matrix->rows, .target_stride = stride, .source_stride = matrix->row_stride};
    tw_cpu_run columns = {matrix->columns, .target_stride = 1,
                          .source_stride = matrix->column_stride};
    tw_cpu_move_transposed(element_size(matrix->operand), target, matrix->data, rows, columns);
}

static void load_patch(tw_attention_matrix patch, float *panel, int64_t stride)
{
    uint16_t halves[PATCH_ROWS][PATCH_COLUMNS];
    gather(&patch, halves, PATCH_COLUMNS);
    for (int64_t row = 0; row < patch.rows; row++)
        patch.operand->widen(panel + row * stride, (const void *[]){halves[row]}, patch.columns);
}

void tw_attention_load(tw_attention_matrix matrix, float *panel, int64_t stride)
{
    const tw_attention_operand *operand = matrix.operand;
    if (is_like_panel(&matrix)) {
        operand->loops->copy(panel, stride, (const float *)matrix.data, matrix.row_stride,
                             matrix.rows, matrix.columns);
    } else if (!operand->widen) {
        gather(&matrix, panel, stride);
    } else if (matrix.column_stride == 1) {
        for (int64_t row = 0; row < matrix.rows; row++)
            operand->widen(panel + row * stride, (const void *[]){element_at(&matrix, row, 0)},
                           matrix.columns);
    } else {
        for (int64_t column = 0; column < matrix.columns; column += PATCH_COLUMNS)
            for (int64_t row = 0; row < matrix.rows; row += PATCH_ROWS)
                load_patch(patch_at(matrix, row, column), panel + row * stride + column, stride);
    }
}

const float *tw_attention_read_row(const tw_attention_matrix *matrix, int64_t row, int64_t count,
                                   float *buffer)
{
    if (is_like_panel(matrix))
        return (const float *)element_at(matrix, row, 0);
    tw_attention_matrix part = *matrix;
    part.data = element_at(matrix, row, 0);
    part.rows = 1;
    part.columns = count;
    tw_attention_load(part, buffer, count);
    return buffer;
}

/* ---- Storing ---- */

/* The reverse of gather, with the axes swapped so that a transposed matrix goes by squares. */
static void scatter(const tw_attention_matrix *matrix, const void *source, int64_t stride)
{
    tw_cpu_run rows = {matrix->rows, .target_stride = matrix->row_stride, .source_stride = stride};
    tw_cpu_run columns = {matrix->columns, .target_stride = matrix->column_stride,
                          .source_stride = 1};
    tw_cpu_move_transposed(element_size(matrix->operand), matrix->data, source, columns, rows);
}

static void store_patch(tw_attention_matrix patch, const float *panel, int64_t stride)
{
    uint16_t halves[PATCH_ROWS][PATCH_COLUMNS];
    for (int64_t row = 0; row < patch.rows; row++)
        patch.operand->narrow(halves[row], (const void *[]){panel + row * stride}, patch.columns);
    scatter(&patch, halves, PATCH_COLUMNS);
}

void tw_attention_store(tw_attention_matrix matrix, const float *panel, int64_t stride)
{
    const tw_attention_operand *operand = matrix.operand;
    if (is_like_panel(&matrix)) {
        operand->loops->copy((float *)matrix.data, matrix.row_stride, panel, stride, matrix.rows,
                             matrix.columns);
    } else if (!operand->narrow) {
        scatter(&matrix, panel, stride);
    } else if (matrix.column_stride == 1) {
        for (int64_t row = 0; row < matrix.rows; row++)
            operand->narrow(element_at(&matrix, row, 0), (const void *[]){panel + row * stride},
                            matrix.columns);
    } else {
        for (int64_t column = 0; column < matrix.columns; column += PATCH_COLUMNS)
            for (int64_t row = 0; row < matrix.rows; row += PATCH_ROWS)
                store_patch(patch_at(matrix, row, column), panel + row * stride + column, stride);
    }
}
