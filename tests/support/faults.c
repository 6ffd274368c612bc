#include "tests/support/faults.h"

#include <stdlib.h>
#include <string.h>

/* A sweep's stride grows by one after each interval of allocations. */
enum {
    SAMPLED_INTERVAL = 64,
    SPARSE_INTERVAL = 8,
    LARGE_RUN_FACTOR = 16, /* of the intervals, under scripts/test --large */
};

typedef struct faults {
    tw_test_sweep sweep;
    size_t fail_at; /* from 1 */
    size_t attempts, live, largest_bytes;
} faults;

static void *allocate(void *user_data, size_t bytes)
{
    faults *state = user_data;
    state->attempts++;
    if (bytes > state->largest_bytes)
        state->largest_bytes = bytes;
    if (state->attempts == state->fail_at ||
        (state->sweep.persistent && state->attempts > state->fail_at))
        return NULL;
    state->live++;
    return malloc(bytes);
}

static void deallocate(void *user_data, void *memory)
{
    ((faults *)user_data)->live--;
    free(memory);
}

static tw_status run(faults *state, tw_test_job job, void *user_data)
{
    tw_allocator allocator = {sizeof allocator, state, allocate, deallocate};
    tw_context *context;
    tw_status status = tw_context_create(&allocator, &context);
    if (!status)
        status = job(context, user_data);
    tw_context_destroy(context);
    if (state->sweep.clean_up)
        state->sweep.clean_up(user_data);
    ck_assert_msg(state->live == 0, "failing allocation %zu leaks %zu", state->fail_at,
                  state->live);
    return status;
}

bool tw_test_is_large(void)
{
    const char *large = getenv("TRAINWRIGHT_TEST_LARGE");
    return large && strcmp(large, "1") == 0;
}

static size_t stride_after(tw_test_sweep sweep, size_t fail_at)
{
    if (!sweep.sampled && !sweep.sparse)
        return 1;
    size_t interval = sweep.sparse ? SPARSE_INTERVAL : SAMPLED_INTERVAL;
    if (tw_test_is_large())
        interval *= LARGE_RUN_FACTOR;
    return 1 + fail_at / interval;
}

size_t tw_test_sweep_allocations_with(tw_test_sweep sweep, tw_test_job job, void *user_data)
{
    for (size_t fail_at = 1;; fail_at += stride_after(sweep, fail_at)) {
        faults state = {.sweep = sweep, .fail_at = fail_at};
        tw_status status = run(&state, job, user_data);
        if (state.attempts < fail_at) {
            TW_ASSERT_FAILS(status, sweep.outcome, "");
            return state.attempts;
        }
        TW_ASSERT_FAILS(status, TW_OUT_OF_MEMORY, sweep.message ? sweep.message : "memory");
    }
}

void tw_test_sweep_allocations(tw_test_job job, void *user_data)
{
    tw_test_sweep_allocations_with((tw_test_sweep){0}, job, user_data);
}

tw_status tw_test_watch_allocations(tw_test_job job, void *user_data, size_t *out_largest_bytes)
{
    faults state = {.fail_at = SIZE_MAX};
    tw_status status = run(&state, job, user_data);
    *out_largest_bytes = state.largest_bytes;
    return status;
}
