/* Loop and Scan. */
#include "ops/onnx/sequences.h"
#include "tests/lowering/nesting.h"

/* A loop that runs for "trips" iterations at most. "yes" is true. */
static Onnx__GraphProto *start_loop(double trips, const char *inputs, const char *outputs,
                                    const char *arguments, const char *results)
{
    tw_fixture_start(17);
    tw_nested_scalar(tw_fixture.proto->graph, "trips", TW_I64, trips);
    tw_nested_scalar(tw_fixture.proto->graph, "yes", TW_BOOL, true);
    return tw_nested_graph(tw_fixture_node("Loop", inputs, outputs), "body", arguments, results);
}

static void add_random_input(const char *name, tw_shape shape)
{
    tw_test_random random = {tw_fixture.graph->values.count};
    tw_fixture_bind(name, tw_test_random_input(tw_fixture.graph, &random, TW_F64, shape, -1, 1));
}

/* From state and row to next. */
static void add_cell(Onnx__GraphProto *body)
{
    tw_test_node(body, "MatMul", "state w", "product");
    tw_test_node(body, "Add", "product row", "sum");
    tw_test_node(body, "Tanh", "sum", "next");
    add_random_input("w", TW_SHAPE(2, 2));
    add_random_input("first", TW_SHAPE(2));
}

/* A recurrence over the rows of x, which is the first input. y holds all its states. */
static void start_recurrence(int64_t length)
{
    Onnx__GraphProto *body =
        start_loop((double)length, "trips yes first", "last y", "i go state", "go next next");
    add_random_input("x", TW_SHAPE(length, 2));
    tw_test_node(body, "Gather", "x i", "row");
    add_cell(body);
}

START_TEST(loop_has_the_right_gradients)
{
    start_recurrence(4);
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert(tw_shape_equal(tw_fixture.outputs[0]->shape, TW_SHAPE(4, 2)));
    tw_test_assert_gradients(tw_fixture.outputs[0]);
    tw_nested_sweep_allocations(TW_OK);
}
END_TEST

static int64_t elements_in_gradient_graph(int64_t length)
{
    start_recurrence(length);
    tw_nested_gradient(0);
    int64_t total = 0;
    for (size_t i = 0; i < tw_fixture.graph->values.count; i++)
        total += tw_shape_count(tw_fixture.graph->values.items[i]->shape);
    return total;
}

START_TEST(gradients_are_linear_in_the_trip_count)
{
    int64_t short_loop = elements_in_gradient_graph(16);
    int64_t medium_loop = elements_in_gradient_graph(32);
    ck_assert_int_eq(elements_in_gradient_graph(48) - medium_loop, medium_loop - short_loop);
}
END_TEST

/* The state doubles in length for as long as it is shorter than 5. */
START_TEST(a_loop_ends_by_its_count_or_its_condition)
{
    static const struct {
        const char *inputs;
        double trips;
        int64_t length;
    } endings[] = {
        {"- yes x", 0, 8},    {"trips yes x", 9, 8},  {"trips yes x", 2, 4},
        {"trips - x", 4, 16}, {"trips yes x", -1, 1}, {"trips no x", 9, 1},
    };
    for (size_t i = 0; i < TW_COUNT_OF(endings); i++) {
        Onnx__GraphProto *body =
            start_loop(endings[i].trips, endings[i].inputs, "y", "i go state", "again next");
        tw_nested_scalar(tw_fixture.proto->graph, "no", TW_BOOL, false);
        tw_fixture_input("x", TW_SHAPE(1), NULL);
        tw_test_initializer(body, "five", TW_I64, TW_SCALAR_SHAPE, &(double){5});
        tw_test_set_int(tw_test_node(body, "Concat", "state state", "next"), "axis", 0);
        tw_test_node(body, "Size", "next", "size");
        tw_test_node(body, "Less", "size five", "again");
        TW_ASSERT_OK(tw_fixture_lower());
        ck_assert_int_eq(tw_fixture.outputs[0]->shape.dims[0], endings[i].length);
    }
}
END_TEST

START_TEST(an_inner_loop_may_depend_on_the_outer)
{
    Onnx__GraphProto *outer = start_loop(4, "trips - x", "- y", "i go state", "go next next");
    tw_fixture_input("x", TW_SCALAR_SHAPE, &(double){1});
    Onnx__NodeProto *node = tw_test_node(outer, "Loop", "i - state", "next");
    tw_test_node(tw_nested_graph(node, "body", "i go state", "go sum"), "Add", "state x", "sum");
    tw_fixture_expect(0, TW_SHAPE(4), TW_NUMBERS(1, 2, 4, 7));
}
END_TEST

START_TEST(no_iteration_gives_empty_outputs_and_no_effects)
{
    Onnx__GraphProto *body = start_loop(0, "trips -", "y", "i go", "go picked");
    tw_fixture_input("x", TW_SHAPE(2, 3), NULL);
    tw_fixture_bind("at", tw_test_input(tw_fixture.graph, TW_I64, TW_SHAPE(1), &(double){7}));
    tw_test_node(body, "Gather", "x at", "picked");
    tw_fixture_expect(0, TW_SHAPE(0, 1, 3), NULL, 0);
    tw_nested_sweep_allocations(TW_OK);

    /* This body is valid only if x has a row, so its declaration decides. */
    body = start_loop(0, "trips -", "y", "i go", "go");
    tw_fixture_input("x", TW_SHAPE(0, 3), NULL);
    tw_test_model_output(body, "row", TW_F64, TW_SHAPE(3));
    tw_test_node(body, "Gather", "x i", "row");
    tw_fixture_expect(0, TW_SHAPE(0, 3), NULL, 0);
}
END_TEST

START_TEST(each_iteration_has_its_own_random_streams)
{
    Onnx__GraphProto *body = start_loop(2, "trips -", "y", "i go", "go mask");
    tw_fixture.training = true;
    tw_fixture_input("x", TW_SHAPE(64), NULL);
    tw_test_node(body, "Dropout", "x - yes", "- mask");
    TW_ASSERT_OK(tw_fixture_lower());
    const char *masks = tw_fixture_evaluate(tw_fixture.outputs[0])->data;
    ck_assert_mem_ne(masks, masks + 64, 64);
}
END_TEST

START_TEST(refuses_loops_that_cannot_be_unrolled)
{
    start_loop(TW_MOST_STEPS + 1, "trips -", "y", "i go", "go i");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "Loop 'y': the trip count is 100001; at most 100000 iterations");

    start_loop(3, "trips yes", "y", "i go", "stored i");
    tw_fixture_bind("stored",
                    tw_graph_variable(tw_fixture.graph, "stored", TW_BOOL, TW_SHAPE(1), NULL));
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "the condition must be known before the step runs, but it depends on 'stored'");

    Onnx__GraphProto *body = start_loop(3, "trips yes", "y", "i go", "go b");
    tw_fixture_input("x", TW_SHAPE(1, 1, 1, 1, 1, 1), NULL);
    tw_test_node(body, "Conv", "x x", "a");
    tw_test_node(body, "Neg", "a", "b");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "1 node is not supported:\n  Conv 'a': in Loop 'y': there are 4 spatial");
}
END_TEST

START_TEST(reports_malformed_loops)
{
    static const struct {
        const char *inputs, *arguments, *results, *message;
    } faults[] = {
        {"- -", "i go", "go i", "no trip count and no condition"},
        {"yes", "i go", "go i", "the trip count has type bool"},
        {"trips yes", "i go", "i i", "the condition is not one bool"},
        {"trips yes trips", "i go", "go i", "'body' has 2 inputs; expected 3"},
        {"trips yes trips", "i go state", "go", "'body' has 1 outputs; expected at least 2"},
        {"trips yes -", "i go state", "go state", "input 2 is required"},
        {"trips yes", "i go", "go part", "number 1 has shape [1]; expected [0]"},
        {"trips yes", "i go", "go list", "the body's output 'list' is a sequence"},
        {"trips yes", "i go", "go row", "iteration 2: Gather 'row' in Loop 'y': index 2 is out"},
    };
    for (size_t i = 0; i < TW_COUNT_OF(faults); i++) {
        Onnx__GraphProto *body =
            start_loop(3, faults[i].inputs, "y", faults[i].arguments, faults[i].results);
        tw_fixture_input("x", TW_SHAPE(2), NULL);
        tw_fixture_vector("zero", TW_I64, TW_NUMBERS(0));
        tw_test_node(body, "Unsqueeze", "i zero", "end");
        tw_test_node(body, "Slice", "x zero end", "part");
        tw_test_node(body, "SequenceConstruct", "x", "list");
        tw_test_node(body, "Gather", "x i", "row");
        TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, faults[i].message);
    }
}
END_TEST

/* ---- Scan ---- */

/* y holds the running sums of the steps of x. */
static Onnx__NodeProto *start_running_sums(tw_shape shape)
{
    tw_fixture_start(11);
    tw_fixture_input("x", shape, NULL);
    tw_nested_scalar(tw_fixture.proto->graph, "zero", TW_F64, 0);
    Onnx__NodeProto *node = tw_fixture_node("Scan", "zero x", "- y");
    tw_test_set_int(node, "num_scan_inputs", 1);
    tw_test_node(tw_nested_graph(node, "body", "sum step", "next next"), "Add", "sum step", "next");
    return node;
}

START_TEST(scan_takes_any_axes_and_directions)
{
    start_running_sums(TW_SHAPE(2, 3));
    tw_fixture_expect(0, TW_SHAPE(2, 3), TW_NUMBERS(0, 1, 2, 3, 5, 7));

    Onnx__NodeProto *node = start_running_sums(TW_SHAPE(2, 3));
    TW_TEST_SET_INTS(node, "scan_input_axes", -1);
    TW_TEST_SET_INTS(node, "scan_input_directions", 1);
    tw_fixture_expect(0, TW_SHAPE(3, 2), TW_NUMBERS(2, 5, 3, 9, 3, 12));
    tw_nested_sweep_allocations(TW_OK);

    node = start_running_sums(TW_SHAPE(2, 3));
    TW_TEST_SET_INTS(node, "scan_output_axes", -1);
    TW_TEST_SET_INTS(node, "scan_output_directions", 1);
    tw_fixture_expect(0, TW_SHAPE(3, 2), TW_NUMBERS(3, 0, 5, 1, 7, 2));

    TW_TEST_SET_INTS(start_running_sums(TW_SHAPE(0, 3)), "scan_output_axes", 1);
    tw_fixture_expect(0, TW_SHAPE(3, 0), NULL, 0);
}
END_TEST

START_TEST(scan_has_the_right_gradients)
{
    tw_fixture_start(17);
    add_random_input("x", TW_SHAPE(2, 3));
    add_random_input("z", TW_SHAPE(3));
    Onnx__NodeProto *node = tw_fixture_node("Scan", "first x z", "last all");
    tw_test_set_int(node, "num_scan_inputs", 2);
    TW_TEST_SET_INTS(node, "scan_input_axes", 1, 0);
    TW_TEST_SET_INTS(node, "scan_input_directions", 0, 1);
    TW_TEST_SET_INTS(node, "scan_output_directions", 1);
    Onnx__GraphProto *body = tw_nested_graph(node, "body", "state row factor", "next scaled");
    add_cell(body);
    tw_test_node(body, "Mul", "next factor", "scaled");
    tw_fixture_node("Mul", "all last", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    tw_test_assert_gradients(tw_fixture.outputs[0]);
}
END_TEST

START_TEST(reports_malformed_scans)
{
    start_running_sums(TW_SHAPE(2))->attribute[0]->i = 3;
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL,
                    "'num_scan_inputs' is 3; expected 1 to 2");
    start_running_sums(TW_SCALAR_SHAPE);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "axis 0 is out of range");
    TW_TEST_SET_INTS(start_running_sums(TW_SHAPE(2)), "scan_input_axes", 0, 0);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "has length 2; expected 1");
    TW_TEST_SET_INTS(start_running_sums(TW_SHAPE(2)), "scan_output_directions", 2);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "is [2]; expected zeros and ones");

    Onnx__NodeProto *node = start_running_sums(TW_SHAPE(2));
    tw_fixture_input("longer", TW_SHAPE(3), NULL);
    node->input[0] = "longer";
    node->attribute[0]->i = 2;
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "input 'x' has length 2; expected 3");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_loops");
    TCase *tests = tw_fixture_case(suite, "loops");
    tcase_add_test(tests, loop_has_the_right_gradients);
    tcase_add_test(tests, gradients_are_linear_in_the_trip_count);
    tcase_add_test(tests, a_loop_ends_by_its_count_or_its_condition);
    tcase_add_test(tests, an_inner_loop_may_depend_on_the_outer);
    tcase_add_test(tests, no_iteration_gives_empty_outputs_and_no_effects);
    tcase_add_test(tests, each_iteration_has_its_own_random_streams);
    tcase_add_test(tests, refuses_loops_that_cannot_be_unrolled);
    tcase_add_test(tests, reports_malformed_loops);
    tcase_add_test(tests, scan_takes_any_axes_and_directions);
    tcase_add_test(tests, scan_has_the_right_gradients);
    tcase_add_test(tests, reports_malformed_scans);
    return suite;
}
