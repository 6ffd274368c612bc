/* Gradients through lowerings, where a formula that gives the right values can still go wrong. */
#include "core/autodiff/autodiff.h"
#include "tests/lowering/fixture.h"

#define HUGE_INPUT 1e30
#define SELU_GAMMA 1.0507009874
#define SELU_ALPHA 1.6732632424

/* The slopes at the kinks are those that PyTorch gives. */
static const struct {
    const char *op;
    double kink, slope_at_kink;
    double slope_far_left, slope_far_right;
} activations[] = {
    {"Celu", 0, 1, 0, 1},
    {"Elu", 0, 1, 0, 1},
    {"Gelu", 0, 0.5, 0, 1},
    {"HardSigmoid", -2.5, 0, 0, 0},
    {"HardSigmoid", 2.5, 0, 0, 0},
    {"HardSwish", -3, 0, 0, 1},
    {"HardSwish", 3, 1, 0, 1},
    {"LeakyRelu", 0, 0.01, 0.01, 1},
    {"Mish", 0, 0.6, 0, 1},
    {"Relu", 0, 0, 0, 1},
    {"Selu", 0, (SELU_GAMMA * SELU_ALPHA), 0, SELU_GAMMA},
    {"Shrink", -0.5, 0, 1, 1},
    {"Shrink", 0.5, 0, 1, 1},
    {"Sigmoid", 0, 0.25, 0, 0},
    {"Softplus", 0, 0.5, 0, 1},
    {"Softsign", 0, 1, 0, 0},
    {"Swish", 0, 0.5, 0, 1},
    {"Tanh", 0, 1, 0, 0},
    {"ThresholdedRelu", 1, 0, 0, 1},
};

/* x is f32, in which squares of huge inputs overflow. */
static Onnx__NodeProto *start(const char *op, const char *inputs, tw_shape shape,
                              const double *elements)
{
    tw_fixture_start(24);
    tw_fixture_bind("x", tw_test_input(tw_fixture.graph, TW_F32, shape, elements));
    return tw_fixture_node(op, inputs, "y");
}

/* Of the sum of y, with respect to x. */
static void expect_gradient(const double *expected, size_t count)
{
    TW_ASSERT_OK(tw_fixture_lower());
    tw_value *y = tw_fixture.outputs[0];
    tw_seed seed = {y, tw_full(tw_fixture.graph, y->dtype, y->shape, 1)};
    tw_value *gradient;
    tw_differentiate(tw_fixture.graph, &seed, 1, tw_fixture.inputs, 1, &gradient);
    TW_ASSERT_OK(tw_graph_take_status(tw_fixture.graph));
    ck_assert_ptr_nonnull(gradient);
    tw_test_assert_elements(tw_fixture_evaluate(gradient), expected, count, 1e-6);
}

START_TEST(activation_has_pytorchs_slopes)
{
    start(activations[_i].op, "x", TW_SHAPE(3),
          (double[]){-HUGE_INPUT, activations[_i].kink, HUGE_INPUT});
    expect_gradient(TW_NUMBERS(activations[_i].slope_far_left, activations[_i].slope_at_kink,
                               activations[_i].slope_far_right));
}
END_TEST

START_TEST(activation_matches_finite_differences)
{
    tw_fixture_start(24);
    tw_fixture_input("x", TW_SHAPE(6), (double[]){-3.7, -1.3, -0.2, 0.3, 1.9, 4.1});
    tw_fixture_node(activations[_i].op, "x", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

START_TEST(approximate_gelu_stays_finite)
{
    Onnx__NodeProto *node = start("Gelu", "x", TW_SHAPE(3), (double[]){-HUGE_INPUT, 0, HUGE_INPUT});
    tw_test_set_string(node, "approximate", "tanh");
    expect_gradient(TW_NUMBERS(0, 0.5, 1));
}
END_TEST

START_TEST(clip_passes_the_gradient_at_its_bounds)
{
    start("Clip", "x low high", TW_SHAPE(4), (double[]){-1, 0, 6, 7});
    tw_fixture_vector("low", TW_F32, TW_NUMBERS(0));
    tw_fixture_vector("high", TW_F32, TW_NUMBERS(6));
    expect_gradient(TW_NUMBERS(0, 1, 1, 0));
}
END_TEST

START_TEST(norm_is_flat_at_the_origin)
{
    start("ReduceL2", "x axes", TW_SHAPE(2, 2), (double[]){0, 0, 3, 4});
    tw_fixture_vector("axes", TW_I64, TW_NUMBERS(1));
    expect_gradient(TW_NUMBERS(0, 0, 0.6, 0.8));
}
END_TEST

START_TEST(global_max_pool_favours_the_first_maximum)
{
    start("GlobalMaxPool", "x", TW_SHAPE(1, 1, 2, 2), (double[]){1, 5, 5, 2});
    expect_gradient(TW_NUMBERS(0, 1, 0, 0));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_gradients");
    TCase *tests = tw_fixture_case(suite, "gradients");
    tcase_add_loop_test(tests, activation_has_pytorchs_slopes, 0, TW_COUNT_OF(activations));
    tcase_add_loop_test(tests, activation_matches_finite_differences, 0, TW_COUNT_OF(activations));
    tcase_add_test(tests, approximate_gelu_stays_finite);
    tcase_add_test(tests, clip_passes_the_gradient_at_its_bounds);
    tcase_add_test(tests, norm_is_flat_at_the_origin);
    tcase_add_test(tests, global_max_pool_favours_the_first_maximum);
    return suite;
}
