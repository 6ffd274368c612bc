/* Linear + cross-entropy and its gradient, through their decompositions. */
#include "tests/ops/fixture.h"

enum {
    ROWS = 4,
    FEATURES = 2,
    CLASSES = 3,
};

/* The second and the last row are ignored. */
static tw_value *given_labels(void)
{
    const int64_t labels[ROWS] = {2, -100, 0, CLASSES};
    return tw_graph_constant(tw_case_graph(), TW_I64, TW_SHAPE(ROWS), labels);
}

START_TEST(equals_cross_entropy_of_unrounded_logits)
{
    tw_value *x = tw_given_random(TW_BF16, TW_SHAPE(ROWS, FEATURES), -3, 3);
    tw_value *weights = tw_given_random(TW_BF16, TW_SHAPE(FEATURES, CLASSES), -3, 3);
    tw_value *bias = tw_given_random(TW_BF16, TW_SHAPE(CLASSES), -3, 3);
    tw_value *logits = tw_add(tw_matmul(tw_widen(x), tw_widen(weights)), tw_widen(bias));
    const tw_node *found = tw_linear_cross_entropy(x, weights, bias, given_labels())->producer;
    const tw_node *expected = tw_cross_entropy(logits, given_labels())->producer;
    for (size_t i = 0; i < 2; i++)
        tw_test_assert_close(tw_computed(found->outputs[i]), tw_computed(expected->outputs[i]), 0);
}
END_TEST

/* The loop's bits choose a bias, and transposed weights. */
START_TEST(has_gradients)
{
    tw_value *x = tw_given_reals(TW_SHAPE(ROWS, FEATURES));
    tw_value *bias = _i & 1 ? tw_given_reals(TW_SHAPE(CLASSES)) : NULL;
    tw_value *weights = _i & 2 ? tw_swap_axes(tw_given_reals(TW_SHAPE(CLASSES, FEATURES)), 0, 1)
                               : tw_given_reals(TW_SHAPE(FEATURES, CLASSES));
    tw_test_assert_gradients(tw_linear_cross_entropy(x, weights, bias, given_labels()));

    /* The logits are computed once, and each gradient comes out in its operand's own order. */
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 3);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_COPY), 0);
}
END_TEST

START_TEST(gives_only_the_gradient_that_is_wanted)
{
    tw_value *x = tw_given_reals(TW_SHAPE(ROWS, FEATURES));
    tw_value *weights = tw_given_reals(TW_SHAPE(FEATURES, CLASSES));
    tw_value *bias = tw_given_reals(TW_SHAPE(CLASSES));
    tw_value *source = (tw_value *[]){x, weights, bias}[_i];
    tw_value *losses = tw_linear_cross_entropy(x, weights, bias, given_labels());
    tw_value *spelled_out = tw_cross_entropy(tw_add(tw_matmul(x, weights), bias), given_labels());

    tw_value *gradient = tw_gradient_of_sum(losses, source);
    ck_assert_uint_eq(gradient->producer->output_count, 1);
    tw_test_assert_close(tw_computed(gradient),
                         tw_computed(tw_gradient_of_sum(spelled_out, source)), 1e-14);
}
END_TEST

START_TEST(an_ignored_row_may_hold_anything)
{
    tw_value *x = tw_given(TW_F64, TW_SHAPE(2, 1), TW_NUMBERS(NAN, 4));
    tw_value *weights = tw_given(TW_F64, TW_SHAPE(1, 2), TW_NUMBERS(1, 1));
    tw_value *labels = tw_given_vector(TW_I64, TW_NUMBERS(-1, 0));
    tw_value *losses = tw_linear_cross_entropy(x, weights, NULL, labels);
    tw_assert_vector(losses, TW_NUMBERS(0, M_LN2));
    tw_assert_tensor(tw_gradient_of_sum(losses, weights), weights->shape, TW_NUMBERS(-2, 2));
    tw_assert_tensor(tw_gradient_of_sum(losses, x), x->shape, TW_NUMBERS(0, 0));
}
END_TEST

START_TEST(bad_arguments_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(ROWS, FEATURES));
    tw_value *weights = tw_given_reals(TW_SHAPE(FEATURES, CLASSES));
    tw_value *labels = given_labels();
    tw_assert_rejected(tw_linear_cross_entropy(labels, weights, NULL, labels), "expected a matrix");
    tw_assert_rejected(tw_linear_cross_entropy(x, x, NULL, labels), "weights; expected f64 [2, 2]");
    tw_assert_rejected(tw_linear_cross_entropy(x, weights, x, labels), "bias; expected f64 [3]");
    tw_assert_rejected(tw_linear_cross_entropy(x, weights, NULL, x), "labels; expected i64 [4]");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_linear_loss");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, equals_cross_entropy_of_unrounded_logits);
    tcase_add_loop_test(all, has_gradients, 0, 4);
    tcase_add_loop_test(all, gives_only_the_gradient_that_is_wanted, 0, 3);
    tcase_add_test(all, an_ignored_row_may_hold_anything);
    tcase_add_test(all, bad_arguments_are_rejected);
    return suite;
}
