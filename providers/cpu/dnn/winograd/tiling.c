#include "dnn/winograd/tiling.h"

#include "dnn/strides.h"

/* With less than these, the transforms of images, those of filters, or tiles that hang over the
 * edge cost about as much as the method saves. */
enum {
    FEWEST_CHANNELS = 32,
    FEWEST_TILES = 64,
    SHORTEST_SIDE = 4,
};

/* ---- Planning ---- */

static bool has_suitable_window(const tw_problem *problem)
{
    const tw_window *window = &problem->window;
    for (int axis = 0; axis < window->rank; axis++)
        if (window->sizes[axis] != TW_WINOGRAD_FILTER || window->strides[axis] != 1 ||
            window->dilations[axis] != 1)
            return false;
    return window->rank == 2 && problem->groups == 1;
}

static bool is_suitable_image(const tw_layout *image)
{
    return image->dtype == TW_F32 && tw_is_channels_last(image) &&
           image->dims[1] >= FEWEST_CHANNELS && image->dims[2] >= SHORTEST_SIDE &&
           image->dims[3] >= SHORTEST_SIDE;
}

void tw_tiling_arrange(tw_problem *problem)
{
    tw_layout *x = &problem->operands[problem->x], *y = &problem->operands[problem->y];
    if (tw_is_channels_last(x) || tw_is_channels_last(y)) {
        *x = tw_as_channels_last(x);
        *y = tw_as_channels_last(y);
    }
}

static tw_tiled_image tiled_image(const tw_layout *image, int64_t side)
{
    return (tw_tiled_image){
        .height = image->dims[2],
        .width = image->dims[3],
        .channels = image->dims[1],
        .blocks = tw_cpu_pieces(image->dims[1], TW_WINOGRAD_BLOCK),
        .side = side,
    };
}

static void plan_filters(tw_tiling *tiling, const tw_problem *problem, bool is_mirrored)
{
    const int64_t *strides = problem->operands[problem->w].strides;
    tiling->source_stride = strides[is_mirrored ? 0 : 1];
    tiling->result_stride = strides[is_mirrored ? 1 : 0];
    for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
        tiling->tap_offsets[is_mirrored ? TW_WINOGRAD_TAPS - 1 - tap : tap] =
            tap / TW_WINOGRAD_FILTER * strides[2] + tap % TW_WINOGRAD_FILTER * strides[3];

    const int64_t *pads = problem->window.pads_begin;
    tiling->source.top = is_mirrored ? TW_WINOGRAD_FILTER - 1 - pads[0] : pads[0];
    tiling->source.left = is_mirrored ? TW_WINOGRAD_FILTER - 1 - pads[1] : pads[1];
}

bool tw_tiling_plan(const tw_device *device, const tw_problem *problem, tw_tiling *out_tiling)
{
    const tw_layout *x = &problem->operands[problem->x], *y = &problem->operands[problem->y];
    if (!has_suitable_window(problem) || !is_suitable_image(x) || !is_suitable_image(y))
        return false;

    bool is_mirrored = problem->op == TW_DNN_CONV_INPUT_GRADIENT;
    tw_tiling tiling = {
        .transforms = TW_CPU_TABLE_OF(device, tw_winograd_transforms),
        .products = tw_cpu_products_of(device),
        .source = tiled_image(is_mirrored ? y : x, TW_WINOGRAD_PATCH),
        .result = tiled_image(is_mirrored ? x : y, TW_WINOGRAD_TILE),
    };
    tiling.rows = tw_cpu_pieces(tiling.result.height, TW_WINOGRAD_TILE);
    tiling.columns = tw_cpu_pieces(tiling.result.width, TW_WINOGRAD_TILE);
    tiling.count = x->dims[0] * tiling.rows * tiling.columns;
    plan_filters(&tiling, problem, is_mirrored);
    *out_tiling = tiling;
    return tiling.count >= FEWEST_TILES;
}

/* ---- Moving tiles ---- */

#define OUTSIDE (-1)

/* Where each pixel of a tile's square starts, or OUTSIDE. */
static inline void find_pixels(const tw_tiling *tiling, const tw_tiled_image *image, int64_t tile,
                               int64_t *out_offsets)
{
    int64_t line = tile / tiling->columns, sample = line / tiling->rows;
    int64_t top = line % tiling->rows * TW_WINOGRAD_TILE - image->top;
    int64_t left = tile % tiling->columns * TW_WINOGRAD_TILE - image->left;
    for (int64_t row = top; row < top + image->side; row++) {
        for (int64_t column = left; column < left + image->side; column++) {
            bool is_inside =
                row >= 0 && row < image->height && column >= 0 && column < image->width;
            int64_t pixel = (sample * image->height + row) * image->width + column;
            *out_offsets++ = is_inside ? pixel * image->channels : OUTSIDE;
        }
    }
}

static void read_squares(const tw_tiling *tiling, const tw_tiled_image *image, const float *data,
                         tw_winograd_transform *transform, tw_tile_batch batch)
{
    static const float padding[TW_WINOGRAD_BLOCK];
    tw_cpu_range channels = tw_block_channels(batch.block, image->channels);
    int64_t offsets[TW_WINOGRAD_POINTS] = {0};
    for (int64_t tile = batch.tiles.begin; tile < batch.tiles.end; tile++) {
        const float *pixels[TW_WINOGRAD_POINTS];
        find_pixels(tiling, image, tile, offsets);
        for (int i = 0; i < image->side * image->side; i++)
            pixels[i] = offsets[i] == OUTSIDE ? padding : data + offsets[i] + channels.begin;

        float *points[TW_WINOGRAD_POINTS];
        tw_panel_row(batch.panel, tile - batch.tiles.begin, points);
        transform(pixels, points, channels.end - channels.begin);
    }
}

void tw_read_patches(const tw_tiling *tiling, const float *source, tw_tile_batch batch)
{
    read_squares(tiling, &tiling->source, source, tiling->transforms->from_patch, batch);
}

void tw_read_tiles(const tw_tiling *tiling, const float *result, tw_tile_batch batch)
{
    read_squares(tiling, &tiling->result, result, tiling->transforms->from_tile, batch);
}

void tw_write_tiles(const tw_tiling *tiling, float *result, tw_tile_batch batch)
{
    float overhang[TW_WINOGRAD_BLOCK];
    tw_cpu_range channels = tw_block_channels(batch.block, tiling->result.channels);
    int64_t offsets[TW_WINOGRAD_POINTS] = {0};
    for (int64_t tile = batch.tiles.begin; tile < batch.tiles.end; tile++) {
        float *pixels[TW_WINOGRAD_TILE * TW_WINOGRAD_TILE];
        find_pixels(tiling, &tiling->result, tile, offsets);
        for (int i = 0; i < TW_WINOGRAD_TILE * TW_WINOGRAD_TILE; i++)
            pixels[i] = offsets[i] == OUTSIDE ? overhang : result + offsets[i] + channels.begin;

        float *points[TW_WINOGRAD_POINTS];
        tw_panel_row(batch.panel, tile - batch.tiles.begin, points);
        tiling->transforms->to_tile((const float *const *)points, pixels,
                                    channels.end - channels.begin);
    }
}
