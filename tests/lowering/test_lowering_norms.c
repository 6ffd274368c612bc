/* What ONNX's own tests of the normalisations leave out. */
#include "core/autodiff/autodiff.h"
#include "tests/lowering/fixture.h"

/* With this epsilon, each row of x normalizes to -0.75 and 0.75, or the reverse. */
static Onnx__NodeProto *start_pairs(int opset, const char *op, const char *inputs, tw_shape shape)
{
    tw_fixture_start(opset);
    tw_fixture_input("x", shape, (double[]){0, 6, 16, 10});
    Onnx__NodeProto *node = tw_fixture_node(op, inputs, "y");
    tw_test_set_float(node, "epsilon", 7);
    return node;
}

static const struct {
    tw_shape scale, bias;
    double expected[4];
} broadcasts[] = {
    {{0, {0}}, {1, {1}}, {-2, 4, 4, -2}},
    {{2, {1, 2}}, {1, {2}}, {-2, 8, 4, -4}},
    {{2, {2, 1}}, {0, {0}}, {-2, 4, 7, -5}},
    {{1, {2}}, {2, {2, 2}}, {-2, 8, 6, -2}},
};

START_TEST(layer_norm_broadcasts_its_parameters)
{
    start_pairs(17, "LayerNormalization", "x scale bias", TW_SHAPE(2, 2));
    tw_fixture_input("scale", broadcasts[_i].scale, (double[]){4, 8});
    tw_fixture_input("bias", broadcasts[_i].bias, (double[]){1, 2, 3, 4});
    tw_fixture_expect(0, TW_SHAPE(2, 2), broadcasts[_i].expected, 4);
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

START_TEST(statistics_have_the_stash_type)
{
    tw_dtype stash_type = _i ? TW_BF16 : TW_F32;
    tw_fixture_start(17);
    tw_fixture_bind("x",
                    tw_test_input(tw_fixture.graph, TW_F16, TW_SHAPE(1, 2), (double[]){0, 1024}));
    tw_fixture_vector("scale", TW_F16, TW_NUMBERS(2, 3));
    Onnx__NodeProto *node = tw_fixture_node("LayerNormalization", "x scale", "y mean inverse");
    tw_test_set_int(node, "stash_type", stash_type);
    tw_fixture_output("y");
    tw_fixture_output("mean");
    tw_fixture_output("inverse");
    tw_fixture_expect(0, TW_SHAPE(1, 2), TW_NUMBERS(-2, 3));
    tw_fixture_expect(1, TW_SHAPE(1, 1), TW_NUMBERS(512));
    tw_fixture_expect(2, TW_SHAPE(1, 1), TW_NUMBERS(1.0 / 512));
    ck_assert_int_eq(tw_fixture.outputs[0]->dtype, TW_F16);
    ck_assert_int_eq(tw_fixture.outputs[1]->dtype, stash_type);
    ck_assert_int_eq(tw_fixture.outputs[2]->dtype, stash_type);
}
END_TEST

START_TEST(rms_norm_has_the_type_of_its_scale)
{
    tw_fixture_start(23);
    tw_fixture_bind("x",
                    tw_test_input(tw_fixture.graph, TW_F16, TW_SHAPE(2), (double[]){200, 1400}));
    tw_fixture_vector("scale", TW_F32, TW_NUMBERS(1e6));
    tw_fixture_node("RMSNormalization", "x scale", "y");
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(2e5, 14e5));
    ck_assert_int_eq(tw_fixture.outputs[0]->dtype, TW_F32);
}
END_TEST

START_TEST(old_group_norm_has_parameters_for_each_group)
{
    Onnx__NodeProto *node = start_pairs(18, "GroupNormalization", "x scale bias", TW_SHAPE(1, 4));
    tw_test_set_int(node, "num_groups", 2);
    tw_fixture_input("scale", TW_SHAPE(2), (double[]){4, 8});
    tw_fixture_input("bias", TW_SHAPE(2), (double[]){1, 2});
    tw_fixture_expect(0, TW_SHAPE(1, 4), TW_NUMBERS(-2, 4, 8, -4));
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

/* With alpha equal to size, y is x over the sum of the neighbourhood's squares. */
static const struct {
    int64_t size;
    double sums[4];
} neighbourhoods[] = {
    {1, {1, 4, 9, 16}},
    {2, {5, 13, 25, 16}},
    {4, {14, 30, 29, 25}},
    {(int64_t)1 << 62, {30, 30, 30, 30}},
};

START_TEST(lrn_reaches_further_up_than_down)
{
    tw_fixture_start(13);
    tw_fixture_input("x", TW_SHAPE(1, 4), (double[]){1, 2, 3, 4});
    Onnx__NodeProto *node = tw_fixture_node("LRN", "x", "y");
    tw_test_set_int(node, "size", neighbourhoods[_i].size);
    tw_test_set_float(node, "alpha", (float)neighbourhoods[_i].size);
    tw_test_set_float(node, "beta", 1);
    tw_test_set_float(node, "bias", 0);
    const double *sums = neighbourhoods[_i].sums;
    tw_fixture_expect(0, TW_SHAPE(1, 4),
                      TW_NUMBERS(1 / sums[0], 2 / sums[1], 3 / sums[2], 4 / sums[3]));
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

/* Of the sum of y, with respect to x. */
static void expect_gradient(const double *expected, size_t count)
{
    tw_value *y = tw_fixture.outputs[0], *gradient;
    tw_seed seed = {y, tw_full(y->graph, y->dtype, y->shape, 1)};
    tw_differentiate(y->graph, &seed, 1, tw_fixture.inputs, 1, &gradient);
    tw_test_assert_elements(tw_fixture_evaluate(gradient), expected, count, 1e-6);
}

START_TEST(lp_normalization_is_zero_at_the_origin)
{
    tw_fixture_start(22);
    tw_fixture_input("x", TW_SHAPE(2, 2), (double[]){0, 0, -3, 4});
    tw_test_set_int(tw_fixture_node("LpNormalization", "x", "y"), "p", _i);
    double norm = _i == 1 ? 7 : 5;
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(0, 0, -3 / norm, 4 / norm));
    if (_i == 1)
        expect_gradient(TW_NUMBERS(0, 0, 8.0 / 49, 6.0 / 49));
    else
        expect_gradient(TW_NUMBERS(0, 0, 28.0 / 125, 21.0 / 125));
}
END_TEST

START_TEST(mean_variance_normalization_takes_constant_rows)
{
    tw_fixture_start(13);
    tw_fixture_input("x", TW_SHAPE(2, 2), (double[]){5, 5, 1e9, 1e9 + 6});
    TW_TEST_SET_INTS(tw_fixture_node("MeanVarianceNormalization", "x", "y"), "axes", -1);
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(0, 0, -1, 1));
    expect_gradient(TW_NUMBERS(0, 0, 0, 0));
}
END_TEST

static const struct {
    const char *op, *inputs, *attribute;
    int64_t value;
    const char *message;
} faults[] = {
    {"LayerNormalization", "x four", "axis", -1,
     "'four' has shape [4]; expected one that broadcasts to [2, 2]"},
    {"LayerNormalization", "x two", "axis", 2, "axis 2 is out of range"},
    {"RMSNormalization", "x two", "stash_type", TW_I32, "stash_type is i32"},
    {"GroupNormalization", "x two two", "num_groups", 0, "num_groups is 0"},
    {"GroupNormalization", "x two two", "num_groups", 3, "a divisor of the 2 channels"},
    {"GroupNormalization", "x two four", "num_groups", 1, "'four' has shape [4]; expected [2]"},
    {"InstanceNormalization", "two two two", NULL, 0, "a rank of at least 2"},
    {"LRN", "x", "size", 0, "size is 0"},
    {"LRN", "x", NULL, 0, "'size'"},
    {"LpNormalization", "x", "p", 3, "p is 3"},
    {"MeanVarianceNormalization", "x", NULL, 0, "axis 2 is out of range"},
};

START_TEST(bad_nodes_are_named)
{
    tw_fixture_start(23);
    tw_fixture_input("x", TW_SHAPE(2, 2), NULL);
    tw_fixture_input("two", TW_SHAPE(2), NULL);
    tw_fixture_input("four", TW_SHAPE(4), NULL);
    Onnx__NodeProto *node = tw_fixture_node(faults[_i].op, faults[_i].inputs, "y");
    if (faults[_i].attribute)
        tw_test_set_int(node, faults[_i].attribute, faults[_i].value);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, faults[_i].message);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_norms");
    TCase *tests = tw_fixture_case(suite, "all");
    tcase_add_loop_test(tests, layer_norm_broadcasts_its_parameters, 0, TW_COUNT_OF(broadcasts));
    tcase_add_loop_test(tests, statistics_have_the_stash_type, 0, 2);
    tcase_add_test(tests, rms_norm_has_the_type_of_its_scale);
    tcase_add_test(tests, old_group_norm_has_parameters_for_each_group);
    tcase_add_loop_test(tests, lrn_reaches_further_up_than_down, 0, TW_COUNT_OF(neighbourhoods));
    tcase_add_loop_test(tests, lp_normalization_is_zero_at_the_origin, 1, 3);
    tcase_add_test(tests, mean_variance_normalization_takes_constant_rows);
    tcase_add_loop_test(tests, bad_nodes_are_named, 0, TW_COUNT_OF(faults));
    return suite;
}
