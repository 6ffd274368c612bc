/* Seeing tensors as rows, and dealing rows out to the threads of kernels/rows.cuh. */
#ifndef TW_CUDA_ROWS_GEOMETRY_H
#define TW_CUDA_ROWS_GEOMETRY_H

#include "kernels/rows.h"
#include "routine.h"

/* For supports: whether the grid has room for the rows, and for the tiles of each. */
bool tw_cuda_supports_row_sizes(int64_t count, int64_t length, tw_message *out_reason);
/* The same for the rows along a tensor's last axis. Their elements must be adjacent, and the rows
 * evenly spaced. */
bool tw_cuda_supports_rows(const tw_layout *layout, tw_message *out_reason);
/* For supports: whether the values that there is one of for each row or column are dense. */
bool tw_cuda_supports_statistics(const tw_layout *layouts, size_t count, tw_message *out_reason);

/* For layouts that are supported. gradient and result may be NULL or zeroed. */
tw_cuda_rows tw_cuda_rows_of(const tw_layout *input, const tw_layout *gradient,
                             const tw_layout *result);

/* The most packs that a row touches, if they are aligned in the input as cursor_for has them. */
int64_t tw_cuda_aligned_pack_count(const tw_cuda_rows *rows, tw_dtype dtype);

typedef struct tw_cuda_row_demand {
    int64_t rows;
    int64_t packs;        /* in a row */
    int packs_per_thread; /* in a tile; 0 for TW_CUDA_ROW_PACKS */
    int block_threads;    /* to fill with short rows; 0 for the usual number */
} tw_cuda_row_demand;

typedef struct tw_cuda_row_grid {
    unsigned width;  /* blockDim.x, the threads of a row */
    unsigned height; /* blockDim.y, the rows of a block */
    unsigned blocks; /* that cover all rows */
    unsigned tiles;  /* that cover a row, and at least one */
} tw_cuda_row_grid;

/* A row gets part of a warp, a warp or several: as few as hold it in one tile. */
tw_cuda_row_grid tw_cuda_deal_rows(const tw_cuda_builder *builder, tw_cuda_row_demand demand);

#endif
