/* The gradient of a convolution's weights by Winograd's method. A task sums, over one part of the
 * tiles, the points of a block of x's channels by a block of dy's. Where blocks alone make too few
 * tasks there are several parts, and a second pass adds them up. The parts depend on the shape
 * alone, and so does the result. */
#include <stdlib.h>

#include "dnn/window_methods.h"
#include "dnn/winograd/tiling.h"
#include "kernels.h"

enum {
    BATCH_TILES = 64,
    /* The tiles are cut into parts until there are this many tasks, or they get this small. */
    ENOUGH_TASKS = 64,
    SMALLEST_PART = 192,
};

enum {
    X,
    DY,
    DW,
};

/* The gradients of one channel of x and one block of filters. */
typedef struct filter_row {
    float taps[TW_WINOGRAD_TAPS][TW_WINOGRAD_BLOCK];
} filter_row;

/* Each worker has a panel of sums, of patches and of tiles in scratch. With several parts, their
 * rows follow, as [dy's blocks, x's channels, parts]. */
typedef struct gradient_plan {
    tw_tiling tiling;
    int64_t parts;
    tw_cpu_work blocks, rows;
} gradient_plan;

static int64_t floats_per_worker(void)
{
    return tw_panel_floats(TW_WINOGRAD_BLOCK) + 2 * tw_panel_floats(BATCH_TILES);
}

static filter_row *parts_of(const tw_cpu_share *share, int64_t block, int64_t channel)
{
    const gradient_plan *plan = share->plan;
    float *rows = (float *)share->scratch + plan->blocks.workers * floats_per_worker();
    return (filter_row *)rows + (block * plan->tiling.source.channels + channel) * plan->parts;
}

static void store_row(const tw_cpu_share *share, int64_t block, int64_t channel,
                      const filter_row *row)
{
    const tw_tiling *tiling = &((const gradient_plan *)share->plan)->tiling;
    tw_cpu_range filters = tw_block_channels(block, tiling->result.channels);
    float *dw = share->operands[DW];
    dw += channel * tiling->source_stride + filters.begin * tiling->result_stride;
    for (int64_t i = 0; i < filters.end - filters.begin; i++)
        for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
            dw[i * tiling->result_stride + tiling->tap_offsets[tap]] = row->taps[tap][i];
}

/* ---- The first pass ---- */

typedef struct task {
    int64_t part, source_block, result_block;
    tw_cpu_range channels, filters;
    tw_panel sums, patches, tiles;
} task;

static task task_at(const tw_cpu_share *share, int64_t index)
{
    const gradient_plan *plan = share->plan;
    const tw_tiled_image *x = &plan->tiling.source, *dy = &plan->tiling.result;
    float *own = (float *)share->scratch + share->worker * floats_per_worker();
    float *batches = own + tw_panel_floats(TW_WINOGRAD_BLOCK);
    task found = {
        .part = index / x->blocks / dy->blocks,
        .result_block = index / x->blocks % dy->blocks,
        .source_block = index % x->blocks,
        .sums = {own, TW_WINOGRAD_BLOCK},
        .patches = tw_panel_at(batches, BATCH_TILES, 0),
        .tiles = tw_panel_at(batches, BATCH_TILES, 1),
    };
    found.channels = tw_block_channels(found.source_block, x->channels);
    found.filters = tw_block_channels(found.result_block, dy->channels);
    return found;
}

static void add_batch(const tw_cpu_share *share, const task *at, tw_cpu_range tiles, bool is_first)
{
    const tw_tiling *tiling = &((const gradient_plan *)share->plan)->tiling;
    tw_read_patches(tiling, share->operands[X],
                    (tw_tile_batch){tiles, at->source_block, at->patches});
    tw_read_tiles(tiling, share->operands[DY], (tw_tile_batch){tiles, at->result_block, at->tiles});
    for (int point = 0; point < TW_WINOGRAD_POINTS; point++) {
        float *sums = tw_panel_matrix(at->sums, point);
        tiling->products->multiply(&(tw_cpu_product){
            .rows = at->channels.end - at->channels.begin,
            .columns = at->filters.end - at->filters.begin,
            .depth = tiles.end - tiles.begin,
            .a = tw_panel_matrix(at->patches, point),
            .a_row_stride = 1,
            .a_depth_stride = TW_WINOGRAD_BLOCK,
            .b = tw_panel_matrix(at->tiles, point),
            .b_stride = TW_WINOGRAD_BLOCK,
            .c = sums,
            .c_stride = TW_WINOGRAD_BLOCK,
            .addend = is_first ? NULL : sums,
            .addend_stride = TW_WINOGRAD_BLOCK,
        });
    }
}

static void finish_channel(const tw_cpu_share *share, const task *at, int64_t channel)
{
    const gradient_plan *plan = share->plan;
    filter_row whole;
    filter_row *row = &whole;
    if (plan->parts > 1)
        row = parts_of(share, at->result_block, channel) + at->part;

    float *points[TW_WINOGRAD_POINTS], *taps[TW_WINOGRAD_TAPS];
    tw_panel_row(at->sums, channel - at->channels.begin, points);
    for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
        taps[tap] = row->taps[tap];
    plan->tiling.transforms->to_filter((const float *const *)points, taps,
                                       at->filters.end - at->filters.begin);
    if (plan->parts == 1)
        store_row(share, at->result_block, channel, row);
}

static void sum_blocks(const tw_cpu_share *share)
{
    const gradient_plan *plan = share->plan;
    for (int64_t index = share->begin; index < share->end; index++) {
        task at = task_at(share, index);
        int64_t begin = plan->tiling.count * at.part / plan->parts;
        int64_t count = plan->tiling.count * (at.part + 1) / plan->parts - begin;
        int64_t batches = tw_cpu_pieces(count, BATCH_TILES);
        for (int64_t i = 0; i < batches; i++) {
            tw_cpu_range tiles = {begin + count * i / batches, begin + count * (i + 1) / batches};
            add_batch(share, &at, tiles, i == 0);
        }
        for (int64_t channel = at.channels.begin; channel < at.channels.end; channel++)
            finish_channel(share, &at, channel);
    }
}

/* ---- The second pass ---- */

static void join_parts(const tw_cpu_share *share)
{
    const gradient_plan *plan = share->plan;
    const tw_tiling *tiling = &plan->tiling;
    for (int64_t index = share->begin; index < share->end; index++) {
        int64_t block = index / tiling->source.channels, channel = index % tiling->source.channels;
        tw_cpu_range filters = tw_block_channels(block, tiling->result.channels);
        const filter_row *parts = parts_of(share, block, channel);
        filter_row total = {0};
        for (int64_t part = 0; part < plan->parts; part++)
            for (int tap = 0; tap < TW_WINOGRAD_TAPS; tap++)
                for (int64_t i = 0; i < filters.end - filters.begin; i++)
                    total.taps[tap][i] += parts[part].taps[tap][i];
        store_row(share, block, channel, &total);
    }
}

/* ---- The method ---- */

/* A power of two, which divides evenly among the usual numbers of threads. */
static int64_t count_parts(int64_t blocks, int64_t tiles)
{
    int64_t parts = 1;
    while (blocks * parts < ENOUGH_TASKS && tiles / (2 * parts) >= SMALLEST_PART)
        parts *= 2;
    return parts;
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    gradient_plan plan = {0};
    const tw_tiling *tiling = &plan.tiling;
    if (problem->op != TW_DNN_CONV_WEIGHT_GRADIENT ||
        !tw_tiling_plan(device, problem, &plan.tiling))
        return TW_UNSUPPORTED;

    int64_t blocks = tiling->source.blocks * tiling->result.blocks;
    plan.parts = count_parts(blocks, tiling->count);
    plan.blocks = tw_cpu_work_plan(problem->threads, blocks * plan.parts,
                                   tw_panel_floats(tiling->count / plan.parts));
    int64_t rows = plan.parts > 1 ? tiling->result.blocks * tiling->source.channels : 0;
    plan.rows = tw_cpu_work_plan(problem->threads, rows,
                                 plan.parts * (int64_t)(sizeof(filter_row) / sizeof(float)));
    *out_scratch_bytes = plan.blocks.workers * floats_per_worker() * sizeof(float) +
                         rows * plan.parts * sizeof(filter_row);
    return tw_cpu_keep(&plan, sizeof plan, (tw_kernel **)out_state, out_error);
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)problem, (void)out_error;
    const gradient_plan *plan = state;
    tw_cpu_work_run(plan->blocks, sum_blocks, plan, operands, scratch);
    tw_cpu_work_run(plan->rows, join_parts, plan, operands, scratch);
    return TW_OK;
}

const tw_method tw_winograd_weight_gradient = {
    .arrange = tw_tiling_arrange,
    .prepare = prepare,
    .run = run,
    .release = free,
};
