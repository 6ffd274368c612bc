#include "attention/matrix.h"

#include <string.h>

#include "kernels.h"
#include "vector/vectors.h"
#include "walk.h"

/* A transposed matrix of halves is widened in patches of this size. */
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

/* ---- Loading ---- */

static void load_row(const tw_attention_matrix *matrix, int64_t row, int64_t count, float *target)
{
    tw_cpu_span *widen = matrix->operand->widen;
    tw_cpu_run run = {count, .target_stride = 1, .source_stride = matrix->column_stride};
    if (!widen) {
        tw_cpu_move(sizeof(float), target, element_at(matrix, row, 0), TW_CPU_ONE_ROW, run);
    } else if (matrix->column_stride == 1) {
        widen(target, (const void *[]){element_at(matrix, row, 0)}, count);
    } else {
        for (int64_t done = 0; done < count; done += TW_CPU_TILE) {
            uint16_t halves[TW_CPU_TILE];
            run.length = tw_cpu_min(count - done, TW_CPU_TILE);
            tw_cpu_move(sizeof *halves, halves, element_at(matrix, row, done), TW_CPU_ONE_ROW, run);
            widen(target + done, (const void *[]){halves}, run.length);
        }
    }
}

const float *tw_attention_read_row(const tw_attention_matrix *matrix, int64_t row, int64_t count,
                                   float *buffer)
{
    if (is_like_panel(matrix))
        return (const float *)element_at(matrix, row, 0);
    load_row(matrix, row, count, buffer);
    return buffer;
}

/* Fills the panel with the transpose of a matrix whose rows are contiguous. */
static void load_transposed(tw_attention_matrix matrix, float *panel, int64_t stride)
{
    const tw_attention_operand *operand = matrix.operand;
    if (!operand->widen) {
        operand->loops->transpose(panel, stride, (const float *)matrix.data, matrix.row_stride,
                                  matrix.rows, matrix.columns);
        return;
    }
    for (int64_t row = 0; row < matrix.rows; row += PATCH_ROWS) {
        for (int64_t column = 0; column < matrix.columns; column += PATCH_COLUMNS) {
            float patch[PATCH_ROWS * PATCH_COLUMNS];
            int64_t rows = tw_cpu_min(matrix.rows - row, PATCH_ROWS);
            int64_t columns = tw_cpu_min(matrix.columns - column, PATCH_COLUMNS);
            for (int64_t i = 0; i < rows; i++)
                operand->widen(patch + i * PATCH_COLUMNS,
                               (const void *[]){element_at(&matrix, row + i, column)}, columns);
            operand->loops->transpose(panel + column * stride + row, stride, patch, PATCH_COLUMNS,
                                      rows, columns);
        }
    }
}

void tw_attention_load(tw_attention_matrix matrix, float *panel, int64_t stride)
{
    if (matrix.column_stride != 1 && matrix.row_stride == 1) {
        load_transposed(tw_attention_transposed(matrix), panel, stride);
    } else if (is_like_panel(&matrix)) {
        matrix.operand->loops->copy(panel, stride, (const float *)matrix.data, matrix.row_stride,
                                    matrix.rows, matrix.columns);
    } else {
        for (int64_t row = 0; row < matrix.rows; row++)
            load_row(&matrix, row, matrix.columns, panel + row * stride);
    }
}

/* ---- Storing ---- */

static void store_row(const tw_attention_matrix *matrix, int64_t row, const float *source)
{
    tw_cpu_span *narrow = matrix->operand->narrow;
    tw_cpu_run run = {matrix->columns, .target_stride = matrix->column_stride, .source_stride = 1};
    if (!narrow) {
        tw_cpu_move(sizeof(float), element_at(matrix, row, 0), source, TW_CPU_ONE_ROW, run);
    } else if (matrix->column_stride == 1) {
        narrow(element_at(matrix, row, 0), (const void *[]){source}, matrix->columns);
    } else {
        for (int64_t done = 0; done < matrix->columns; done += TW_CPU_TILE) {
            uint16_t halves[TW_CPU_TILE];
            run.length = tw_cpu_min(matrix->columns - done, TW_CPU_TILE);
            narrow(halves, (const void *[]){source + done}, run.length);
            tw_cpu_move(sizeof *halves, element_at(matrix, row, done), halves, TW_CPU_ONE_ROW, run);
        }
    }
}

void tw_attention_store(tw_attention_matrix matrix, const float *panel, int64_t stride)
{
    if (is_like_panel(&matrix)) {
        matrix.operand->loops->copy((float *)matrix.data, matrix.row_stride, panel, stride,
                                    matrix.rows, matrix.columns);
        return;
    }
    for (int64_t row = 0; row < matrix.rows; row++)
        store_row(&matrix, row, panel + row * stride);
}
