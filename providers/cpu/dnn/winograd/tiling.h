/* What the Winograd methods share: channels-last images cut into tiles, and panels.
 *
 * A panel holds transformed squares for one block of channels, as a matrix for each of the 16
 * points. A matrix has a row for each square, of TW_WINOGRAD_BLOCK floats whether used or not. */
#ifndef TW_CPU_DNN_WINOGRAD_TILING_H
#define TW_CPU_DNN_WINOGRAD_TILING_H

#include "dnn/problem.h"
#include "dnn/winograd/transforms.h"
#include "parallel.h"
#include "products/products.h"

/* Channels in a block. A square matrix of them leaves room in the first-level cache. */
#define TW_WINOGRAD_BLOCK TW_CPU_PRODUCT_COLUMNS

/* ---- Blocks and panels ---- */

static inline tw_cpu_range tw_block_channels(int64_t block, int64_t channels)
{
    int64_t begin = block * TW_WINOGRAD_BLOCK;
    return (tw_cpu_range){begin, tw_cpu_min(begin + TW_WINOGRAD_BLOCK, channels)};
}

typedef struct tw_panel {
    float *data;
    int64_t rows;
} tw_panel;

/* An extra cache line after each matrix keeps a square's points out of one set of the cache. */
static inline int64_t tw_panel_floats(int64_t rows)
{
    return TW_WINOGRAD_POINTS * (rows * TW_WINOGRAD_BLOCK + 16);
}

/* One of several that follow each other. */
static inline tw_panel tw_panel_at(void *panels, int64_t rows, int64_t index)
{
    return (tw_panel){(float *)panels + index * tw_panel_floats(rows), rows};
}

static inline float *tw_panel_matrix(tw_panel panel, int point)
{
    return panel.data + point * (tw_panel_floats(panel.rows) / TW_WINOGRAD_POINTS);
}

/* Finds the points of one square. */
static inline void tw_panel_row(tw_panel panel, int64_t row, float **out_points)
{
    for (int point = 0; point < TW_WINOGRAD_POINTS; point++)
        out_points[point] = tw_panel_matrix(panel, point) + row * TW_WINOGRAD_BLOCK;
}

/* ---- Tiles ---- */

typedef struct tw_tiled_image {
    int64_t height, width, channels, blocks;
    int64_t side;      /* of the square that goes with a tile */
    int64_t top, left; /* how far that starts before the tile */
} tw_tiled_image;

/* A convolution from patches of one image to tiles of another. The input's gradient is one too,
 * from dy to dx, by filters that are mirrored and transposed. Tiles are numbered through the batch.
 */
typedef struct tw_tiling {
    const tw_winograd_transforms *transforms;
    const tw_cpu_products *products;
    tw_tiled_image source, result;
    int64_t rows, columns; /* of tiles in an image */
    int64_t count;
    /* Where a weight lies: by the channels of both images, and by tap. */
    int64_t source_stride, result_stride, tap_offsets[TW_WINOGRAD_TAPS];
} tw_tiling;

/* A method's arrange. If one image is channels-last, the other is worth a copy that is too. */
void tw_tiling_arrange(tw_problem *problem);
/* Returns false unless the problem is one that the method computes, and faster than oneDNN. */
bool tw_tiling_plan(const tw_device *device, const tw_problem *problem, tw_tiling *out_tiling);

/* Some tiles, which are the rows of a panel, and a block of channels. */
typedef struct tw_tile_batch {
    tw_cpu_range tiles;
    int64_t block;
    tw_panel panel;
} tw_tile_batch;

void tw_read_patches(const tw_tiling *tiling, const float *source, tw_tile_batch batch);
void tw_read_tiles(const tw_tiling *tiling, const float *result, tw_tile_batch batch);
void tw_write_tiles(const tw_tiling *tiling, float *result, tw_tile_batch batch);

#endif
