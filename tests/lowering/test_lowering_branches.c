/* If, under conditions that are known when a step is planned and under those that are not. */
#include "tests/lowering/nesting.h"

/* They give "a" and "b". */
typedef struct branches {
    Onnx__GraphProto *if_true, *if_false;
} branches;

static branches add_if(Onnx__GraphProto *graph, const char *condition, const char *output)
{
    Onnx__NodeProto *node = tw_test_node(graph, "If", condition, output);
    Onnx__GraphProto *if_true = tw_nested_graph(node, "then_branch", "", "a");
    return (branches){if_true, tw_nested_graph(node, "else_branch", "", "b")};
}

/* x is [4, 9] times the sign, and "positive" says whether its sum is. */
static branches start_on_data(double sign)
{
    tw_fixture_start(17);
    Onnx__GraphProto *graph = tw_fixture.proto->graph;
    tw_fixture_input("x", TW_SHAPE(2), (double[]){4 * sign, 9 * sign});
    tw_nested_scalar(graph, "zero", TW_F64, 0);
    tw_fixture_node("ReduceSum", "x", "sum");
    tw_fixture_node("Greater", "sum zero", "positive");
    return add_if(graph, "positive", "y");
}

static branches start_on_flag(bool flag)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(2), (double[]){4, 9});
    tw_fixture_bind("flag", tw_test_input(tw_fixture.graph, TW_BOOL, TW_SHAPE(1), &(double){flag}));
    return add_if(tw_fixture.proto->graph, "flag", "y");
}

START_TEST(a_known_condition_leaves_only_its_branch)
{
    for (int flag = 0; flag < 2; flag++) {
        branches choice = start_on_flag(flag);
        tw_test_initializer(choice.if_true, "w", TW_F64, TW_SHAPE(3), NULL);
        tw_test_node(choice.if_true, "Add", "x w", "a");
        tw_test_initializer(choice.if_false, "w", TW_F64, TW_SHAPE(2), (double[]){1, 2});
        tw_test_node(choice.if_false, "Add", "x w", "b");
        if (flag)
            TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "Add 'a' in If 'y': ");
        else
            tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(5, 11));
        ck_assert(tw_fixture.inputs[1]->specialized);
    }
}
END_TEST

START_TEST(only_wanted_outputs_need_what_the_branches_read)
{
    tw_fixture_start(17);
    Onnx__GraphProto *graph = tw_fixture.proto->graph;
    tw_fixture_input("x", TW_SHAPE(2), NULL);
    tw_test_model_input(graph, "label", TW_F64, TW_SHAPE(2));
    tw_nested_scalar(graph, "yes", TW_BOOL, true);
    tw_fixture_node("Neg", "x", "outer");
    Onnx__NodeProto *node = tw_fixture_node("If", "yes", _i == 0 ? "y other" : "other y");
    tw_nested_graph(node, "then_branch", "", "outer label");
    tw_nested_graph(node, "else_branch", "", "x label");
    if (_i == 0)
        tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(0, -1));
    else
        TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_DATA, "needs input 'label'");
}
END_TEST

static const struct {
    double sign, values[2], slopes[2];
} roots[] = {{1, {2, 3}, {1.0 / 4, 1.0 / 6}}, {-1, {2, 3}, {-1.0 / 4, -1.0 / 6}}};

/* The branch that is not taken has no real result, and an infinite slope at 0. */
START_TEST(the_branch_not_taken_gives_no_gradient)
{
    branches choice = start_on_data(roots[_i].sign);
    tw_test_node(choice.if_true, "Identity", "x", "alias");
    tw_test_node(choice.if_true, "Sqrt", "alias", "a");
    tw_fixture_node("SequenceConstruct", "x", "list");
    tw_test_set_int(tw_test_node(choice.if_false, "ConcatFromSequence", "list", "joined"), "axis",
                    0);
    tw_test_node(choice.if_false, "Neg", "joined", "flipped");
    tw_test_node(choice.if_false, "Sqrt", "flipped", "b");
    tw_fixture_expect(0, TW_SHAPE(2), roots[_i].values, 2);
    tw_test_assert_elements(tw_fixture_evaluate(tw_nested_gradient(0)), roots[_i].slopes, 2, 1e-12);
    ck_assert(!tw_fixture.inputs[0]->specialized);
    tw_nested_sweep_allocations(TW_OK);
}
END_TEST

/* The inner condition holds, so only the outer one keeps the root's gradient from x. */
START_TEST(an_inner_branch_is_taken_only_with_the_outer)
{
    branches outer = start_on_data(-1);
    tw_test_node(outer.if_true, "Not", "positive", "negative");
    Onnx__NodeProto *inner = tw_test_node(outer.if_true, "If", "negative", "passed");
    tw_nested_graph(inner, "then_branch", "", "x");
    tw_nested_graph(inner, "else_branch", "", "x");
    tw_test_node(outer.if_true, "Sqrt", "passed", "a");
    tw_test_node(outer.if_false, "Neg", "x", "b");
    tw_test_assert_elements(tw_fixture_evaluate(tw_nested_gradient(0)), TW_NUMBERS(-1, -1), 0);
}
END_TEST

START_TEST(the_branch_not_taken_fails_no_check)
{
    branches choice = start_on_data(roots[_i].sign);
    tw_fixture_bind("at", tw_test_input(tw_fixture.graph, TW_I64, TW_SHAPE(2), (double[]){0, 7}));
    tw_test_node(choice.if_true, "Gather", "x at", "a");
    tw_test_node(choice.if_false, "Neg", "x", "b");
    TW_ASSERT_OK(tw_fixture_lower());
    const tw_tensor *results;
    if (roots[_i].sign < 0)
        tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(4, 9));
    else
        TW_ASSERT_FAILS(tw_test_try_run(tw_fixture.graph, "reference", &results), TW_INVALID_DATA,
                        "Gather 'a' in If 'y': index 7 is out of range");
}
END_TEST

START_TEST(the_branch_not_taken_assigns_no_statistic)
{
    branches choice = start_on_data(roots[_i].sign);
    tw_graph *graph = tw_fixture.graph;
    tw_fixture.training = true;
    /* An earlier assignment stands in for storage. */
    tw_value *mean = tw_graph_variable(graph, "mean", TW_F64, TW_SHAPE(1), NULL);
    tw_graph_assign(mean, tw_full(graph, TW_F64, TW_SHAPE(1), 1));
    tw_fixture_bind("mean", mean);
    tw_fixture_vector("one", TW_F64, TW_NUMBERS(1));
    Onnx__NodeProto *norm =
        tw_test_node(choice.if_true, "BatchNormalization", "x one one mean one", "a");
    tw_test_set_int(norm, "training_mode", 1);
    tw_test_set_float(norm, "momentum", 0.5F);
    tw_test_node(choice.if_false, "Neg", "x", "b");
    TW_ASSERT_OK(tw_fixture_lower());

    tw_value *assigned = mean->assigned;
    mean->assigned = NULL;
    graph->assigned.count = 0;
    double expected = roots[_i].sign > 0 ? (1 + 6.5) / 2 : 1;
    tw_test_assert_elements(tw_fixture_evaluate(assigned), &expected, 1, 1e-12);
}
END_TEST

START_TEST(sequences_are_selected_item_by_item)
{
    branches choice = start_on_data(-1);
    tw_fixture_node("Neg", "x", "flipped");
    tw_test_node(choice.if_true, "SequenceConstruct", "x flipped", "a");
    tw_test_node(choice.if_false, "SequenceConstruct", "flipped x", "b");
    tw_test_set_int(tw_fixture_node("ConcatFromSequence", "y", "joined"), "axis", 0);
    tw_fixture_output("joined");
    tw_fixture_expect(0, TW_SHAPE(4), TW_NUMBERS(4, 9, -4, -9));
}
END_TEST

START_TEST(branches_that_disagree_are_refused)
{
    branches choice = start_on_data(1);
    tw_test_node(choice.if_true, "Neg", "x", "a");
    tw_test_node(choice.if_false, "Neg", "sum", "b");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "so both branches must give the same type and shape, but for output 'y' they "
                    "give f64 [2] and f64 [1]");
    tw_nested_sweep_allocations(TW_UNSUPPORTED);
}
END_TEST

START_TEST(reports_malformed_branches)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(1), NULL);
    tw_fixture_node("If", "x", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "the condition has type f64");

    static const struct {
        const char *attribute, *inputs, *outputs, *message;
    } faults[] = {
        {"branch", "", "yes", "attribute 'then_branch' is required"},
        {"then_branch", "", "yes yes", "'then_branch' has 2 outputs; expected 1"},
        {"then_branch", "a", "a", "If 'y': 'then_branch' has 1 inputs; expected 0"},
    };
    for (size_t i = 0; i < TW_COUNT_OF(faults); i++) {
        tw_fixture_start(17);
        tw_nested_scalar(tw_fixture.proto->graph, "yes", TW_BOOL, true);
        Onnx__NodeProto *node = tw_fixture_node("If", "yes", "y");
        tw_nested_graph(node, faults[i].attribute, faults[i].inputs, faults[i].outputs);
        tw_nested_graph(node, "else_branch", "", "yes");
        TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, faults[i].message);
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_branches");
    TCase *tests = tw_fixture_case(suite, "branches");
    tcase_add_test(tests, a_known_condition_leaves_only_its_branch);
    tcase_add_loop_test(tests, only_wanted_outputs_need_what_the_branches_read, 0, 2);
    tcase_add_loop_test(tests, the_branch_not_taken_gives_no_gradient, 0, 2);
    tcase_add_test(tests, an_inner_branch_is_taken_only_with_the_outer);
    tcase_add_loop_test(tests, the_branch_not_taken_fails_no_check, 0, 2);
    tcase_add_loop_test(tests, the_branch_not_taken_assigns_no_statistic, 0, 2);
    tcase_add_test(tests, sequences_are_selected_item_by_item);
    tcase_add_test(tests, branches_that_disagree_are_refused);
    tcase_add_test(tests, reports_malformed_branches);
    return suite;
}
