/* Batch, group, layer and RMS norm, through their decompositions. */
#include "core/autodiff/autodiff.h"
#include "tests/ops/fixture.h"
#include "tests/support/norms.h"

START_TEST(batch_norm_uses_the_biased_variance)
{
    tw_value *x = tw_given(TW_F16, TW_SHAPE(2, 2, 1), TW_NUMBERS(1000, 7, 1006, 7));
    tw_value *scale = tw_given_vector(TW_F16, TW_NUMBERS(8, 3));
    tw_value *bias = tw_given_vector(TW_F64, TW_NUMBERS(1, -1));
    tw_normalized normalized = tw_batch_norm(x, scale, bias, 7);
    ck_assert_int_eq(normalized.y->dtype, TW_F16);
    ck_assert_int_eq(normalized.variance->dtype, TW_F32);
    tw_assert_tensor(normalized.y, x->shape, TW_NUMBERS(-5, -1, 7, -1));
    tw_assert_vector(normalized.mean, TW_NUMBERS(1003, 7));
    tw_assert_vector(normalized.variance, TW_NUMBERS(9, 0));
    tw_assert_tensor(tw_gradient_of_sum(tw_add(normalized.mean, normalized.variance), x), x->shape,
                     TW_NUMBERS(0, 0, 0, 0));
}
END_TEST

START_TEST(group_norm_pools_consecutive_channels_of_one_sample)
{
    tw_value *x = tw_given(TW_F64, TW_SHAPE(2, 4), TW_NUMBERS(0, 6, 5, 5, 16, 10, -3, 3));
    tw_normalized normalized = tw_group_norm(x, tw_given_vector(TW_F64, TW_NUMBERS(4, 8, 12, 16)),
                                             tw_given_vector(TW_F64, TW_NUMBERS(0, 1, 2, 3)), 2, 7);
    tw_assert_tensor(normalized.y, x->shape, TW_NUMBERS(-3, 7, 2, 3, 3, -5, -7, 15));
    tw_assert_tensor(normalized.mean, TW_SHAPE(2, 2), TW_NUMBERS(3, 5, 13, 0));
    tw_assert_tensor(normalized.variance, TW_SHAPE(2, 2), TW_NUMBERS(9, 0, 9, 9));
}
END_TEST

/* In f32, the mean of these squares less the square of their mean is not even near 9. */
START_TEST(layer_norm_survives_a_large_mean)
{
    tw_value *x = tw_given(TW_F32, TW_SHAPE(2, 2), TW_NUMBERS(1e6, 1e6 + 6, 7, 7));
    tw_normalized normalized = tw_layer_norm(x, tw_given_vector(TW_F32, TW_NUMBERS(4, 8)),
                                             tw_given_vector(TW_F32, TW_NUMBERS(1, -1)), 7);
    tw_assert_tensor(normalized.y, x->shape, TW_NUMBERS(-2, 5, 1, -1));
    tw_assert_vector(normalized.mean, TW_NUMBERS(1e6 + 3, 7));
    tw_assert_vector(normalized.variance, TW_NUMBERS(9, 0));
}
END_TEST

/* These squares overflow f16. */
START_TEST(rms_norm_keeps_the_mean_and_computes_in_f32)
{
    tw_value *x = tw_given(TW_F16, TW_SHAPE(2), TW_NUMBERS(200, 1400));
    tw_assert_vector(tw_rms_norm(x, tw_given_vector(TW_F16, TW_NUMBERS(5, -10)), 0),
                     TW_NUMBERS(1, -14));
}
END_TEST

START_TEST(norm_matches_finite_differences)
{
    const tw_shape shapes[] = {TW_SHAPE(3, 4), TW_SHAPE(2, 6, 2, 3)};
    tw_test_norm norm = _i / 2;
    tw_value *x = tw_given_reals(shapes[_i % 2]);
    tw_shape parameter = tw_test_norm_parameter(norm, x->shape);
    tw_value *inputs[] = {x, tw_given_reals(parameter), tw_given_reals(parameter)};
    tw_test_assert_gradients(tw_test_normalize(norm, inputs).y);
}
END_TEST

static void assert_computes_only(const tw_node *gradient_node, uint64_t wanted)
{
    const tw_norm_attributes *attributes = gradient_node->attributes;
    ck_assert_uint_eq(attributes->wanted, wanted);
    for (size_t i = 0; i < gradient_node->output_count; i++)
        ck_assert((tw_shape_count(gradient_node->outputs[i]->shape) > 0) == (wanted >> i & 1));
}

START_TEST(frozen_inputs_cost_no_gradient)
{
    size_t count = _i == TW_TEST_RMS_NORM ? 2 : 3;
    tw_value *inputs[] = {tw_given_reals(TW_SHAPE(2, 4, 4)), tw_given_reals(TW_SHAPE(4)),
                          tw_given_reals(TW_SHAPE(4))};
    tw_graph *graph = tw_case_graph();
    tw_seed seed = {tw_test_normalize(_i, inputs).y, tw_given_reals(inputs[0]->shape)};
    tw_value *all[3];
    tw_differentiate(graph, &seed, 1, inputs, count, all);

    for (uint64_t wanted = 1; wanted < 1U << count; wanted++) {
        tw_value *sources[3], *some[3];
        for (size_t i = 0; i < count; i++)
            sources[i] = wanted >> i & 1 ? inputs[i] : NULL;
        tw_differentiate(graph, &seed, 1, sources, count, some);
        const tw_node *last = graph->nodes.items[graph->nodes.count - 1];
        if (wanted == TW_NORM_DBIAS)
            ck_assert_ptr_ne(last->op, all[0]->producer->op);
        else
            assert_computes_only(last, wanted);
        for (size_t i = 0; i < count; i++)
            if (sources[i])
                tw_test_assert_close(tw_computed(some[i]), tw_computed(all[i]), 1e-14);
    }
}
END_TEST

START_TEST(bad_arguments_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(2, 3));
    tw_value *three = tw_given_reals(TW_SHAPE(3));
    tw_value *two = tw_given_reals(TW_SHAPE(2));
    tw_assert_rejected(tw_batch_norm(x, three, two, 1e-5).y, "the bias; expected f64 [3]");
    tw_assert_rejected(tw_batch_norm(three, three, three, 1e-5).mean, "a rank of at least 2");
    tw_assert_rejected(tw_batch_norm(x, three, three, NAN).y, "epsilon is nan");
    tw_assert_rejected(tw_group_norm(x, three, three, 2, 0).y, "a divisor of the 3 channels");
    tw_assert_rejected(tw_group_norm(x, three, three, 0, 0).y, "found 0 groups");
    tw_assert_rejected(tw_layer_norm(tw_like(x, 1), two, two, 0).y, "a rank of at least 1");
    tw_assert_rejected(tw_rms_norm(x, two, 0), "the scale; expected f64 [3]");
    tw_assert_rejected(tw_rms_norm(tw_cast(x, TW_I32), three, 0), "expected a float type");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_norms");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, batch_norm_uses_the_biased_variance);
    tcase_add_test(all, group_norm_pools_consecutive_channels_of_one_sample);
    tcase_add_test(all, layer_norm_survives_a_large_mean);
    tcase_add_test(all, rms_norm_keeps_the_mean_and_computes_in_f32);
    tcase_add_loop_test(all, norm_matches_finite_differences, 0, 2 * TW_TEST_NORM_COUNT);
    tcase_add_loop_test(all, frozen_inputs_cost_no_gradient, 0, TW_TEST_NORM_COUNT);
    tcase_add_test(all, bad_arguments_are_rejected);
    return suite;
}
