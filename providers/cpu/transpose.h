/* Transposing blocks of 2-byte and 4-byte elements in 16-byte vectors, which every target has. */
#ifndef TW_CPU_TRANSPOSE_H
#define TW_CPU_TRANSPOSE_H

#include "walk.h"

/* Like tw_cpu_move. Where rows are adjacent in the source and columns in the target, it moves whole
 * squares at a time. The two sides are apart. */
void tw_cpu_move_transposed(size_t size, void *target, const void *source, tw_cpu_run rows,
                            tw_cpu_run columns);

#endif
