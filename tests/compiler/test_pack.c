/* The arena planner's arithmetic. */
#include "core/plan/pack.h"
#include "tests/support/suite.h"

#define UNIT ((size_t)TW_DEVICE_ALIGNMENT)

START_TEST(memory_is_reused_once_it_is_dead)
{
    size_t offsets[3];
    tw_lifetime lifetimes[] = {
        {4 * UNIT, 0, 1, &offsets[0]},
        {1, 1, 2, &offsets[1]},
        {3 * UNIT, 2, 3, &offsets[2]},
    };
    size_t bytes;
    TW_ASSERT_OK(tw_pack_arena(tw_test_context(), lifetimes, 3, &bytes));
    ck_assert_uint_eq(offsets[0], 0);
    ck_assert_uint_eq(offsets[1], 4 * UNIT);
    ck_assert_uint_eq(offsets[2], 0);
    ck_assert_uint_eq(bytes, 5 * UNIT);
}
END_TEST

START_TEST(the_tightest_gap_is_taken)
{
    size_t offsets[5];
    tw_lifetime lifetimes[] = {
        {9 * UNIT, 0, 0, &offsets[0]}, {8 * UNIT, 0, 1, &offsets[1]}, {3 * UNIT, 0, 0, &offsets[2]},
        {2 * UNIT, 0, 1, &offsets[3]}, {1 * UNIT, 1, 1, &offsets[4]},
    };
    size_t bytes;
    TW_ASSERT_OK(tw_pack_arena(tw_test_context(), lifetimes, 5, &bytes));
    ck_assert_uint_eq(offsets[4], offsets[2]);
    ck_assert_uint_eq(bytes, 22 * UNIT);
}
END_TEST

static bool collide(const tw_lifetime *a, const tw_lifetime *b)
{
    return a->first <= b->last && b->first <= a->last && *a->offset < *b->offset + b->bytes &&
           *b->offset < *a->offset + a->bytes;
}

START_TEST(random_lifetimes_never_collide)
{
    enum {
        COUNT = 200
    };
    tw_test_random random = {(uint64_t)_i};
    size_t offsets[COUNT];
    tw_lifetime lifetimes[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        size_t first = (size_t)tw_test_integer(&random, 0, 100);
        size_t last = first + (size_t)tw_test_integer(&random, 0, 20);
        lifetimes[i] =
            (tw_lifetime){(size_t)tw_test_integer(&random, 1, 9000), first, last, &offsets[i]};
    }

    size_t bytes;
    TW_ASSERT_OK(tw_pack_arena(tw_test_context(), lifetimes, COUNT, &bytes));
    size_t collisions = 0;
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_uint_eq(*lifetimes[i].offset % UNIT, 0);
        ck_assert_uint_le(*lifetimes[i].offset + lifetimes[i].bytes, bytes);
        for (size_t j = 0; j < i; j++)
            collisions += collide(&lifetimes[i], &lifetimes[j]);
    }
    ck_assert_uint_eq(collisions, 0);
}
END_TEST

START_TEST(a_total_that_would_overflow_is_refused)
{
    size_t offsets[8];
    tw_lifetime lifetimes[8];
    for (size_t i = 0; i < 8; i++)
        lifetimes[i] = (tw_lifetime){SIZE_MAX / 5, 0, 0, &offsets[i]};
    size_t bytes;
    TW_ASSERT_FAILS(tw_pack_arena(tw_test_context(), lifetimes, 8, &bytes), TW_OUT_OF_MEMORY,
                    "more memory");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("pack");
    TCase *tests = tw_test_case(suite, "pack");
    tcase_add_test(tests, memory_is_reused_once_it_is_dead);
    tcase_add_test(tests, the_tightest_gap_is_taken);
    tcase_add_loop_test(tests, random_lifetimes_never_collide, 0, 5);
    tcase_add_test(tests, a_total_that_would_overflow_is_refused);
    return suite;
}
