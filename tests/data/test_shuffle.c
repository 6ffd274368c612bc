/* The order of examples. */
#include <string.h>

#include "core/data/shuffle.h"
#include "tests/support/suite.h"

enum {
    COUNT = 1000
};

static const int64_t counts[] = {0, 1, 2, COUNT};

START_TEST(every_example_appears_once)
{
    int64_t order[COUNT + 1];
    int64_t count = counts[_i];
    order[count] = -1;
    tw_shuffle(order, count, 7, 1);
    ck_assert_int_eq(order[count], -1);

    bool seen[COUNT] = {false};
    for (int64_t i = 0; i < count; i++) {
        ck_assert(order[i] >= 0 && order[i] < count && !seen[order[i]]);
        seen[order[i]] = true;
    }
}
END_TEST

START_TEST(seed_and_epoch_decide_the_order)
{
    int64_t first[COUNT];
    int64_t other[COUNT];
    tw_shuffle(first, COUNT, 1, 2);
    tw_shuffle(other, COUNT, 1, 3);
    ck_assert_int_ne(memcmp(first, other, sizeof first), 0);
    tw_shuffle(other, COUNT, 2, 2);
    ck_assert_int_ne(memcmp(first, other, sizeof first), 0);
    tw_shuffle(other, COUNT, 2, 1);
    ck_assert_int_ne(memcmp(first, other, sizeof first), 0);
    tw_shuffle(other, COUNT, 1, 2);
    ck_assert_int_eq(memcmp(first, other, sizeof first), 0);
}
END_TEST

START_TEST(permutations_are_equally_likely)
{
    enum {
        PERMUTATIONS = 24,
        EXPECTED = 2000
    };
    int tallies[4 * 4 * 4] = {0};
    for (int epoch = 0; epoch < PERMUTATIONS * EXPECTED; epoch++) {
        int64_t order[4];
        tw_shuffle(order, 4, 0, epoch);
        tallies[(order[0] * 4 + order[1]) * 4 + order[2]]++;
    }

    int distinct = 0;
    double chi_square = 0;
    for (size_t i = 0; i < TW_COUNT_OF(tallies); i++) {
        if (tallies[i] > 0) {
            double excess = tallies[i] - EXPECTED;
            chi_square += excess * excess / EXPECTED;
            distinct++;
        }
    }
    ck_assert_int_eq(distinct, PERMUTATIONS);
    ck_assert_double_lt(chi_square, 49.7); /* the 99.9th percentile for 23 degrees of freedom */
}
END_TEST

/* A change here would make resumed runs see other examples. */
START_TEST(the_order_is_pinned)
{
    const int64_t expected[] = {7, 6, 3, 1, 2, 0, 4, 9, 5, 8};
    int64_t order[TW_COUNT_OF(expected)];
    tw_shuffle(order, TW_COUNT_OF(order), 42, 3);
    for (size_t i = 0; i < TW_COUNT_OF(order); i++)
        ck_assert_int_eq(order[i], expected[i]);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("shuffle");
    TCase *order = tw_test_case(suite, "order");
    tcase_add_loop_test(order, every_example_appears_once, 0, TW_COUNT_OF(counts));
    tcase_add_test(order, seed_and_epoch_decide_the_order);
    tcase_add_test(order, permutations_are_equally_likely);
    tcase_add_test(order, the_order_is_pinned);
    return suite;
}
