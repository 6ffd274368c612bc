/* Which nodes are lowered, and how faults in a model are reported. */
#include <stdio.h>

#include "ops/onnx/coverage.h"
#include "ops/onnx/registry.h"
#include "tests/lowering/fixture.h"
#include "tests/support/faults.h"

/* A model whose one node reads x [2, 3] and gives y. */
static Onnx__NodeProto *start_with_node(int opset, const char *op, const char *inputs)
{
    tw_fixture_start(opset);
    tw_fixture_input("x", TW_SHAPE(2, 3), NULL);
    return tw_fixture_node(op, inputs, "y");
}

static void expect_invalid(const char *text)
{
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, text);
}

START_TEST(registry_is_consistent)
{
    for (const tw_onnx_op *const *family = tw_onnx_families; *family; family++) {
        for (const tw_onnx_op *op = *family; op->name; op++) {
            Onnx__NodeProto *node = tw_test_node(tw_test_model(17)->graph, op->name, "x", "y");
            ck_assert_msg(tw_onnx_op_find(node) == op, "%s is listed twice", op->name);
            ck_assert_ptr_null(tw_onnx_refusal(node));
            ck_assert(op->lower != NULL);
            ck_assert_int_le(op->first_opset, TW_NEWEST_OPSET);
            ck_assert_uint_le(op->inputs.required, op->inputs.most);
            ck_assert(!op->widens || op->inputs.required > 0);
        }
    }
}
END_TEST

START_TEST(names_three_unsupported_nodes_at_once)
{
    static const char report[] =
        "3 nodes are not supported:\n"
        "  NonZero 'where': the size of its output depends on the data; keep a fixed size and a "
        "mask, as Where does\n"
        "  com.example.Fused 'b': ops of the domain 'com.example' are not supported; export with "
        "standard ops alone\n"
        "  Gelu 'y': the op exists from opset 20 on, but the model has opset 17";
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(2), NULL);
    tw_fixture_node("NonZero", "x", "a")->name = "where";
    tw_fixture_node("Fused", "a", "b")->domain = "com.example";
    tw_fixture_node("Relu", "b", "c");
    tw_fixture_node("Gelu", "c", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED, report);
    TW_ASSERT_FAILS(tw_require_supported(tw_fixture.model), TW_UNSUPPORTED, report);

    tw_unsupported_nodes nodes;
    TW_ASSERT_OK(tw_find_unsupported(tw_fixture.model, tw_test_arena(), &nodes));
    ck_assert_uint_eq(nodes.count, 3);
    ck_assert_str_eq(nodes.items[1].name, "b");
    ck_assert_str_eq(nodes.items[1].op, "com.example.Fused");
}
END_TEST

START_TEST(unsupported_types_are_unsupported_nodes)
{
    tw_fixture_start(21);
    Onnx__GraphProto *graph = tw_fixture.proto->graph;
    tw_fixture_input("x", TW_SHAPE(2), NULL);
    tw_test_model_input(graph, "text", (tw_dtype)ONNX__TENSOR_PROTO__DATA_TYPE__STRING,
                        TW_SHAPE(1));
    tw_test_initializer(graph, "packed", TW_U8, TW_SHAPE(2), NULL)->data_type =
        ONNX__TENSOR_PROTO__DATA_TYPE__INT4;
    tw_fixture_node("Identity", "text", "a");
    tw_fixture_node("Identity", "packed", "b");
    tw_test_set_int(tw_fixture_node("Cast", "x", "c"), "to",
                    ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT8E5M2);
    tw_test_set_tensor(tw_fixture_node("Constant", "", "d"), "value", TW_F64, TW_SHAPE(1), NULL)
        ->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__COMPLEX64;
    tw_fixture_node("Sum", "a b c d", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "4 nodes are not supported:\n"
                    "  Identity 'a': input 'text': the element type STRING is not supported\n"
                    "  Identity 'b': initializer 'packed': the element type INT4 is not supported\n"
                    "  Cast 'c': the element type FLOAT8E5M2 is not supported\n"
                    "  Constant 'd': the element type COMPLEX64 is not supported");
}
END_TEST

START_TEST(names_all_nodes_that_shapes_make_unsupported)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(1, 1, 1, 1, 1, 1), NULL);
    tw_fixture_vector("axes", TW_I64, TW_NUMBERS(0, 1, 2, 3, 4, 5, 6));
    tw_fixture_node("Conv", "x x", "a");
    tw_fixture_node("Unsqueeze", "x axes", "b");
    tw_fixture_node("Add", "a b", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "  Conv 'a': there are 4 spatial axes; at most 3 are supported\n"
                    "  Unsqueeze 'b': the result has 13 axes; at most 12 are supported");
    TW_ASSERT_OK(tw_require_supported(tw_fixture.model));
}
END_TEST

START_TEST(passes_over_what_no_wanted_output_needs)
{
    start_with_node(17, "Neg", "x")->name = "flip";
    tw_test_model_input(tw_fixture.proto->graph, "label", TW_F64, TW_SHAPE(2, 2));
    tw_fixture_node("Det", "label", "other");
    tw_fixture_output("y");
    tw_fixture_output("other");
    tw_fixture.wanted[1] = false;

    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert_ptr_null(tw_fixture.outputs[1]);
    ck_assert_uint_eq(tw_fixture.graph->nodes.count, 1);
    ck_assert_str_eq(tw_fixture.outputs[0]->producer->site.origin, "Neg 'flip'");
    ck_assert_ptr_null(tw_fixture.graph->site.origin);
}
END_TEST

START_TEST(reports_a_needed_input_that_is_not_given)
{
    start_with_node(17, "Add", "x label");
    tw_test_model_input(tw_fixture.proto->graph, "label", TW_F64, TW_SHAPE(3));
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_DATA, "needs input 'label'");
}
END_TEST

START_TEST(reports_wrong_operands)
{
    start_with_node(17, "Add", "x");
    expect_invalid("Add 'y': the number of inputs is 1; expected at least 2");
    start_with_node(17, "Relu", "x x");
    expect_invalid("Relu 'y': the number of inputs is 2; expected at most 1");
    start_with_node(17, "Gemm", "x - x");
    expect_invalid("Gemm 'y': input 1 is required but left out");
    start_with_node(17, "Sum", "x - x");
    expect_invalid("Sum 'y': input 1 is required but left out");
    tw_test_set_int(start_with_node(17, "Concat", "x - x"), "axis", 0);
    expect_invalid("Concat 'y': input 1 is required but left out");

    start_with_node(17, "Identity", "extra");
    tw_fixture_node("Relu", "x", "first extra");
    expect_invalid("Relu 'first': output 1 ('extra') is used");
}
END_TEST

START_TEST(reports_wrong_attributes)
{
    tw_test_set_int(start_with_node(17, "LeakyRelu", "x"), "alpha", 1);
    expect_invalid("LeakyRelu 'y': attribute 'alpha' has type INT; expected FLOAT");
    tw_test_set_int(start_with_node(17, "Transpose", "x"), "perm", 1);
    expect_invalid("attribute 'perm' has type INT; expected INTS");
    TW_TEST_SET_INTS(start_with_node(17, "Transpose", "x"), "perm", 1);
    expect_invalid("attribute 'perm' is [1]; expected each axis of [2, 3] once");
    tw_test_set_int(start_with_node(17, "Constant", ""), "value", 1);
    expect_invalid("attribute 'value' has type INT; expected TENSOR");
    tw_test_set_string(start_with_node(20, "Gelu", "x"), "approximate", "fast");
    expect_invalid("attribute 'approximate' is 'fast'; expected one of none, tanh");
    start_with_node(17, "Cast", "x");
    expect_invalid("attribute 'to' is required but missing");
    tw_test_set_int(start_with_node(17, "Softmax", "x"), "axis", -3);
    expect_invalid("axis -3 is out of range for a tensor of rank 2");
    TW_TEST_SET_INTS(start_with_node(17, "ReduceMax", "x"), "axes", 1, -1);
    expect_invalid("the axes [1, -1] name axis 1 twice");
}
END_TEST

START_TEST(shape_mismatches_name_the_node)
{
    start_with_node(17, "MatMul", "x x")->name = "fc1";
    expect_invalid("MatMul 'fc1': ");
    start_with_node(17, "Reshape", "x shape");
    tw_fixture_vector("shape", TW_I64, TW_NUMBERS(4, -1));
    expect_invalid("Reshape 'y': cannot reshape [2, 3] to [4, -1]");
    start_with_node(17, "BatchNormalization", "x two two two two");
    tw_fixture_vector("two", TW_F64, TW_NUMBERS(1, 1));
    expect_invalid("BatchNormalization 'y': input 'two' has shape [2]; expected [3]");
    start_with_node(17, "Conv", "x x");
    expect_invalid("Conv 'y': input 'x' has shape [2, 3]; expected a rank of at least 3");
}
END_TEST

START_TEST(axes_move_from_attribute_to_input)
{
    TW_TEST_SET_INTS(start_with_node(12, "ReduceSum", "x"), "axes", -1);
    tw_fixture_expect(0, TW_SHAPE(2, 1), TW_NUMBERS(3, 12));
    start_with_node(13, "ReduceSum", "x axes");
    tw_fixture_vector("axes", TW_I64, TW_NUMBERS(-1));
    tw_fixture_expect(0, TW_SHAPE(2, 1), TW_NUMBERS(3, 12));

    TW_TEST_SET_INTS(start_with_node(18, "ReduceMean", "x"), "axes", -1);
    expect_invalid("'axes' is given as an attribute; expected an input at opset 18");
    start_with_node(17, "ReduceMean", "x axes");
    tw_fixture_vector("axes", TW_I64, TW_NUMBERS(-1));
    expect_invalid("'axes' is given as an input; expected an attribute at opset 17");
}
END_TEST

START_TEST(shape_arithmetic_folds)
{
    start_with_node(17, "Reshape", "x shape");
    tw_fixture_vector("last", TW_I64, TW_NUMBERS(-1));
    tw_fixture_node("Shape", "x", "sizes");
    tw_fixture_node("Gather", "sizes last", "columns");
    tw_test_set_int(tw_fixture_node("Concat", "columns last", "shape"), "axis", 0);
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert(tw_shape_equal(tw_fixture.outputs[0]->shape, TW_SHAPE(3, 2)));
    ck_assert_uint_eq(tw_fixture.graph->nodes.count, 1);
    ck_assert(!tw_fixture.inputs[0]->specialized);
}
END_TEST

START_TEST(an_input_that_decides_a_shape_is_specialized)
{
    start_with_node(17, "Reshape", "x shape");
    tw_value *shape = tw_test_input(tw_fixture.graph, TW_I64, TW_SHAPE(1), (double[]){6});
    tw_fixture_bind("shape", shape);
    tw_fixture_expect(0, TW_SHAPE(6), TW_NUMBERS(0, 1, 2, 3, 4, 5));
    ck_assert(shape->specialized);
}
END_TEST

/* A chain of nodes from "v0", whose last output is "v" and the length. */
static void add_chain(int length)
{
    char input[16];
    char output[16];
    for (int i = 0; i < length; i++) {
        snprintf(input, sizeof input, "v%d", i);
        snprintf(output, sizeof output, "v%d", i + 1);
        tw_fixture_node("Sin", input, output);
    }
    tw_fixture_output(output);
}

START_TEST(lowers_a_long_chain)
{
    tw_fixture_start(17);
    tw_fixture_input("v0", TW_SHAPE(2), NULL);
    add_chain(20000);
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert_uint_eq(tw_fixture.graph->nodes.count, 20000);
    ck_assert_str_eq(tw_fixture.outputs[0]->producer->site.origin, "Sin 'v20000'");
}
END_TEST

static tw_status lower_in(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_arena names = {.context = context};
    tw_graph *graph;
    TW_TRY(tw_graph_create(&names, &graph));
    tw_value *input = tw_graph_input(graph, "v0", TW_F64, TW_SHAPE(2), NULL);
    tw_lower_request request = {
        .model = tw_fixture.model, .inputs = &input, .wanted_outputs = tw_fixture.wanted};
    tw_status status = tw_lower(&request, graph, tw_fixture.outputs);
    tw_graph_destroy(graph);
    tw_arena_release(&names);
    return status;
}

START_TEST(survives_each_failed_allocation)
{
    tw_fixture_start(17);
    tw_fixture_input("v0", TW_SHAPE(2), NULL);
    add_chain(100);
    TW_ASSERT_OK(tw_fixture_lower());
    tw_test_sweep_allocations(lower_in, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_driver");
    TCase *tests = tw_fixture_case(suite, "driver");
    tcase_add_test(tests, registry_is_consistent);
    tcase_add_test(tests, names_three_unsupported_nodes_at_once);
    tcase_add_test(tests, unsupported_types_are_unsupported_nodes);
    tcase_add_test(tests, names_all_nodes_that_shapes_make_unsupported);
    tcase_add_test(tests, passes_over_what_no_wanted_output_needs);
    tcase_add_test(tests, reports_a_needed_input_that_is_not_given);
    tcase_add_test(tests, reports_wrong_operands);
    tcase_add_test(tests, reports_wrong_attributes);
    tcase_add_test(tests, shape_mismatches_name_the_node);
    tcase_add_test(tests, axes_move_from_attribute_to_input);
    tcase_add_test(tests, shape_arithmetic_folds);
    tcase_add_test(tests, an_input_that_decides_a_shape_is_specialized);
    tcase_add_test(tests, lowers_a_long_chain);
    tcase_add_test(tests, survives_each_failed_allocation);
    return suite;
}
