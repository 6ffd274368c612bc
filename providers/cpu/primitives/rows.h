/* What gather and scatter share. Both pair each index with a row: the elements along which the
 * index is broadcast, such as a word's embedding, or else one element. */
#ifndef TW_CPU_PRIMITIVES_ROWS_H
#define TW_CPU_PRIMITIVES_ROWS_H

#include "walk.h"

/* The indexed tensor as the indices see it: with their shape, and at position 0 of the axis. */
tw_layout tw_cpu_rows_origins(const tw_layout *indexed, const tw_layout *indices, int axis);

/* Finds the longest row that is contiguous in target, and the axes that it leaves. */
tw_cpu_run tw_cpu_rows_find(const tw_layout *target, const tw_layout *source,
                            const tw_layout *indices, int axis, uint32_t *out_other_axes);

/* A walk over the indices, and over where their rows start in the other two tensors. */
typedef struct tw_cpu_rows {
    tw_cpu_walk indices, target, source;
} tw_cpu_rows;

tw_cpu_rows tw_cpu_rows_plan(const tw_layout *target, const tw_layout *source,
                             const tw_layout *indices, const tw_cpu_order *order);

typedef struct tw_cpu_row_tile {
    int64_t count;
    const int64_t *indices;
    int64_t targets[TW_CPU_TILE], sources[TW_CPU_TILE]; /* offsets */
    int64_t buffer[TW_CPU_TILE];
} tw_cpu_row_tile;

/* Reads as many of the rows from position to end - 1 as fit. */
void tw_cpu_rows_read(const tw_cpu_rows *rows, const void *indices, int64_t position, int64_t end,
                      tw_cpu_row_tile *out_tile);

#endif
