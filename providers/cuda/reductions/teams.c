#include "reductions/teams.h"

#include <stdlib.h>

#include "layouts.h"

enum {
    CACHE_LINE_BYTES = 128,
    /* A shorter chunk, in batches for each thread, would not repay the further launch. */
    LEAST_BATCHES = 4,
};

bool tw_cuda_runs_along_lines(const tw_cuda_nest *lines, int64_t length, int64_t term_stride)
{
    return lines->count == 1 ||
           (length > 1 && llabs(term_stride) < llabs(lines->loops[0].strides[0]));
}

static int64_t blocks_for(const tw_cuda_team_work *work, int64_t team_size)
{
    return tw_cuda_divide_up(work->line_count, TW_CUDA_TEAM_THREADS / team_size);
}

/* Interleaved teams must be enough for their reads to cover a cache line together. */
static int64_t largest_team(const tw_cuda_team_work *work)
{
    if (work->is_along_lines)
        return TW_CUDA_TEAM_THREADS;
    int64_t side_by_side = tw_cuda_least(work->line_count, CACHE_LINE_BYTES / work->term_bytes);
    return TW_CUDA_TEAM_THREADS / tw_cuda_power_of_two_from(side_by_side);
}

/* Small teams have the least to combine, so they grow only to fill the GPU. */
static int64_t choose_team_size(const tw_cuda_team_work *work, int64_t wanted_blocks)
{
    int64_t batches = tw_cuda_power_of_two_from(tw_cuda_divide_up(work->length, work->batch));
    int64_t most = tw_cuda_least(batches, largest_team(work));
    int64_t size = work->is_along_lines ? tw_cuda_least(most, TW_CUDA_WARP) : 1;
    while (size < most && blocks_for(work, size) < wanted_blocks)
        size *= 2;
    return size;
}

tw_cuda_team_plan tw_cuda_plan_teams(const tw_cuda_builder *builder, const tw_cuda_team_work *work)
{
    int64_t wanted_blocks = (int64_t)builder->device->multiprocessors * TW_CUDA_TEAM_BLOCKS;
    int64_t size = choose_team_size(work, wanted_blocks);
    int64_t teams_in_block = TW_CUDA_TEAM_THREADS / size;
    tw_cuda_team_plan plan = {
        .teams = {work->length, (int32_t)size, work->is_along_lines ? 1 : (int32_t)teams_in_block},
        .blocks = tw_cuda_block_count(builder, work->line_count, teams_in_block),
        .chunks = 1,
    };
    if (!work->may_split || plan.blocks == 0)
        return plan;

    int64_t round = size * work->batch;
    int64_t rounds = tw_cuda_divide_up(work->length, round);
    int64_t chunks = tw_cuda_least(wanted_blocks / plan.blocks, rounds / LEAST_BATCHES);
    if (chunks > 1) {
        plan.teams.chunk_length = tw_cuda_divide_up(rounds, chunks) * round;
        plan.chunks = (unsigned)tw_cuda_divide_up(work->length, plan.teams.chunk_length);
    }
    return plan;
}
