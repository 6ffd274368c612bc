#include "tests/patterns/spelling.h"

static size_t count_of(tw_spelling spelling, int variant, const tw_op *op)
{
    return tw_take_census(spelling, variant, 0, op).count;
}

/* ---- Unit factors ---- */

static tw_value *times_one(int variant)
{
    tw_value *x = tw_exp(tw_drawn_reals(TW_SHAPE(5)));
    tw_value *one = tw_like(x, 1);
    tw_value *same = tw_divide(tw_multiply(one, tw_multiply(x, one)), one);
    return variant ? tw_divide(one, same) : same;
}

START_TEST(factors_of_one_go_but_a_reciprocal_stays)
{
    ck_assert_uint_eq(count_of(times_one, _i, &tw_op_elementwise), 1 + _i);
    tw_assert_same_meaning(times_one, _i);
}
END_TEST

/* ---- Slices ---- */

enum {
    TILING,
    WITH_GAPS,
    WITH_ANOTHER_USER,
    FIRST_MISS,
    OVERLAPPING = FIRST_MISS,
    ALONG_TWO_AXES,
    STRIDED,
    SLICING_COUNT,
};

static tw_value *second_slice(tw_value *x, int variant)
{
    tw_box box = tw_box_whole(x->shape);
    box.counts[1] = 3;
    if (variant == WITH_GAPS || variant == OVERLAPPING)
        box.starts[1] = variant == WITH_GAPS ? 1 : 2;
    if (variant == STRIDED)
        box.steps[1] = 2;
    return variant == ALONG_TWO_AXES ? tw_narrow(tw_narrow(x, 0, 0, 1), 1, 0, 3)
                                     : tw_slice(x, &box);
}

static tw_value *slices(int variant)
{
    bool has_gaps = variant == WITH_GAPS;
    tw_value *x = tw_exp(tw_drawn_reals(TW_SHAPE(2, has_gaps ? 9 : 6)));
    tw_value *first = tw_negate(tw_narrow(x, 1, has_gaps ? 5 : 3, 3));
    if (variant == WITH_ANOTHER_USER)
        first = tw_add(first, tw_sum(x, tw_axis(1)));
    return tw_multiply(first, second_slice(x, variant));
}

START_TEST(disjoint_slices_become_a_split)
{
    tw_assert_recognized(slices, _i, TW_FUSE_ALGEBRA, &tw_op_split);
    ck_assert_uint_eq(count_of(slices, _i, &tw_op_slice), 0);
}
END_TEST

START_TEST(other_slices_stay)
{
    tw_assert_left_alone(slices, _i, &tw_op_split);
}
END_TEST

/* ---- Rearrangements ---- */

/* [S, B, H * D] to [B, H, D, S], by way of [B * H, S, D]. */
static tw_value *heads_by_way_of_a_stack(int variant)
{
    (void)variant;
    tw_value *x = tw_reshape(tw_drawn_reals(TW_SHAPE(5, 2, 12)), TW_SHAPE(5, 6, 4));
    return tw_swap_axes(tw_reshape(tw_swap_axes(x, 0, 1), TW_SHAPE(2, 3, 5, 4)), 2, 3);
}

START_TEST(a_chain_becomes_one_reshape_and_one_transpose)
{
    ck_assert_uint_eq(count_of(heads_by_way_of_a_stack, 0, &tw_op_reshape), 1);
    ck_assert_uint_eq(count_of(heads_by_way_of_a_stack, 0, &tw_op_transpose), 1);
    tw_assert_same_meaning(heads_by_way_of_a_stack, 0);
}
END_TEST

/* Deals the prime factors of 24 among up to five axes. */
static tw_shape random_shape(tw_test_random *random)
{
    static const int64_t primes[] = {2, 2, 2, 3};
    tw_shape shape = {(int)tw_test_integer(random, 1, 5), {1, 1, 1, 1, 1}};
    for (size_t i = 0; i < TW_COUNT_OF(primes); i++)
        shape.dims[tw_test_integer(random, 0, shape.rank - 1)] *= primes[i];
    return shape;
}

static tw_value *random_chain(int seed)
{
    tw_test_random random = {(uint64_t)seed};
    tw_value *x = tw_drawn_reals(random_shape(&random));
    for (int64_t turns = tw_test_integer(&random, 1, 3); turns > 0; turns--) {
        int from = (int)tw_test_integer(&random, 0, x->shape.rank - 1);
        int to = (int)tw_test_integer(&random, 0, x->shape.rank - 1);
        x = tw_reshape(tw_move_axis(x, from, to), random_shape(&random));
    }
    return x;
}

START_TEST(any_chain_keeps_its_meaning)
{
    int shortened = 0;
    for (int seed = 1; seed <= 200; seed++) {
        tw_assert_same_meaning(random_chain, seed);
        tw_census before = tw_take_census(random_chain, seed, TW_FUSE_ALGEBRA, &tw_op_reshape);
        shortened += count_of(random_chain, seed, &tw_op_reshape) < before.count;
    }
    ck_assert_int_ge(shortened, 20);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("algebra patterns");
    TCase *tests = tw_test_case(suite, "algebra");
    tcase_add_loop_test(tests, factors_of_one_go_but_a_reciprocal_stays, 0, 2);
    tcase_add_loop_test(tests, disjoint_slices_become_a_split, 0, FIRST_MISS);
    tcase_add_loop_test(tests, other_slices_stay, FIRST_MISS, SLICING_COUNT);
    tcase_add_test(tests, a_chain_becomes_one_reshape_and_one_transpose);
    tcase_add_test(tests, any_chain_keeps_its_meaning);
    return suite;
}
