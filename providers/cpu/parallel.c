#include "parallel.h"

#include <omp.h>

/* Less work than this takes about as long as handing it to another thread. */
enum {
    WORKER_COST = 32768
};

tw_cpu_work tw_cpu_work_plan(int threads, int64_t tasks, int64_t task_cost)
{
    int64_t tasks_per_worker = tw_cpu_pieces(WORKER_COST, tw_cpu_max(task_cost, 1));
    int64_t workers = tw_cpu_max(tw_cpu_min(tasks / tasks_per_worker, threads), 1);
    return (tw_cpu_work){.tasks = tasks, .workers = (int)workers, .threads = threads};
}

static int64_t first_task(int64_t tasks, int worker, int workers)
{
    return tasks / workers * worker + tw_cpu_min(tasks % workers, worker);
}

void tw_cpu_work_run(tw_cpu_work work, tw_cpu_worker *worker, const void *plan,
                     void *const *operands, void *scratch)
{
    tw_cpu_share share = {
        .plan = plan, .operands = operands, .scratch = scratch, .end = work.tasks};
    if (work.workers == 1) {
        if (work.tasks > 0)
            worker(&share);
        return;
    }

    /* The team is always the whole pool, because GNU OpenMP ends the threads that a smaller team
     * leaves out and has to start them again for the next. It may be granted fewer. */
#pragma omp parallel num_threads(work.threads) firstprivate(share)
    {
        int workers = (int)tw_cpu_min(work.workers, omp_get_num_threads());
        share.worker = omp_get_thread_num();
        if (share.worker < workers) {
            share.begin = first_task(work.tasks, share.worker, workers);
            share.end = first_task(work.tasks, share.worker + 1, workers);
            worker(&share);
        }
    }
}
