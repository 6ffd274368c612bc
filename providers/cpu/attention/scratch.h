/* Cutting arrays from a launch's scratch. Cutting them from no memory at all measures them, so that
 * one function both sizes a workspace and lays it out. */
#ifndef TW_CPU_ATTENTION_SCRATCH_H
#define TW_CPU_ATTENTION_SCRATCH_H

#include "kernels.h"

#define TW_ATTENTION_CACHE_LINE 64

typedef struct tw_attention_scratch {
    char *memory; /* NULL to measure */
    size_t used;
} tw_attention_scratch;

/* Each array has cache lines of its own. */
static inline void *tw_attention_take(tw_attention_scratch *scratch, int64_t count, size_t size)
{
    void *array = scratch->memory ? scratch->memory + scratch->used : NULL;
    int64_t lines = tw_cpu_pieces(count * (int64_t)size, TW_ATTENTION_CACHE_LINE);
    scratch->used += lines * TW_ATTENTION_CACHE_LINE;
    return array;
}

static inline float *tw_attention_take_floats(tw_attention_scratch *scratch, int64_t count)
{
    return tw_attention_take(scratch, count, sizeof(float));
}

/* A launch's scratch holds what its workers share, and then a part for each. */
typedef struct tw_attention_scratch_sizes {
    size_t shared, own;
} tw_attention_scratch_sizes;

static inline size_t tw_attention_scratch_bytes(const tw_cpu_schedule *schedule,
                                                tw_attention_scratch_sizes sizes)
{
    int64_t workers = 1;
    for (int i = 0; i < TW_CPU_MAX_PASSES; i++)
        workers = tw_cpu_max(workers, schedule->passes[i].work.workers);
    return sizes.shared + workers * sizes.own;
}

static inline tw_attention_scratch tw_attention_own_scratch(const tw_cpu_share *share,
                                                            tw_attention_scratch_sizes sizes)
{
    return (tw_attention_scratch){share->scratch, sizes.shared + share->worker * sizes.own};
}

#endif
