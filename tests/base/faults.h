/* Running out of memory at each allocation in turn. */
#ifndef TW_TESTS_FAULTS_H
#define TW_TESTS_FAULTS_H

#include "tests/support/suite.h"

/* Does some work with the context, and gives back all that it took. */
typedef tw_status (*tw_test_job)(tw_context *context, void *user_data);

/* Runs job with its first allocation failing, then its second, until it needs no more. Asserts that
 * each failure is reported as TW_OUT_OF_MEMORY and leaks nothing, and that the last run succeeds.
 */
void tw_test_sweep_allocations(tw_test_job job, void *user_data);

#endif
