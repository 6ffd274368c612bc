/* Training and evaluation modes of batch norm and dropout. */
#include "tests/lowering/fixture.h"

/* The batch has mean 5, biased variance 9 and unbiased variance 18. */
static Onnx__NodeProto *start_batch_norm(int opset, bool training, const char *outputs)
{
    tw_fixture_start(opset);
    tw_fixture.training = training;
    tw_fixture_input("x", TW_SHAPE(2, 1), (double[]){2, 8});
    tw_fixture_vector("scale", TW_F64, TW_NUMBERS(2));
    tw_fixture_vector("bias", TW_F64, TW_NUMBERS(1));
    Onnx__NodeProto *node = tw_fixture_node("BatchNormalization", "x scale bias mean var", outputs);
    tw_test_set_float(node, "epsilon", 0);
    tw_test_set_float(node, "momentum", 0.75F);
    return node;
}

static void add_constant_statistics(void)
{
    tw_fixture_vector("mean", TW_F64, TW_NUMBERS(1));
    tw_fixture_vector("var", TW_F64, TW_NUMBERS(4));
}

/* A variable without storage, that an earlier node has assigned this value to. */
static void add_variable(const char *name, double assigned)
{
    tw_value *variable = tw_graph_variable(tw_fixture.graph, name, TW_F64, TW_SHAPE(1), NULL);
    tw_graph_assign(variable, tw_graph_constant(tw_fixture.graph, TW_F64, TW_SHAPE(1), &assigned));
    tw_fixture_bind(name, variable);
}

/* Withdraws the graph's assignments, since running them would need storage. */
static void expect_assigned(double mean, double variance)
{
    tw_graph *graph = tw_fixture.graph;
    ck_assert_uint_eq(graph->assigned.count, 2);
    tw_value *statistics[2];
    for (size_t i = 0; i < 2; i++) {
        statistics[i] = tw_graph_assigned(graph->assigned.items[i]);
        graph->assigned.items[i]->assigned = NULL;
    }
    graph->assigned.count = 0;
    tw_test_assert_elements(tw_fixture_evaluate(tw_concat(statistics, 2, 0)),
                            TW_NUMBERS(mean, variance), 1e-12);
}

static void expect_batch_statistics_used(void)
{
    tw_fixture_expect(0, TW_SHAPE(2, 1), TW_NUMBERS(-1, 3));
}

static void expect_running_statistics_used(void)
{
    tw_fixture_expect(0, TW_SHAPE(2, 1), TW_NUMBERS(2, 8));
}

START_TEST(batch_norm_follows_its_node_while_training)
{
    tw_test_set_int(start_batch_norm(15, true, "y"), "training_mode", 1);
    add_constant_statistics();
    expect_batch_statistics_used();
    ck_assert_uint_eq(tw_fixture.graph->assigned.count, 0);

    start_batch_norm(15, true, "y");
    add_constant_statistics();
    expect_running_statistics_used();
}
END_TEST

START_TEST(old_batch_norm_trains_if_it_has_statistics_outputs)
{
    start_batch_norm(9, true, "y a b c d");
    add_constant_statistics();
    expect_batch_statistics_used();

    start_batch_norm(9, true, "y - -");
    add_constant_statistics();
    expect_running_statistics_used();
}
END_TEST

START_TEST(evaluation_overrides_batch_norm_mode)
{
    tw_test_set_int(start_batch_norm(15, false, "y a b"), "training_mode", 1);
    add_constant_statistics();
    expect_running_statistics_used();
}
END_TEST

START_TEST(wanted_statistics_follow_onnx)
{
    tw_test_set_int(start_batch_norm(15, false, "y new_mean new_var"), "training_mode", 1);
    add_constant_statistics();
    tw_fixture_output("y");
    tw_fixture_output("new_mean");
    tw_fixture_output("new_var");
    expect_batch_statistics_used();
    tw_fixture_expect(1, TW_SHAPE(1), TW_NUMBERS(0.75 * 1 + 0.25 * 5));
    tw_fixture_expect(2, TW_SHAPE(1), TW_NUMBERS(0.75 * 4 + 0.25 * 9));
}
END_TEST

START_TEST(training_assigns_the_unbiased_variance)
{
    tw_test_set_int(start_batch_norm(15, true, "y a b"), "training_mode", 1);
    add_variable("mean", 1);
    add_variable("stored_var", 4);
    tw_fixture_node("Identity", "stored_var", "var");
    TW_ASSERT_OK(tw_fixture_lower());
    expect_assigned(0.75 * 1 + 0.25 * 5, 0.75 * 4 + 0.25 * 18);
}
END_TEST

START_TEST(only_a_training_node_in_training_assigns)
{
    bool frozen = _i;
    Onnx__NodeProto *node = start_batch_norm(15, frozen, "y new_mean");
    tw_test_set_int(node, "training_mode", !frozen);
    add_variable("mean", 1);
    add_variable("var", 4);
    tw_fixture_output(frozen ? "y" : "new_mean");
    TW_ASSERT_OK(tw_fixture_lower());
    expect_assigned(1, 4);
}
END_TEST

/* Gives the ones "x", and the inputs "ratio", "on" and "off" for dropouts. */
static void start_dropout(int opset, bool training, int64_t count, double ratio)
{
    tw_fixture_start(opset);
    tw_fixture.training = training;
    tw_fixture_bind("x", tw_full(tw_fixture.graph, TW_F64, TW_SHAPE(count), 1));
    tw_fixture_vector("ratio", TW_F32, TW_NUMBERS(ratio));
    tw_fixture_vector("on", TW_BOOL, TW_NUMBERS(1));
    tw_fixture_vector("off", TW_BOOL, TW_NUMBERS(0));
}

static double element(const tw_tensor *tensor, int64_t index)
{
    return tw_load_real(tensor->dtype, tensor->data, index);
}

static int count_differences(const tw_tensor *a, const tw_tensor *b, int count)
{
    int differences = 0;
    for (int i = 0; i < count; i++)
        differences += element(a, i) != element(b, i);
    return differences;
}

START_TEST(dropout_scales_what_its_mask_keeps)
{
    start_dropout(13, true, 1000, 0.75);
    tw_fixture_node("Dropout", "x ratio on", "y mask");
    tw_fixture_output("y");
    tw_fixture_output("mask");
    TW_ASSERT_OK(tw_fixture_lower());
    const tw_tensor *y = tw_fixture_evaluate(tw_fixture.outputs[0]);
    const tw_tensor *mask = tw_fixture_evaluate(tw_fixture.outputs[1]);

    ck_assert_int_eq(mask->dtype, TW_BOOL);
    double kept = 0;
    for (int i = 0; i < 1000; i++) {
        ck_assert_double_eq(element(y, i), 4 * element(mask, i));
        kept += element(mask, i);
    }
    ck_assert_double_eq_tol(kept, 250, 60);
}
END_TEST

START_TEST(dropout_is_otherwise_the_identity)
{
    static const struct {
        int opset;
        bool training;
        const char *inputs;
        tw_dtype mask_type;
    } cases[] = {
        {13, false, "x ratio on", TW_BOOL},
        {13, true, "x ratio off", TW_BOOL},
        {13, true, "x ratio", TW_BOOL},
        {11, true, "x", TW_BOOL},
        {9, true, "x", TW_F64},
    };
    for (size_t i = 0; i < TW_COUNT_OF(cases); i++) {
        start_dropout(cases[i].opset, cases[i].training, 2, 0.5);
        tw_fixture_node("Dropout", cases[i].inputs, "y mask");
        tw_fixture_output("y");
        tw_fixture_output("mask");
        tw_fixture_expect(1, TW_SHAPE(2), TW_NUMBERS(1, 1));
        ck_assert_ptr_eq(tw_fixture.outputs[0], tw_fixture.inputs[0]);
        ck_assert_int_eq(tw_fixture.outputs[1]->dtype, cases[i].mask_type);
    }
}
END_TEST

START_TEST(dropout_refuses_to_drop_everything)
{
    start_dropout(13, true, 2, 1);
    tw_fixture_node("Dropout", "x ratio on", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "Dropout 'y': the ratio is 1");
}
END_TEST

/* The second of two dropouts of one input. */
static const tw_tensor *second_dropout(int64_t count, bool first_is_wanted)
{
    start_dropout(13, true, count, 0.5);
    tw_fixture_node("Dropout", "x ratio on", "first");
    tw_fixture_node("Dropout", "x ratio on", "second");
    tw_fixture_output("first");
    tw_fixture_output("second");
    tw_fixture.wanted[0] = first_is_wanted;
    TW_ASSERT_OK(tw_fixture_lower());
    return tw_fixture_evaluate(tw_fixture.outputs[1]);
}

START_TEST(random_streams_depend_on_the_node_alone)
{
    const tw_tensor *alone = second_dropout(64, false);
    const tw_tensor *second = second_dropout(100, true);
    const tw_tensor *first = tw_fixture_evaluate(tw_fixture.outputs[0]);
    ck_assert_int_eq(count_differences(alone, second, 64), 0);
    ck_assert_int_gt(count_differences(first, second, 100), 25);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_modes");
    TCase *tests = tw_fixture_case(suite, "modes");
    tcase_add_test(tests, batch_norm_follows_its_node_while_training);
    tcase_add_test(tests, old_batch_norm_trains_if_it_has_statistics_outputs);
    tcase_add_test(tests, evaluation_overrides_batch_norm_mode);
    tcase_add_test(tests, wanted_statistics_follow_onnx);
    tcase_add_test(tests, training_assigns_the_unbiased_variance);
    tcase_add_loop_test(tests, only_a_training_node_in_training_assigns, 0, 2);
    tcase_add_test(tests, dropout_scales_what_its_mask_keeps);
    tcase_add_test(tests, dropout_is_otherwise_the_identity);
    tcase_add_test(tests, dropout_refuses_to_drop_everything);
    tcase_add_test(tests, random_streams_depend_on_the_node_alone);
    return suite;
}
