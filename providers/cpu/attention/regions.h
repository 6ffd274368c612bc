/* Cutting arrays from a launch's scratch, which holds what its workers share and then a region for
 * each. Cutting them from a scratch of all zeros measures them, so that one function both sizes a
 * workspace and lays it out. */
#ifndef TW_CPU_ATTENTION_REGIONS_H
#define TW_CPU_ATTENTION_REGIONS_H

#include "kernels.h"
#include "scratch.h"

typedef struct tw_attention_region {
    char *memory;
    size_t used;
} tw_attention_region;

typedef struct tw_attention_scratch {
    tw_attention_region shared, own;
} tw_attention_scratch;

static inline void *tw_attention_take(tw_attention_region *region, int64_t count, size_t size)
{
    size_t start = tw_scratch_reserve(&region->used, (size_t)count * size);
    return region->memory ? region->memory + start : NULL;
}

static inline float *tw_attention_take_floats(tw_attention_region *region, int64_t count)
{
    return tw_attention_take(region, count, sizeof(float));
}

static inline size_t tw_attention_scratch_bytes(const tw_attention_scratch *measured,
                                                const tw_cpu_schedule *schedule)
{
    int64_t workers = 1;
    for (int i = 0; i < TW_CPU_MAX_PASSES; i++)
        workers = tw_cpu_max(workers, schedule->passes[i].work.workers);
    return measured->shared.used + workers * measured->own.used;
}

static inline tw_attention_scratch tw_attention_scratch_of(const tw_attention_scratch *measured,
                                                           const tw_cpu_share *share)
{
    char *shared = share->scratch;
    char *own = shared + measured->shared.used + share->worker * measured->own.used;
    return (tw_attention_scratch){.shared.memory = shared, .own.memory = own};
}

#endif
