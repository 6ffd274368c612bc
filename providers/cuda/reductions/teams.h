/* Sharing out lines of terms among threads, so that the GPU is full and its reads are coalesced. */
#ifndef TW_CUDA_REDUCTIONS_TEAMS_H
#define TW_CUDA_REDUCTIONS_TEAMS_H

#include "kernels/nest.h"
#include "kernels/teams.h"
#include "routine.h"

typedef struct tw_cuda_team_work {
    int64_t line_count, length;
    int64_t term_bytes;
    int64_t batch;       /* the terms that a thread takes at a time */
    bool is_along_lines; /* whether a term's neighbour in memory is of the same line */
    bool may_split;      /* whether a line may have several chunks */
} tw_cuda_team_work;

typedef struct tw_cuda_team_plan {
    tw_cuda_teams teams;
    unsigned blocks, chunks; /* the grid */
} tw_cuda_team_plan;

/* For is_along_lines, given the lines of the nest's first operand and their terms' least stride. */
bool tw_cuda_runs_along_lines(const tw_cuda_nest *lines, int64_t length, int64_t term_stride);

tw_cuda_team_plan tw_cuda_plan_teams(const tw_cuda_builder *builder, const tw_cuda_team_work *work);

/* The least one that is no smaller than count. */
static inline int64_t tw_cuda_power_of_two_from(int64_t count)
{
    int64_t power = 1;
    while (power < count)
        power *= 2;
    return power;
}

#endif
