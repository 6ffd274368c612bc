/* Calls of a model's local functions. */
#include <stdio.h>
#include <string.h>

#include "core/passes/lower_outline.h"
#include "tests/lowering/nesting.h"

static Onnx__GraphProto *new_body(void)
{
    return tw_test_model(1)->graph;
}

static Onnx__FunctionProto *define(const char *name, const char *inputs, const char *outputs,
                                   const Onnx__GraphProto *body)
{
    return tw_test_function(tw_fixture.proto, name, inputs, outputs, body);
}

static Onnx__NodeProto *call(const char *function, const char *inputs, const char *outputs)
{
    return tw_nested_call(tw_fixture.proto->graph, function, inputs, outputs);
}

/* A function of one node, from a to b. */
static Onnx__FunctionProto *define_unary(const char *name, const char *op)
{
    Onnx__GraphProto *body = new_body();
    tw_test_node(body, op, "a", "b");
    return define(name, "a", "b", body);
}

static void start(void)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(2), (double[]){-4, 2});
}

static void refer(Onnx__NodeProto *node, const char *attribute, char *to)
{
    tw_test_set_float(node, attribute, 0);
    node->attribute[node->n_attribute - 1]->ref_attr_name = to;
}

/* ---- Values and gradients ---- */

static void start_perceptron(void)
{
    tw_fixture_start(17);
    tw_fixture_input("w1", TW_SHAPE(2, 2), (double[]){0.1, -0.2, 0.3, 0.4});
    tw_fixture_input("w2", TW_SHAPE(2, 1), (double[]){0.5, -0.6});
    tw_fixture_input("x", TW_SHAPE(3, 2), NULL);
}

START_TEST(nested_perceptron_has_the_flat_ones_gradients)
{
    start_perceptron();
    tw_fixture_node("MatMul", "x w1", "a");
    tw_fixture_node("Tanh", "a", "b");
    tw_fixture_node("MatMul", "b w2", "c");
    tw_fixture_node("Tanh", "c", "y");
    const tw_tensor *flat = tw_fixture_evaluate(tw_nested_gradient((size_t)_i));

    /* The functions use the caller's names for other values. */
    start_perceptron();
    Onnx__GraphProto *layer = new_body();
    tw_test_node(layer, "MatMul", "y x", "w1");
    tw_test_node(layer, "Tanh", "w1", "w2");
    Onnx__GraphProto *network = new_body();
    tw_nested_call(network, "Layer", "in w2", "x");
    tw_nested_call(network, "Layer", "x w1", "out");
    define("Network", "in w2 w1", "out", network);
    define("Layer", "y x", "w2", layer);
    call("Network", "x w1 w2", "y");
    tw_test_assert_close(tw_fixture_evaluate(tw_nested_gradient((size_t)_i)), flat, 0);
    ck_assert_str_eq(tw_fixture.outputs[0]->producer->site.origin,
                     "Tanh 'w2' in local.Layer 'out' in local.Network 'y'");
}
END_TEST

/* Outer hands its attribute "rate" to Leaky as "slope", which a LeakyRelu in a branch reads. */
static Onnx__NodeProto *start_with_references(bool has_default)
{
    start();
    Onnx__GraphProto *leaky = new_body();
    tw_nested_scalar(leaky, "yes", TW_BOOL, true);
    Onnx__NodeProto *choice = tw_test_node(leaky, "If", "yes", "b");
    Onnx__GraphProto *taken = tw_nested_graph(choice, "then_branch", "", "c");
    refer(tw_test_node(taken, "LeakyRelu", "a", "c"), "alpha", "slope");
    tw_nested_graph(choice, "else_branch", "", "a");

    Onnx__FunctionProto *function = define("Leaky", "a", "b", leaky);
    Onnx__NodeProto *defaults = tw_test_node(new_body(), "", "", "");
    tw_test_set_float(defaults, "slope", 0.25F);
    function->attribute_proto = defaults->attribute;
    function->n_attribute_proto = has_default;

    Onnx__GraphProto *outer = new_body();
    refer(tw_nested_call(outer, "Leaky", "a", "b"), "slope", "rate");
    define("Outer", "a", "b", outer);
    return call("Outer", "x", "y");
}

START_TEST(attributes_come_from_the_caller_the_function_or_the_op)
{
    tw_test_set_float(start_with_references(true), "rate", 0.5F);
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(-2, 2));
    tw_nested_sweep_allocations(TW_OK);
    start_with_references(true);
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(-1, 2));
    start_with_references(false);
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(-0.04, 2));
}
END_TEST

START_TEST(a_subgraph_that_is_passed_in_reads_the_callers_names)
{
    start();
    Onnx__GraphProto *body = new_body();
    tw_nested_scalar(body, "x", TW_BOOL, true);
    Onnx__NodeProto *choice = tw_test_node(body, "If", "x", "b");
    refer(choice, "then_branch", "work");
    tw_nested_graph(choice, "else_branch", "", "x");
    define("Apply", "", "b", body);
    tw_test_node(tw_nested_graph(call("Apply", "", "y"), "work", "", "z"), "Neg", "x", "z");
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(4, -2));
}
END_TEST

START_TEST(overloads_are_told_apart)
{
    start();
    define_unary("F", "Neg")->overload = "negative";
    define_unary("F", "Relu");
    call("F", "x", "z")->overload = "negative";
    call("F", "z", "y");
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(4, 0));
}
END_TEST

START_TEST(inputs_and_outputs_may_be_left_out)
{
    static const char *const forms[] = {"x - one", "x one"};
    static const double expected[][2] = {{-4, 1}, {1, 2}};
    start();
    Onnx__GraphProto *body = new_body();
    tw_test_node(body, "MatMul", "low high", "invalid");
    tw_test_node(body, "Clip", "a low high", "b");
    define("Clamp", "a low high", "invalid b low", body);
    tw_nested_scalar(tw_fixture.proto->graph, "one", TW_F64, 1);
    call("Clamp", forms[_i], "- y");
    tw_fixture_expect(0, TW_SHAPE(2), expected[_i], 2);
}
END_TEST

START_TEST(a_function_has_its_own_opset)
{
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(1, 2, 2), (double[]){0, 0, 0, 0});
    Onnx__FunctionProto *function = define_unary("Old", "Softmax");
    function->opset_import = tw_test_model(11)->opset_import;
    function->n_opset_import = 1;
    call("Old", "x", "y");
    tw_fixture_expect(0, TW_SHAPE(1, 2, 2), TW_NUMBERS(0.25, 0.25, 0.25, 0.25));
}
END_TEST

START_TEST(each_call_has_its_own_random_streams)
{
    tw_fixture_start(17);
    tw_fixture.training = true;
    tw_fixture_input("x", TW_SHAPE(64), NULL);
    Onnx__GraphProto *body = new_body();
    tw_nested_scalar(body, "on", TW_BOOL, true);
    tw_test_node(body, "Dropout", "a - on", "b");
    define("Drop", "a", "b", body);
    call("Drop", "x", "first");
    call("Drop", "x", "second");
    tw_fixture_node("Equal", "first second", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert_ptr_nonnull(memchr(tw_fixture_evaluate(tw_fixture.outputs[0])->data, false, 64));
}
END_TEST

START_TEST(roles_show_through_calls_and_subgraphs)
{
    tw_fixture_start(17);
    tw_fixture.training = true;
    tw_fixture_input("x", TW_SHAPE(2, 1), (double[]){2, 8});
    tw_fixture_vector("one", TW_F64, TW_NUMBERS(1));
    tw_fixture_vector("ratio", TW_F64, TW_NUMBERS(0.5));
    tw_fixture_vector("unused", TW_F64, TW_NUMBERS(0));
    tw_value *mean = tw_graph_variable(tw_fixture.graph, "mean", TW_F64, TW_SHAPE(1), NULL);
    tw_fixture_bind("mean", mean);

    Onnx__GraphProto *body = new_body();
    tw_nested_scalar(body, "yes", TW_BOOL, true);
    tw_test_node(body, "Identity", "m", "alias");
    Onnx__NodeProto *choice = tw_test_node(body, "If", "yes", "b");
    Onnx__GraphProto *taken = tw_nested_graph(choice, "then_branch", "", "c");
    tw_test_set_int(tw_test_node(taken, "BatchNormalization", "a s s alias s", "c"),
                    "training_mode", 1);
    tw_test_node(tw_nested_graph(choice, "else_branch", "", "d"), "Dropout", "a r", "d");
    define("Norm", "a s m r u", "b", body);
    call("Norm", "x one mean ratio unused", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert_ptr_nonnull(mean->assigned);

    tw_operand_roles roles;
    TW_ASSERT_OK(tw_find_operand_roles(tw_fixture.model, tw_test_arena(), &roles));
    const struct {
        const char *name;
        bool data, setting, statistic;
    } expected[] = {{"x", .data = true},         {"one", .data = true, .statistic = true},
                    {"mean", .statistic = true}, {"ratio", .setting = true},
                    {.name = "unused"},          {.name = "alias"}};
    for (size_t i = 0; i < TW_COUNT_OF(expected); i++) {
        const char *name = expected[i].name;
        ck_assert(tw_is_used_as(&roles, name, TW_OPERAND_DATA) == expected[i].data);
        ck_assert(tw_is_used_as(&roles, name, TW_OPERAND_SETTING) == expected[i].setting);
        ck_assert(tw_is_used_as(&roles, name, TW_OPERAND_STATISTIC) == expected[i].statistic);
    }
}
END_TEST

/* ---- Faults ---- */

START_TEST(an_error_names_the_node_and_its_caller)
{
    start();
    define_unary("F", "Add");
    call("F", "x", "y")->name = "block";
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL,
                    "Add 'b' in local.F 'block': the number of inputs is 1");
}
END_TEST

START_TEST(reports_wrong_calls)
{
    start();
    define_unary("F", "Neg");
    call("F", "x x", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL,
                    "F 'y': the number of inputs is 2; expected at most 1");
    start();
    define_unary("F", "Neg");
    call("F", "x", "z y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "the number of outputs is 2");
    start();
    define_unary("F", "Neg");
    define_unary("F", "Abs");
    call("F", "x", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "'F' of the domain 'local' is defined");
    start();
    refer(tw_fixture_node("LeakyRelu", "x", "y"), "alpha", "slope");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "but the node is in no function");
}
END_TEST

START_TEST(recursion_is_an_error)
{
    start();
    define_unary("Ping", "Pong")->node[0]->domain = "local";
    define_unary("Pong", "Ping")->node[0]->domain = "local";
    call("Ping", "x", "y");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL,
                    "Ping 'y': Pong 'b': Ping 'b': the function 'Ping' calls itself");
}
END_TEST

static void start_with_depth(int depth)
{
    start();
    char name[16] = "F1";
    define_unary(name, "Neg");
    for (int level = 2; level <= depth; level++) {
        char callee[16];
        memcpy(callee, name, sizeof name);
        snprintf(name, sizeof name, "F%d", level);
        define_unary(name, callee)->node[0]->domain = "local";
    }
    call(name, "x", "y");
}

START_TEST(nesting_has_a_limit)
{
    start_with_depth(TW_DEEPEST_SCOPE);
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(4, -2));
    start_with_depth(TW_DEEPEST_SCOPE + 1);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED,
                    "F101 'y': functions and subgraphs are nested more than 100 deep");
}
END_TEST

START_TEST(names_all_unsupported_nodes_wherever_they_lie)
{
    static const char *const reasons[] = {
        "in local.F 'z': the size of its output",
        "in If 'y': ops of the domain 'local' are not supported",
        "in local.New 'c' in If 'y': the function has opset 99",
    };
    start();
    define_unary("F", "NonZero");
    Onnx__FunctionProto *function = define_unary("New", "Neg");
    function->opset_import = tw_test_model(99)->opset_import;
    function->n_opset_import = 1;
    call("F", "x", "z");
    Onnx__NodeProto *choice = tw_fixture_node("If", "z", "y");
    tw_nested_call(tw_nested_graph(choice, "then_branch", "", "b"), "Missing", "x", "b");
    tw_nested_call(tw_nested_graph(choice, "else_branch", "", "c"), "New", "x", "c");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_UNSUPPORTED, "3 nodes are not supported");
    tw_nested_sweep_allocations(TW_UNSUPPORTED);

    tw_unsupported_nodes nodes;
    TW_ASSERT_OK(tw_find_unsupported(tw_fixture.model, tw_test_arena(), &nodes));
    ck_assert_uint_eq(nodes.count, TW_COUNT_OF(reasons));
    for (size_t i = 0; i < nodes.count; i++) {
        ck_assert_str_eq(nodes.items[i].name, "b");
        ck_assert_ptr_eq(strstr(nodes.items[i].reason, reasons[i]), nodes.items[i].reason);
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_functions");
    TCase *tests = tw_fixture_case(suite, "functions");
    tcase_add_loop_test(tests, nested_perceptron_has_the_flat_ones_gradients, 0, 2);
    tcase_add_test(tests, attributes_come_from_the_caller_the_function_or_the_op);
    tcase_add_test(tests, a_subgraph_that_is_passed_in_reads_the_callers_names);
    tcase_add_test(tests, overloads_are_told_apart);
    tcase_add_loop_test(tests, inputs_and_outputs_may_be_left_out, 0, 2);
    tcase_add_test(tests, a_function_has_its_own_opset);
    tcase_add_test(tests, each_call_has_its_own_random_streams);
    tcase_add_test(tests, roles_show_through_calls_and_subgraphs);
    tcase_add_test(tests, an_error_names_the_node_and_its_caller);
    tcase_add_test(tests, reports_wrong_calls);
    tcase_add_test(tests, recursion_is_an_error);
    tcase_add_test(tests, nesting_has_a_limit);
    tcase_add_test(tests, names_all_unsupported_nodes_wherever_they_lie);
    return suite;
}
