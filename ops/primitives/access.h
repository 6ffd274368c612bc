/* How evaluators reach their operands: a line at a time, or as dense doubles in scratch. */
#ifndef TW_OPS_ACCESS_H
#define TW_OPS_ACCESS_H

#include "core/graph/layout.h"

/* The elements of a tensor along one axis, with the other positions fixed. */
typedef struct tw_line {
    tw_dtype dtype;
    void *data;
    int64_t offset, stride, count;
} tw_line;

/* Walks over the first element of each line. An empty tensor has no lines. */
tw_cursor tw_cursor_over_lines(const tw_layout *layout, int axis);
/* index is 0 along axis. */
tw_line tw_line_at(tw_strided tensor, const int64_t *index, int axis);

static inline tw_scalar tw_line_load(const tw_line *line, int64_t position)
{
    return tw_scalar_load(line->dtype, line->data, line->offset + position * line->stride);
}

static inline void tw_line_store(const tw_line *line, int64_t position, tw_scalar value)
{
    tw_scalar_store(line->dtype, line->data, line->offset + position * line->stride, value);
}

/* Move a tensor of floats to and from doubles in row-major order. */
void tw_read_reals(tw_strided tensor, double *out_reals);
void tw_write_reals(tw_strided tensor, const double *reals);

#endif
