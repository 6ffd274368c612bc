/* Running out of memory on request, and at each allocation in turn. */
#ifndef TW_TESTS_FAULTS_H
#define TW_TESTS_FAULTS_H

#include "tests/support/suite.h"

/* Whether the long forms of the tests are asked for, as by scripts/test --large. */
bool tw_test_is_large(void);

/* Does some work with the context, and gives back all that it took. */
typedef tw_status (*tw_test_job)(tw_context *context, void *user_data);

typedef struct tw_test_sweep {
    bool persistent;     /* once an allocation has failed, so do all later ones */
    bool sampled;        /* for long jobs: passes over more allocations the further it gets */
    bool sparse;         /* for costly jobs: the same, but so fast that it tries under a hundred */
    tw_code outcome;     /* of the job when no allocation fails */
    const char *message; /* optional: what a failure must say, if more than "memory" */
    /* Optional. Gives back what the job kept, after each run and after its context is destroyed. */
    void (*clean_up)(void *user_data);
} tw_test_sweep;

/* Runs job with the first allocation of its context failing, then the second, until it needs no
 * more. Asserts that each failure is reported as TW_OUT_OF_MEMORY, that the last run has the
 * outcome, and that none leaks. Returns how many allocations the last run made. */
size_t tw_test_sweep_allocations_with(tw_test_sweep sweep, tw_test_job job, void *user_data);
/* The same with a zeroed sweep, so that the last run must succeed. */
void tw_test_sweep_allocations(tw_test_job job, void *user_data);

/* Runs job once with no allocation failing, and asserts that it leaks nothing. */
TW_MUST_USE tw_status tw_test_watch_allocations(tw_test_job job, void *user_data,
                                                size_t *out_largest_bytes);

#endif
