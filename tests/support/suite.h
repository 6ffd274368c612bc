/* What every Check suite shares. A test file defines tw_test_suite; main comes from suite.c. */
#ifndef TW_TESTS_SUITE_H
#define TW_TESTS_SUITE_H

#include <check.h>

#include "core/base/arena.h"

Suite *tw_test_suite(void);

/* Adds a test case around which the context, the arena and the scratch folder below are made and
 * removed. A test fails if it leaves memory of the context allocated. */
TCase *tw_test_case(Suite *suite, const char *name);

tw_context *tw_test_context(void);
tw_arena *tw_test_arena(void);
/* The notices and warnings logged so far, a line each. */
const char *tw_test_log(void);
/* How many allocations the context has made so far. */
size_t tw_test_allocation_count(void);
/* How many of them have not been given back. */
size_t tw_test_live_allocation_count(void);

/* The path of name in an empty folder of the test's own. */
const char *tw_test_path(const char *name);
/* Writes a file there and returns its path. */
const char *tw_test_write_file(const char *name, const void *bytes, size_t size);

#define TW_ASSERT_OK(status) tw_test_assert_status(status, TW_OK, "", __FILE__, __LINE__)
/* Asserts the code, and that the message contains text. Destroys the status. */
#define TW_ASSERT_FAILS(status, code, text) \
    tw_test_assert_status(status, code, text, __FILE__, __LINE__)

void tw_test_assert_status(tw_status status, tw_code code, const char *text, const char *file,
                           int line);

/* A seeded generator; start one as {seed}. */
typedef struct tw_test_random {
    uint64_t state;
} tw_test_random;

/* From low to high, both included. */
int64_t tw_test_integer(tw_test_random *random, int64_t low, int64_t high);
double tw_test_real(tw_test_random *random, double low, double high);

#endif
