/* Gradients are right whichever optional outputs a node declares, and whichever are used. */
#include "tests/lowering/fixture.h"

static void add_input(tw_test_random *random, const char *name, tw_shape shape)
{
    tw_fixture_bind(name, tw_test_random_input(tw_fixture.graph, random, TW_F64, shape, -1, 1));
}

/* Follows the node's first output, "h", with a linear layer. */
static void add_linear(tw_test_random *random, int64_t features)
{
    add_input(random, "w", TW_SHAPE(features, 2));
    tw_fixture_node("MatMul", "h w", "y");
    tw_fixture_output("y");
}

static const char *const layer_norm_outputs[] = {"h", "h mean", "h mean inverse", "h - inverse"};

START_TEST(layer_norm_needs_no_statistics_outputs)
{
    bool has_bias = _i % 2;
    int axis = _i / 2 % 2 ? -2 : -1;
    tw_shape parameter = axis == -1 ? TW_SHAPE(8) : TW_SHAPE(5, 8);
    tw_test_random random = {_i};
    tw_fixture_start(17);
    add_input(&random, "x", TW_SHAPE(2, 5, 8));
    add_input(&random, "scale", parameter);
    if (has_bias)
        add_input(&random, "bias", parameter);
    const char *inputs = has_bias ? "x scale bias" : "x scale";
    tw_test_set_int(tw_fixture_node("LayerNormalization", inputs, layer_norm_outputs[_i / 4]),
                    "axis", axis);
    add_linear(&random, 8);
    TW_ASSERT_OK(tw_fixture_lower());
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

START_TEST(gradients_flow_through_layer_norm_statistics)
{
    tw_test_random random = {_i};
    tw_fixture_start(17);
    add_input(&random, "x", TW_SHAPE(2, 3, 4));
    add_input(&random, "scale", TW_SHAPE(4));
    Onnx__NodeProto *node = tw_fixture_node("LayerNormalization", "x scale", "h mean inverse");
    tw_test_set_int(node, "axis", -2);
    tw_test_set_int(node, "stash_type", TW_F64);
    tw_fixture_node("Mul", "mean inverse", "both");
    tw_fixture_node("Add", _i ? "h both" : "mean both", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

/* The second output is absent in variant 0, declared in 1, and also used in 2. */
static void assert_gradients_with_extra(tw_test_random *random, int variant, int64_t features)
{
    add_linear(random, features);
    if (variant == 2)
        tw_fixture_output("extra");
    TW_ASSERT_OK(tw_fixture_lower());
    if (variant == 2)
        tw_graph_add_result(tw_fixture.outputs[1]);
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}

START_TEST(max_pool_needs_no_indices)
{
    tw_test_random random = {1};
    tw_fixture_start(17);
    add_input(&random, "x", TW_SHAPE(2, 5, 8));
    TW_TEST_SET_INTS(tw_fixture_node("MaxPool", "x", _i ? "h extra" : "h"), "kernel_shape", 3);
    assert_gradients_with_extra(&random, _i, 6);
}
END_TEST

START_TEST(dropout_needs_no_mask)
{
    tw_test_random random = {1};
    tw_fixture_start(17);
    tw_fixture.training = true;
    add_input(&random, "x", TW_SHAPE(2, 5, 8));
    tw_fixture_vector("ratio", TW_F32, TW_NUMBERS(0.5));
    tw_fixture_vector("on", TW_BOOL, TW_NUMBERS(1));
    tw_fixture_node("Dropout", "x ratio on", _i ? "h extra" : "h");
    assert_gradients_with_extra(&random, _i, 8);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_optional_outputs");
    TCase *tests = tw_fixture_case(suite, "all");
    tcase_add_loop_test(tests, layer_norm_needs_no_statistics_outputs, 0,
                        4 * TW_COUNT_OF(layer_norm_outputs));
    tcase_add_loop_test(tests, gradients_flow_through_layer_norm_statistics, 0, 2);
    tcase_add_loop_test(tests, max_pool_needs_no_indices, 0, 3);
    tcase_add_loop_test(tests, dropout_needs_no_mask, 0, 3);
    return suite;
}
