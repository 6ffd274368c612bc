/* Softmax and dropout, through their decompositions. */
#include "tests/ops/fixture.h"

static tw_value *given_key(void)
{
    return tw_given(TW_I64, TW_SCALAR_SHAPE, TW_NUMBERS(42));
}

START_TEST(softmax_is_stable_along_any_axis)
{
    tw_value *x =
        tw_given(TW_F64, TW_SHAPE(2, 2), TW_NUMBERS(1000, -INFINITY, 1000 + log(3), -1000));
    tw_assert_tensor(tw_softmax(x, 0), x->shape, TW_NUMBERS(0.25, 0, 0.75, 1));
    tw_assert_tensor(tw_log_softmax(x, 1), x->shape, TW_NUMBERS(0, -INFINITY, 0, -2000 - log(3)));
    tw_assert_tensor(tw_softmax(tw_narrow(x, 1, 0, 0), 1), TW_SHAPE(2, 0), TW_NO_NUMBERS);
}
END_TEST

START_TEST(softmax_of_halves_is_rounded_once)
{
    tw_value *x = tw_given_random(TW_BF16, TW_SHAPE(3, 50), -4, 4);
    tw_test_assert_close(tw_computed(tw_softmax(x, 1)),
                         tw_computed(tw_cast(tw_softmax(tw_widen(x), 1), TW_BF16)), 0);
}
END_TEST

START_TEST(softmax_has_gradients_along_every_axis)
{
    tw_value *x = tw_given_random(TW_F64, TW_SHAPE(2, 3, 4), -2, 2);
    tw_test_assert_gradients(tw_add(tw_softmax(x, _i), tw_log_softmax(x, _i)));
}
END_TEST

START_TEST(dropout_follows_the_random_numbers)
{
    enum {
        COUNT = 40
    };
    tw_value *x = tw_given_counting(TW_SHAPE(4, COUNT / 4));
    const tw_tensor *draws = tw_computed(tw_random(given_key(), 9, x->shape));
    double expected[COUNT];
    int kept_count = 0;
    for (int i = 0; i < COUNT; i++) {
        bool is_kept = tw_load_real(TW_F32, draws->data, i) >= 0.25;
        expected[i] = is_kept ? (i + 1) / 0.75 : 0;
        kept_count += is_kept;
    }
    ck_assert(kept_count > COUNT / 2 && kept_count < COUNT);
    tw_assert_tensor(tw_dropout(x, given_key(), 9, 0.25), x->shape, (tw_numbers){COUNT, expected});
    ck_assert_ptr_eq(tw_dropout(x, given_key(), 9, 0), x);
}
END_TEST

START_TEST(dropout_has_gradients)
{
    tw_value *x = tw_swap_axes(tw_given_reals(TW_SHAPE(4, 5)), 0, 1);
    tw_test_assert_gradients(tw_dropout(x, given_key(), 3, 0.4));
}
END_TEST

START_TEST(bad_arguments_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(2, 3));
    tw_assert_rejected(tw_softmax(x, 2), "has no axis 2");
    tw_assert_rejected(tw_softmax(tw_like(x, 1), 0), "has no axis 0");
    tw_assert_rejected(tw_softmax(tw_cast(x, TW_I32), 1), "expected a float type");
    tw_assert_rejected(tw_dropout(x, given_key(), 0, 1), "the ratio is 1");
    tw_assert_rejected(tw_dropout(x, x, 0, 0.5), "the key; expected i64 []");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_composites");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, softmax_is_stable_along_any_axis);
    tcase_add_test(all, softmax_of_halves_is_rounded_once);
    tcase_add_loop_test(all, softmax_has_gradients_along_every_axis, 0, 3);
    tcase_add_test(all, dropout_follows_the_random_numbers);
    tcase_add_test(all, dropout_has_gradients);
    tcase_add_test(all, bad_arguments_are_rejected);
    return suite;
}
