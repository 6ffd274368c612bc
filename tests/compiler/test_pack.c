/* The arena planner's arithmetic. */
#include "core/plan/occupancy.h"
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

static void assert_apart(const tw_lifetime *lifetimes, size_t count, size_t arena_bytes)
{
    size_t faults = 0;
    for (size_t i = 0; i < count; i++) {
        faults += *lifetimes[i].offset % UNIT != 0;
        faults += *lifetimes[i].offset + lifetimes[i].bytes > arena_bytes;
        for (size_t j = 0; j < i; j++)
            faults += collide(&lifetimes[i], &lifetimes[j]);
    }
    ck_assert_uint_eq(faults, 0);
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
    assert_apart(lifetimes, COUNT, bytes);
}
END_TEST

/* Long and short lifetimes alternate in memory, and leave more gaps than are kept track of. */
START_TEST(a_fragmented_arena_is_still_sound_and_reuses_gaps)
{
    enum {
        PAIRS = 1000,
        COUNT = 3 * PAIRS,
    };
    static size_t offsets[COUNT];
    static tw_lifetime lifetimes[COUNT];
    size_t early_bytes = 0;
    for (size_t i = 0; i < COUNT; i++) {
        bool is_late = i >= COUNT - PAIRS;
        size_t bytes = is_late ? UNIT : (COUNT - i) * UNIT;
        lifetimes[i] = (tw_lifetime){bytes, is_late, is_late || i % 2 == 1, &offsets[i]};
        early_bytes += is_late ? 0 : bytes;
    }

    size_t bytes;
    TW_ASSERT_OK(tw_pack_arena(tw_test_context(), lifetimes, COUNT, &bytes));
    assert_apart(lifetimes, COUNT, bytes);
    ck_assert_uint_eq(bytes, early_bytes);
}
END_TEST

static tw_period random_period(tw_test_random *random, size_t time_count)
{
    size_t a = (size_t)tw_test_integer(random, 0, (int64_t)time_count - 1);
    size_t b = (size_t)tw_test_integer(random, 0, (int64_t)time_count - 1);
    return a < b ? (tw_period){a, b} : (tw_period){b, a};
}

/* Bit i stands for byte i, of at most 63. */
static uint64_t bits_of(tw_extent extent)
{
    return ((uint64_t)1 << extent.end) - ((uint64_t)1 << extent.begin);
}

static uint64_t bits_of_all(const tw_extents *set)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < set->count; i++) {
        ck_assert(i == 0 || set->items[i - 1].end < set->items[i].begin);
        bits |= bits_of(set->items[i]);
    }
    return bits;
}

/* Too much would be sound, but would make arenas larger. */
START_TEST(occupancy_gives_exactly_what_is_taken)
{
    enum {
        MOST_TIMES = 19
    };
    tw_test_random random = {1};
    tw_arena arena = {.context = tw_test_context()};
    for (size_t time_count = 1; time_count <= MOST_TIMES; time_count++) {
        tw_occupancy *occupancy = tw_occupancy_create(time_count, &arena);
        uint64_t taken[MOST_TIMES] = {0};
        for (int round = 0; round < 30; round++) {
            size_t begin = (size_t)tw_test_integer(&random, 0, 59);
            tw_extent extent = {begin, begin + (size_t)tw_test_integer(&random, 1, 4)};
            tw_period held = random_period(&random, time_count);
            ck_assert(tw_occupancy_take(occupancy, held, extent));
            for (size_t time = held.first; time <= held.last; time++)
                taken[time] |= bits_of(extent);

            tw_period asked = random_period(&random, time_count);
            uint64_t expected = 0;
            for (size_t time = asked.first; time <= asked.last; time++)
                expected |= taken[time];
            ck_assert_uint_eq(bits_of_all(tw_occupancy_during(occupancy, asked)), expected);
        }
    }
    tw_arena_release(&arena);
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
    tcase_add_test(tests, a_fragmented_arena_is_still_sound_and_reuses_gaps);
    tcase_add_test(tests, occupancy_gives_exactly_what_is_taken);
    tcase_add_test(tests, a_total_that_would_overflow_is_refused);
    return suite;
}
