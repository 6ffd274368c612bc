/* Combining partial sums, which are the rows of a matrix, in a fixed order. Each call works on a
 * range of the columns, so that threads can share the work. */
#ifndef TW_CPU_COMPOSITES_PARTIAL_SUMS_H
#define TW_CPU_COMPOSITES_PARTIAL_SUMS_H

#include "parallel.h"

/* Adds the other rows to the first. */
static inline void tw_cpu_add_rows(double *matrix, int64_t rows, int64_t width,
                                   tw_cpu_range columns)
{
    for (int64_t row = 1; row < rows; row++) {
#pragma omp simd
        for (int64_t column = columns.begin; column < columns.end; column++)
            matrix[column] += matrix[row * width + column];
    }
}

/* The same, and then rounds the totals. There may be no rows. */
static inline void tw_cpu_sum_rows(float *totals, double *matrix, int64_t rows, int64_t width,
                                   tw_cpu_range columns)
{
    tw_cpu_add_rows(matrix, rows, width, columns);
    for (int64_t column = columns.begin; column < columns.end; column++)
        totals[column] = rows > 0 ? (float)matrix[column] : 0;
}

#endif
