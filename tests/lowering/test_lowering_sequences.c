/* Sequences whose lengths and positions are known once shapes are. */
#include "tests/lowering/nesting.h"

static void add_integer(const char *name, double value)
{
    tw_nested_scalar(tw_fixture.proto->graph, name, TW_I64, value);
}

/* "list" holds [0], [1] and [2], cut from x. */
static void start(void)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(3), NULL);
    tw_fixture_input("nine", TW_SHAPE(1), &(double){9});
    tw_fixture_node("SplitToSequence", "x", "list");
}

static Onnx__NodeProto *join(const char *sequence, const char *output, int64_t axis)
{
    Onnx__NodeProto *node = tw_fixture_node("ConcatFromSequence", sequence, output);
    tw_test_set_int(node, "axis", axis);
    tw_fixture_output(output);
    return node;
}

static const struct {
    const char *op, *inputs;
    double position;
    size_t length;
    double expected[4];
} edits[] = {
    {"SequenceInsert", "list nine", 0, 4, {0, 1, 2, 9}},
    {"SequenceInsert", "list nine at", 3, 4, {0, 1, 2, 9}},
    {"SequenceInsert", "list nine at", -1, 4, {0, 1, 9, 2}},
    {"SequenceInsert", "list nine at", -3, 4, {9, 0, 1, 2}},
    {"SequenceErase", "list", 0, 2, {0, 1}},
    {"SequenceErase", "list at", 1, 2, {0, 2}},
    {"SequenceErase", "list at", -3, 2, {1, 2}},
    {"Identity", "list", 0, 3, {0, 1, 2}},
};

START_TEST(an_edit_leaves_the_original)
{
    start();
    add_integer("at", edits[_i].position);
    tw_fixture_node(edits[_i].op, edits[_i].inputs, "edited");
    join("edited", "y", 0);
    join("list", "original", 0);
    size_t length = edits[_i].length;
    tw_fixture_expect(0, TW_SHAPE((int64_t)length), edits[_i].expected, length);
    tw_fixture_expect(1, TW_SHAPE(3), TW_NUMBERS(0, 1, 2));
}
END_TEST

START_TEST(two_appends_to_one_sequence_stay_apart)
{
    start();
    tw_fixture_node("SequenceInsert", "list nine", "roomy");
    tw_fixture_node("SequenceInsert", "roomy nine", "first");
    tw_fixture_node("SequenceInsert", "roomy x", "second");
    join("first", "y", 0);
    join("second", "z", 0);
    tw_fixture_expect(0, TW_SHAPE(5), TW_NUMBERS(0, 1, 2, 9, 9));
    tw_fixture_expect(1, TW_SHAPE(7), TW_NUMBERS(0, 1, 2, 9, 0, 1, 2));
    tw_nested_sweep_allocations(TW_OK);
}
END_TEST

/* Cuts the columns of [2, 5]. y is the last part, and the second output is their number. */
static void start_split(const char *inputs)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(2, 5), NULL);
    add_integer("last", -1);
    Onnx__NodeProto *node = tw_fixture_node("SplitToSequence", inputs, "parts");
    tw_test_set_int(node, "axis", -1);
    tw_test_set_int(node, "keepdims", 0);
    tw_fixture_node("SequenceAt", "parts last", "y");
    tw_fixture_node("SequenceLength", "parts", "count");
    tw_fixture_output("y");
    tw_fixture_output("count");
}

START_TEST(splits_in_each_form)
{
    start_split("x");
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(4, 9));
    tw_fixture_expect(1, TW_SCALAR_SHAPE, TW_NUMBERS(5));
    start_split("x size");
    add_integer("size", 2);
    tw_fixture_expect(0, TW_SHAPE(2, 1), TW_NUMBERS(4, 9));
    tw_fixture_expect(1, TW_SCALAR_SHAPE, TW_NUMBERS(3));
    start_split("x sizes");
    tw_fixture_vector("sizes", TW_I32, TW_NUMBERS(3, 0, 2));
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(3, 4, 8, 9));

    start_split("x size");
    add_integer("size", 0);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "'split' is 0; expected at least 1");
    start_split("x sizes");
    tw_fixture_vector("sizes", TW_I64, TW_NUMBERS(3, 3));
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "add up to 6; expected 5");
}
END_TEST

START_TEST(a_loop_builds_a_sequence)
{
    start();
    tw_test_set_int(tw_fixture_node("SequenceEmpty", "", "none"), "dtype", TW_F64);
    tw_fixture_node("SequenceLength", "list", "trips");
    Onnx__NodeProto *node = tw_fixture_node("Loop", "trips - none", "built");
    Onnx__GraphProto *body = tw_nested_graph(node, "body", "i go so_far", "go longer");
    tw_test_node(body, "SequenceAt", "list i", "item");
    tw_test_node(body, "Mul", "item x", "scaled");
    tw_test_node(body, "SequenceInsert", "so_far scaled", "longer");
    tw_test_set_int(join("built", "y", -1), "new_axis", 1);
    tw_fixture_expect(0, TW_SHAPE(3, 3), TW_NUMBERS(0, 0, 0, 0, 1, 2, 0, 2, 4));
}
END_TEST

START_TEST(maps_over_sequences_and_tensors)
{
    start();
    Onnx__NodeProto *node = tw_fixture_node("SequenceMap", "list nine list", "sums products");
    Onnx__GraphProto *body = tw_nested_graph(node, "body", "a shared b", "sum product");
    tw_test_node(body, "Add", "a shared", "sum");
    tw_test_node(body, "Mul", "a b", "product");
    join("sums", "y", 0);
    join("products", "z", 0);
    tw_fixture_expect(0, TW_SHAPE(3), TW_NUMBERS(9, 10, 11));
    tw_fixture_expect(1, TW_SHAPE(3), TW_NUMBERS(0, 1, 4));
    tw_nested_sweep_allocations(TW_OK);
}
END_TEST

static const struct {
    const char *op, *inputs;
    tw_code code;
    const char *message;
} faults[] = {
    {"Add", "x list", TW_INVALID_MODEL, "Add 'y': input 'list' is a sequence; expected a tensor"},
    {"SequenceConstruct", "list", TW_INVALID_MODEL, "input 'list' is a sequence"},
    {"SequenceLength", "x", TW_INVALID_MODEL, "input 'x' is a tensor; expected a sequence"},
    {"SequenceAt", "list three", TW_INVALID_MODEL, "3 is out of range for a sequence of length 3"},
    {"SequenceAt", "list nine", TW_INVALID_MODEL, "the position has type f64"},
    {"SequenceErase", "none", TW_INVALID_MODEL, "out of range for a sequence of length 0"},
    {"SequenceInsert", "none x", TW_INVALID_MODEL, "type f64 cannot join those of type f32"},
    {"SequenceMap", "list none", TW_INVALID_MODEL, "input 'none' has length 0; expected 3"},
    {"ConcatFromSequence", "none", TW_INVALID_MODEL, "the sequence is empty"},
    {"Identity", "list", TW_UNSUPPORTED, "output 'y' is a sequence"},
};

START_TEST(reports_misuse)
{
    start();
    add_integer("three", 3);
    tw_fixture_node("SequenceEmpty", "", "none");
    tw_test_set_int(tw_fixture_node(faults[_i].op, faults[_i].inputs, "y"), "axis", 0);
    TW_ASSERT_FAILS(tw_fixture_lower(), faults[_i].code, faults[_i].message);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_sequences");
    TCase *tests = tw_fixture_case(suite, "sequences");
    tcase_add_loop_test(tests, an_edit_leaves_the_original, 0, TW_COUNT_OF(edits));
    tcase_add_test(tests, two_appends_to_one_sequence_stay_apart);
    tcase_add_test(tests, splits_in_each_form);
    tcase_add_test(tests, a_loop_builds_a_sequence);
    tcase_add_test(tests, maps_over_sequences_and_tensors);
    tcase_add_loop_test(tests, reports_misuse, 0, TW_COUNT_OF(faults));
    return suite;
}
