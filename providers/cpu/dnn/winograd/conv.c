/* Convolution and its input's gradient by Winograd's method. A first pass transforms the filters.
 * In the second, a task takes a batch of tiles from patches to one block of the result's channels,
 * so that the transformed images never leave the cache. */
#include <stdlib.h>

#include "dnn/window_methods.h"
#include "dnn/winograd/tiling.h"
#include "kernels.h"

/* Every batch reads all of the filters, so it has more tiles where those overflow the cache. */
enum {
    BATCH_TILES = 8 * TW_CPU_PRODUCT_ROWS,
    CACHED_FILTER_PANELS = 8,
};

/* Both ops have the source, the weights and the result in this order. */
enum {
    SOURCE,
    WEIGHTS,
    RESULT,
};

/* Scratch holds the filters' panels, as [result blocks, source blocks]. Then each worker has a
 * panel of sums, and one of patches for each source block. */
typedef struct conv_plan {
    tw_tiling tiling;
    int64_t batches, batch_rows;
    tw_cpu_work filters, tiles;
} conv_plan;

/* ---- Filters ---- */

/* Its rows are the source's channels. */
static tw_panel filter_panel(const tw_cpu_share *share, int64_t result_block, int64_t source_block)
{
    const conv_plan *plan = share->plan;
    return tw_panel_at(share->scratch, TW_WINOGRAD_BLOCK,
                       result_block * plan->tiling.source.blocks + source_block);
}

/* A task is one channel of the source and one block of the result's. */
static void transform_filters(const tw_cpu_share *share)
{
    const tw_tiling *tiling = &((const conv_plan *)share->plan)->tiling;
    float taps[TW_WINOGRAD_TAPS][TW_WINOGRAD_BLOCK];
    const float *sources[TW_WINOGRAD_TAPS];
    for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
        sources[tap] = taps[tap];

    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t block = task / tiling->source.channels, channel = task % tiling->source.channels;
        tw_cpu_range filters = tw_block_channels(block, tiling->result.channels);
        const float *weights = share->operands[WEIGHTS];
        weights += channel * tiling->source_stride + filters.begin * tiling->result_stride;
        for (int64_t i = 0; i < filters.end - filters.begin; i++)
            for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
                taps[tap][i] = weights[i * tiling->result_stride + tiling->tap_offsets[tap]];

        float *points[TW_WINOGRAD_POINTS];
        tw_panel_row(filter_panel(share, block, channel / TW_WINOGRAD_BLOCK),
                     channel % TW_WINOGRAD_BLOCK, points);
        tiling->transforms->from_filter(sources, points, filters.end - filters.begin);
    }
}

/* ---- Tiles ---- */

static int64_t filter_floats(const tw_tiling *tiling)
{
    return tiling->result.blocks * tiling->source.blocks * tw_panel_floats(TW_WINOGRAD_BLOCK);
}

static int64_t panels_per_worker(const tw_tiling *tiling)
{
    return 1 + tiling->source.blocks;
}

static tw_panel sum_panel(const tw_cpu_share *share)
{
    const conv_plan *plan = share->plan;
    return tw_panel_at((float *)share->scratch + filter_floats(&plan->tiling), plan->batch_rows,
                       share->worker * panels_per_worker(&plan->tiling));
}

static tw_panel patch_panel(const tw_cpu_share *share, int64_t source_block)
{
    tw_panel sums = sum_panel(share);
    return tw_panel_at(sums.data, sums.rows, 1 + source_block);
}

/* Batches are about equal, and made of the bands of rows that products work in. */
static int64_t first_tile(const conv_plan *plan, int64_t batch)
{
    int64_t bands = tw_cpu_pieces(plan->tiling.count, TW_CPU_PRODUCT_ROWS);
    return tw_cpu_min(bands * batch / plan->batches * TW_CPU_PRODUCT_ROWS, plan->tiling.count);
}

static void multiply_point(const tw_cpu_share *share, tw_tile_batch sums, int point)
{
    const tw_tiling *tiling = &((const conv_plan *)share->plan)->tiling;
    tw_cpu_range filters = tw_block_channels(sums.block, tiling->result.channels);
    tw_cpu_product product = {
        .rows = sums.tiles.end - sums.tiles.begin,
        .columns = filters.end - filters.begin,
        .a_row_stride = TW_WINOGRAD_BLOCK,
        .a_depth_stride = 1,
        .b_stride = TW_WINOGRAD_BLOCK,
        .c = tw_panel_matrix(sums.panel, point),
        .c_stride = TW_WINOGRAD_BLOCK,
        .addend_stride = TW_WINOGRAD_BLOCK,
    };
    for (int64_t block = 0; block < tiling->source.blocks; block++) {
        tw_cpu_range channels = tw_block_channels(block, tiling->source.channels);
        product.depth = channels.end - channels.begin;
        product.a = tw_panel_matrix(patch_panel(share, block), point);
        product.b = tw_panel_matrix(filter_panel(share, sums.block, block), point);
        tiling->products->multiply(&product);
        product.addend = product.c;
    }
}

/* Tasks of one batch that follow each other share its patches. */
static void convolve_tiles(const tw_cpu_share *share)
{
    const conv_plan *plan = share->plan;
    const tw_tiling *tiling = &plan->tiling;
    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t batch = task / tiling->result.blocks;
        tw_tile_batch sums = {
            .tiles = {first_tile(plan, batch), first_tile(plan, batch + 1)},
            .block = task % tiling->result.blocks,
            .panel = sum_panel(share),
        };
        bool has_patches = task > share->begin && sums.block > 0;
        for (int64_t block = 0; !has_patches && block < tiling->source.blocks; block++)
            tw_read_patches(tiling, share->operands[SOURCE],
                            (tw_tile_batch){sums.tiles, block, patch_panel(share, block)});
        for (int point = 0; point < TW_WINOGRAD_POINTS; point++)
            multiply_point(share, sums, point);
        tw_write_tiles(tiling, share->operands[RESULT], sums);
    }
}

/* ---- The method ---- */

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    conv_plan plan = {0};
    const tw_tiling *tiling = &plan.tiling;
    if (problem->op == TW_DNN_CONV_WEIGHT_GRADIENT ||
        !tw_tiling_plan(device, problem, &plan.tiling))
        return TW_UNSUPPORTED;

    bool are_filters_cached = tiling->source.blocks * tiling->result.blocks <= CACHED_FILTER_PANELS;
    plan.batch_rows = are_filters_cached ? BATCH_TILES : 2 * BATCH_TILES;
    plan.batches = tw_cpu_pieces(tiling->count, plan.batch_rows);
    plan.filters = tw_cpu_work_plan(
        problem->threads, tiling->result.blocks * tiling->source.channels, tw_panel_floats(1));
    plan.tiles = tw_cpu_work_plan(problem->threads, plan.batches * tiling->result.blocks,
                                  tw_panel_floats(plan.batch_rows));
    int64_t panels = plan.tiles.workers * panels_per_worker(tiling);
    *out_scratch_bytes =
        (filter_floats(tiling) + panels * tw_panel_floats(plan.batch_rows)) * sizeof(float);
    return tw_cpu_keep(&plan, sizeof plan, (tw_kernel **)out_state, out_error);
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)problem, (void)out_error;
    const conv_plan *plan = state;
    tw_cpu_work_run(plan->filters, transform_filters, plan, operands, scratch);
    tw_cpu_work_run(plan->tiles, convolve_tiles, plan, operands, scratch);
    return TW_OK;
}

const tw_method tw_winograd_conv = {
    .arrange = tw_tiling_arrange,
    .prepare = prepare,
    .run = run,
    .release = free,
};
