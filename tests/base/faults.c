#include "tests/base/faults.h"

#include <stdlib.h>

typedef struct faults {
    size_t fail_at; /* from 1 */
    size_t attempts;
    size_t live;
} faults;

static void *allocate(void *user_data, size_t bytes)
{
    faults *state = user_data;
    if (++state->attempts == state->fail_at)
        return NULL;
    state->live++;
    return malloc(bytes);
}

static void deallocate(void *user_data, void *memory)
{
    ((faults *)user_data)->live--;
    free(memory);
}

void tw_test_sweep_allocations(tw_test_job job, void *user_data)
{
    for (size_t fail_at = 1;; fail_at++) {
        faults state = {.fail_at = fail_at};
        tw_context *context;
        tw_status status = tw_context_create(
            &(tw_allocator){sizeof(tw_allocator), &state, allocate, deallocate}, &context);
        if (!status)
            status = job(context, user_data);
        tw_context_destroy(context);

        ck_assert_msg(state.live == 0, "failing allocation %zu leaks %zu", fail_at, state.live);
        if (state.attempts < fail_at) {
            TW_ASSERT_OK(status);
            return;
        }
        TW_ASSERT_FAILS(status, TW_OUT_OF_MEMORY, "memory");
    }
}
