/* Dividing work among threads. */
#ifndef TW_CPU_PARALLEL_H
#define TW_CPU_PARALLEL_H

#include <stdint.h>

static inline int64_t tw_cpu_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tw_cpu_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* How many pieces of this size it takes to cover count. */
static inline int64_t tw_cpu_pieces(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* Tasks that are independent and of about equal cost. How they are shared varies from run to run,
 * so a task's result must not depend on which others share its worker. */
typedef struct tw_cpu_work {
    int64_t tasks;
    int workers; /* at least 1, and no more than the work is worth */
    int threads;
} tw_cpu_work;

/* A task's cost is in elements read or written, with more for costly arithmetic. */
tw_cpu_work tw_cpu_work_plan(int threads, int64_t tasks, int64_t task_cost);

/* One worker's part of a launch. */
typedef struct tw_cpu_share {
    const void *plan;
    void *const *operands;
    void *scratch;      /* of the whole launch */
    int64_t begin, end; /* its tasks, at least one */
    int worker;
} tw_cpu_share;

/* Positions begin to end - 1. */
typedef struct tw_cpu_range {
    int64_t begin, end;
} tw_cpu_range;

/* The elements of a share whose tasks are pieces of this size, out of count. */
static inline tw_cpu_range tw_cpu_share_range(const tw_cpu_share *share, int64_t size,
                                              int64_t count)
{
    return (tw_cpu_range){share->begin * size, tw_cpu_min(share->end * size, count)};
}

typedef void tw_cpu_worker(const tw_cpu_share *share);

/* Returns when all tasks are done. */
void tw_cpu_work_run(tw_cpu_work work, tw_cpu_worker *worker, const void *plan,
                     void *const *operands, void *scratch);

#endif
