/* The rows of dense tensors of f32, bf16 or f16, for loops that take a whole row as f32. A row of
 * f32 is used where it lies. Any other goes through one of the worker's buffers, in scratch. */
#ifndef TW_CPU_COMPOSITES_FLOAT_ROWS_H
#define TW_CPU_COMPOSITES_FLOAT_ROWS_H

#include "floats.h"
#include "parallel.h"
#include "scratch.h"
#include "walk.h"

typedef struct tw_cpu_float_rows {
    int64_t count, length;
    int buffers; /* of each worker */
    tw_cpu_floats type;
} tw_cpu_float_rows;

/* For tensors with the shape and type of this one. */
static inline tw_cpu_float_rows tw_cpu_float_rows_plan(const tw_cpu_vectors *vectors,
                                                       const tw_layout *layout, int buffers)
{
    return (tw_cpu_float_rows){
        .count = tw_cpu_line_count(layout, layout->rank - 1),
        .length = layout->dims[layout->rank - 1],
        .buffers = layout->dtype == TW_F32 ? 0 : buffers,
        .type = tw_cpu_floats_of(vectors, layout->dtype),
    };
}

static inline size_t tw_cpu_float_row_bytes(const tw_cpu_float_rows *rows)
{
    return tw_scratch_padded((size_t)rows->length * sizeof(float));
}

/* The buffers take this much from the start of scratch. */
static inline size_t tw_cpu_float_rows_scratch(const tw_cpu_float_rows *rows, int workers)
{
    return tw_cpu_float_row_bytes(rows) * rows->buffers * workers;
}

/* NULL for f32. */
static inline float *tw_cpu_float_row_buffer(const tw_cpu_float_rows *rows,
                                             const tw_cpu_share *share, int buffer)
{
    if (rows->buffers == 0)
        return NULL;
    size_t earlier_buffers = share->worker * rows->buffers + buffer;
    return (float *)((char *)share->scratch + earlier_buffers * tw_cpu_float_row_bytes(rows));
}

/* Where a row of an output is to be computed. */
static inline float *tw_cpu_float_row_place(const tw_cpu_float_rows *rows,
                                            const tw_cpu_share *share, void *tensor, int64_t row,
                                            int buffer)
{
    return tw_cpu_floats_place(rows->type, tensor, row * rows->length,
                               tw_cpu_float_row_buffer(rows, share, buffer));
}

static inline const float *tw_cpu_float_row_read(const tw_cpu_float_rows *rows,
                                                 const tw_cpu_share *share, const void *tensor,
                                                 int64_t row, int buffer)
{
    return tw_cpu_floats_read(rows->type, tensor, row * rows->length, rows->length,
                              tw_cpu_float_row_buffer(rows, share, buffer));
}

/* elements are at the row's place. */
static inline void tw_cpu_float_row_write(const tw_cpu_float_rows *rows, void *tensor, int64_t row,
                                          const float *elements)
{
    tw_cpu_floats_write(rows->type, tensor, row * rows->length, rows->length, elements);
}

#endif
