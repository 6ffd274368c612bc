/* Cross-entropy and the classification losses built on it. Loops run over whether the scores are
 * logits. */
#include "tests/ops/fixture.h"

/* Logits that are log-probabilities too, so that both kinds of loss agree. */
static tw_class_loss_inputs three_examples(bool scores_are_logits, tw_numbers labels)
{
    tw_numbers scores = TW_NUMBERS(log(0.25), log(0.75), log(0.5), log(0.5), log(0.9), log(0.1));
    return (tw_class_loss_inputs){
        .scores = tw_given(TW_F64, TW_SHAPE(3, 2), scores),
        .scores_are_logits = scores_are_logits,
        .class_axis = 1,
        .labels = tw_given_vector(TW_I32, labels),
        .has_ignored_label = true,
        .ignored_label = -100,
    };
}

START_TEST(cross_entropy_is_stable)
{
    tw_value *logits =
        tw_given(TW_F32, TW_SHAPE(3, 2), TW_NUMBERS(1e8, 1e8, -INFINITY, 5, -500, 500));
    tw_value *labels = tw_given_vector(TW_I64, TW_NUMBERS(0, 1, 0));
    tw_assert_vector(tw_cross_entropy(logits, labels), TW_NUMBERS(M_LN2, 0, 1000));
    ck_assert_int_eq(tw_cross_entropy(tw_cast(logits, TW_BF16), labels)->dtype, TW_F32);
}
END_TEST

START_TEST(cross_entropy_has_gradients)
{
    tw_value *labels = tw_given_vector(TW_I64, TW_NUMBERS(2, -1, 0, 3));
    tw_test_assert_gradients(tw_cross_entropy(tw_given_reals(TW_SHAPE(4, 3)), labels));
}
END_TEST

START_TEST(mean_is_over_the_counted_examples)
{
    tw_class_loss_inputs inputs = three_examples(_i, TW_NUMBERS(0, -100, 1));
    tw_class_loss loss = tw_class_losses(&inputs);
    tw_assert_vector(loss.losses, TW_NUMBERS(log(4), 0, log(10)));
    tw_assert_vector(loss.weights, TW_NUMBERS(1, 0, 1));
    tw_assert_tensor(tw_class_loss_mean(loss), TW_SCALAR_SHAPE, TW_NUMBERS(log(40) / 2));

    inputs.class_weights = tw_given_vector(TW_F32, TW_NUMBERS(2, 3));
    tw_assert_tensor(tw_class_loss_mean(tw_class_losses(&inputs)), TW_SCALAR_SHAPE,
                     TW_NUMBERS((2 * log(4) + 3 * log(10)) / 5));
}
END_TEST

START_TEST(the_ignored_label_may_be_a_class)
{
    tw_class_loss_inputs inputs = three_examples(_i, TW_NUMBERS(0, 1, 0));
    inputs.ignored_label = 0;
    tw_class_loss loss = tw_class_losses(&inputs);
    tw_assert_vector(loss.losses, TW_NUMBERS(0, M_LN2, 0));
    tw_assert_vector(loss.weights, TW_NUMBERS(0, 1, 0));

    inputs.has_ignored_label = false;
    tw_assert_vector(tw_class_losses(&inputs).weights, TW_NUMBERS(1, 1, 1));
}
END_TEST

START_TEST(ignored_examples_add_nothing_whatever_they_hold)
{
    tw_class_loss_inputs inputs = three_examples(_i, TW_NUMBERS(-100, -100, -100));
    tw_shape shape = inputs.scores->shape;
    inputs.scores = tw_given(TW_F32, shape, TW_NUMBERS(NAN, 1, INFINITY, 1, -INFINITY, -INFINITY));
    tw_value *mean = tw_class_loss_mean(tw_class_losses(&inputs));
    tw_assert_tensor(mean, TW_SCALAR_SHAPE, TW_NUMBERS(0));
    tw_assert_tensor(tw_gradient_of_sum(mean, inputs.scores), shape, TW_NUMBERS(0, 0, 0, 0, 0, 0));
}
END_TEST

START_TEST(losses_over_a_middle_axis_have_values_and_gradients)
{
    tw_class_loss_inputs inputs = {
        .scores = tw_given_reals(TW_SHAPE(2, 3, 4)),
        .scores_are_logits = _i,
        .class_axis = 1,
        .labels = tw_given_random(TW_I64, TW_SHAPE(2, 4), 0, 2),
        .class_weights = tw_given_random(TW_F64, TW_SHAPE(3), 0.5, 2),
        .has_ignored_label = true,
        .ignored_label = 1,
    };
    tw_class_loss_inputs other_kind = inputs;
    other_kind.scores = tw_log_softmax(inputs.scores, 1);
    other_kind.scores_are_logits = false;
    if (inputs.scores_are_logits)
        tw_test_assert_close(tw_computed(tw_class_losses(&inputs).losses),
                             tw_computed(tw_class_losses(&other_kind).losses), 1e-12);
    tw_test_assert_gradients(tw_class_loss_mean(tw_class_losses(&inputs)));
}
END_TEST

START_TEST(label_out_of_range_fails_the_step)
{
    tw_class_loss_inputs inputs = three_examples(_i, TW_NUMBERS(0, 12, -100));
    tw_graph_add_result(tw_class_losses(&inputs).losses);
    const tw_tensor *results;
    TW_ASSERT_FAILS(tw_test_try_run(tw_case_graph(), "reference", &results), TW_INVALID_DATA,
                    "label 12 is out of range; expected 0 to 1, or -100 to ignore an example");
}
END_TEST

static tw_value *losses_with_labels(tw_class_loss_inputs inputs, tw_dtype dtype, tw_shape shape)
{
    inputs.labels = tw_given_random(dtype, shape, 0, 1);
    return tw_class_losses(&inputs).losses;
}

START_TEST(wrong_labels_and_weights_are_rejected)
{
    tw_class_loss_inputs inputs = three_examples(true, TW_NUMBERS(0, 0, 0));
    tw_assert_rejected(losses_with_labels(inputs, TW_F32, TW_SHAPE(3)),
                       "the labels are f32 [3]; expected integers of shape [3]");
    tw_assert_rejected(losses_with_labels(inputs, TW_I64, TW_SHAPE(4)), "of shape [3]");
    tw_assert_rejected(losses_with_labels(inputs, TW_F32, TW_SHAPE(3, 2)), "one-hot");
    tw_assert_rejected(tw_cross_entropy(inputs.scores, inputs.labels), "expected i64 [3]");

    inputs.class_weights = tw_given_reals(TW_SHAPE(3));
    tw_assert_rejected(tw_class_losses(&inputs).weights, "have shape [3]; expected [2]");
    inputs.class_axis = 2;
    tw_assert_rejected(tw_class_losses(&inputs).weights, "has no axis 2");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_losses");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, cross_entropy_is_stable);
    tcase_add_test(all, cross_entropy_has_gradients);
    tcase_add_loop_test(all, mean_is_over_the_counted_examples, 0, 2);
    tcase_add_loop_test(all, the_ignored_label_may_be_a_class, 0, 2);
    tcase_add_loop_test(all, ignored_examples_add_nothing_whatever_they_hold, 0, 2);
    tcase_add_loop_test(all, losses_over_a_middle_axis_have_values_and_gradients, 0, 2);
    tcase_add_loop_test(all, label_out_of_range_fails_the_step, 0, 2);
    tcase_add_test(all, wrong_labels_and_weights_are_rejected);
    return suite;
}
