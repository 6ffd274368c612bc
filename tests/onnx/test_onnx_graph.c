/* The names that connect a model's nodes, and the nodes' order. */
#include <string.h>

#include "core/onnx/edit.h"
#include "tests/onnx/samples.h"

static void assert_order(const Onnx__GraphProto *graph, const char *expected)
{
    ck_assert_str_eq(tw_sample_format_nodes(graph->node, graph->n_node), expected);
}

START_TEST(only_misplaced_nodes_move)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    tw_test_node(proto->graph, "Exp", "x", "a");
    tw_test_node(proto->graph, "Clip", "b - a", "y");
    tw_test_node(proto->graph, "Abs", "x", "c -");
    tw_test_node(proto->graph, "Neg", "x", "b -");
    tw_test_node(proto->graph, "Log", "x", "d");
    tw_model *model = tw_test_model_load(proto);
    assert_order(model->proto->graph,
                 "Exp(x)->a, Neg(x)->b -, Clip(b - a)->y, Abs(x)->c -, Log(x)->d");
    tw_model_destroy(model);
}
END_TEST

START_TEST(names_used_in_subgraphs_count_as_inputs)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    Onnx__GraphProto *outer = tw_test_set_graph(tw_test_node(proto->graph, "If", "x", "y"), "g");
    Onnx__GraphProto *inner = tw_test_set_graph(tw_test_node(outer, "If", "x", "u"), "g");
    tw_test_node(inner, "Add", "a v", "sum");
    tw_test_model_output(inner, "b", TW_F32, TW_TEST_ANY_SHAPE);
    tw_test_node(outer, "Abs", "x", "v");
    tw_test_node(proto->graph, "Exp", "x", "a");
    tw_test_node(proto->graph, "Neg", "x", "b");
    tw_test_node(proto->graph, "Log", "y", "v");

    tw_model *model = tw_test_model_load(proto);
    const Onnx__GraphProto *graph = model->proto->graph;
    assert_order(graph, "Exp(x)->a, Neg(x)->b, If(x)->y, Log(y)->v");
    assert_order(graph->node[2]->attribute[0]->g, "Abs(x)->v, If(x)->u");
    tw_model_destroy(model);
}
END_TEST

START_TEST(a_long_reversed_chain_is_sorted)
{
    const size_t length = 50000;
    Onnx__ModelProto *proto = tw_sample_frame(17);
    const char *output = "y";
    for (size_t i = 1; i <= length; i++) {
        const char *input = i < length ? tw_arena_format(tw_test_arena(), "%zu", i) : "x";
        tw_test_node(proto->graph, "Neg", input, output);
        output = input;
    }
    tw_model *model = tw_test_model_load(proto);
    Onnx__NodeProto **nodes = model->proto->graph->node;
    ck_assert_str_eq(nodes[0]->input[0], "x");
    ck_assert_str_eq(nodes[length / 2]->input[0], "25000");
    ck_assert_str_eq(nodes[length - 1]->output[0], "y");
    tw_model_destroy(model);
}
END_TEST

/* Each gives the inputs and outputs of a node First and of a node Second. */
static const struct {
    const char *operands[2][2];
    const char *message;
} broken_graphs[] = {
    {{{"x", "a"}, {"b", "y"}}, "Second 'y': nothing defines the input 'b'"},
    {{{"x", "a"}, {"a", "b"}}, "nothing defines the output 'y'"},
    {{{"x", "y"}, {"x", "a y"}}, "Second 'a': 'y' is defined twice"},
    {{{"x", "y"}, {"y", "x"}}, "Second 'x': 'x' is defined twice"},
    {{{"y", "a"}, {"a", "y"}}, "Second 'y': its input 'a' lies on a cycle"},
    {{{"x", "y"}, {"a", "a"}}, "Second 'a': its input 'a' lies on a cycle"},
};

START_TEST(broken_connections_are_named)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    for (size_t i = 0; i < 2; i++)
        tw_test_node(proto->graph, i == 0 ? "First" : "Second", broken_graphs[_i].operands[i][0],
                     broken_graphs[_i].operands[i][1]);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, broken_graphs[_i].message);
}
END_TEST

START_TEST(inputs_and_initializers_need_names_of_their_own)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *extra = tw_test_initializer(proto->graph, "b", TW_F32, TW_SHAPE(1), NULL);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'b' is defined twice");
    extra->name = "";
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "has no name");
    tw_test_model_input(proto->graph, "x", TW_F32, TW_SHAPE(1));
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'x' is defined twice");
}
END_TEST

START_TEST(subgraphs_and_functions_are_checked)
{
    Onnx__ModelProto *proto = tw_sample_varied();
    Onnx__NodeProto *in_branch = proto->graph->node[2]->attribute[0]->g->node[0];
    in_branch->input[0] = "absent";
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             "If 'chosen': nothing defines the input 'absent'");
    in_branch->input[0] = "y";
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "lies on a cycle");
    in_branch->input[0] = "x";
    proto->functions[0]->node[0]->input[0] = "x";
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             "function 'Drop': Dropout 'b': nothing defines the input 'x'");
}
END_TEST

START_TEST(subgraphs_and_functions_have_the_same_rules)
{
    Onnx__GraphProto body = ONNX__GRAPH_PROTO__INIT;
    for (size_t i = 0; i < 2; i++)
        tw_test_node(&body, i == 0 ? "First" : "Second", broken_graphs[_i].operands[i][0],
                     broken_graphs[_i].operands[i][1]);
    Onnx__ModelProto *proto = tw_sample_affine();
    tw_test_function(proto, "F", "x", "y", &body);
    const char *message = broken_graphs[_i].message;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             tw_arena_format(tw_test_arena(), "function 'F': %s", message));

    proto = tw_test_model(17);
    tw_test_model_output(proto->graph, "z", TW_F32, TW_TEST_ANY_SHAPE);
    tw_test_model_input(&body, "x", TW_F32, TW_TEST_ANY_SHAPE);
    tw_test_model_output(&body, "y", TW_F32, TW_TEST_ANY_SHAPE);
    *tw_test_set_graph(tw_test_node(proto->graph, "Loop", "", "z"), "body") = body;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "Loop 'z': ");
    bool is_dangling = strstr(message, "nothing defines");
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, is_dangling ? "nothing defines" : message);
}
END_TEST

START_TEST(redirecting_passes_over_a_hidden_name)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    tw_test_initializer(proto->graph, "other", TW_F32, TW_SHAPE(1), NULL);
    Onnx__NodeProto *owner = tw_test_node(proto->graph, "Owner", "x", "y");
    tw_test_node(tw_test_set_graph(owner, "sees"), "Neg", "x", "a");
    Onnx__GraphProto *hides = tw_test_set_graph(owner, "hides");
    tw_test_model_input(hides, "x", TW_F32, TW_TEST_ANY_SHAPE);
    tw_test_node(hides, "Neg", "x", "a");

    tw_model *model = tw_test_model_load(proto);
    tw_edit edit;
    TW_ASSERT_OK(tw_edit_begin(model, &edit));
    tw_edit_redirect(&edit, "x", "other");
    TW_ASSERT_OK(tw_edit_finish(&edit, NULL, &model));
    const Onnx__GraphProto *graph = model->proto->graph;
    assert_order(graph, "Owner(other)->y");
    assert_order(graph->node[0]->attribute[0]->g, "Neg(other)->a");
    assert_order(graph->node[0]->attribute[1]->g, "Neg(x)->a");
    tw_model_destroy(model);
}
END_TEST

START_TEST(an_attribute_is_given_once)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    Onnx__NodeProto *node = tw_test_node(proto->graph, "Softmax", "x", "y");
    tw_test_set_int(node, "axis", 0);
    tw_test_set_int(node, "axis", 1);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             "Softmax 'y': its attribute 'axis' is given twice");
}
END_TEST

START_TEST(missing_pieces_are_named)
{
    Onnx__ModelProto *proto = tw_sample_varied();
    proto->graph->n_output = 0;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "no outputs");
    proto->graph->node[0]->attribute[0]->t = NULL;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "Constant 'on': its attribute 'value'");
    proto->graph->node[0]->op_type = "";
    proto->graph->node[0]->name = "first";
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "node 'first' has no op");
}
END_TEST

START_TEST(sparse_initializers_are_refused_by_name)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__SparseTensorProto sparse = ONNX__SPARSE_TENSOR_PROTO__INIT;
    sparse.values = proto->graph->initializer[--proto->graph->n_initializer];
    proto->graph->n_sparse_initializer = 1;
    proto->graph->sparse_initializer = (Onnx__SparseTensorProto *[]){&sparse};
    tw_sample_assert_refused(proto, TW_UNSUPPORTED, "initializer 'b' is sparse");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("onnx_graph");
    TCase *tests = tw_test_case(suite, "graph");
    tcase_add_test(tests, only_misplaced_nodes_move);
    tcase_add_test(tests, names_used_in_subgraphs_count_as_inputs);
    tcase_add_test(tests, a_long_reversed_chain_is_sorted);
    tcase_add_loop_test(tests, broken_connections_are_named, 0, TW_COUNT_OF(broken_graphs));
    tcase_add_test(tests, inputs_and_initializers_need_names_of_their_own);
    tcase_add_test(tests, subgraphs_and_functions_are_checked);
    tcase_add_loop_test(tests, subgraphs_and_functions_have_the_same_rules, 0,
                        TW_COUNT_OF(broken_graphs));
    tcase_add_test(tests, redirecting_passes_over_a_hidden_name);
    tcase_add_test(tests, an_attribute_is_given_once);
    tcase_add_test(tests, missing_pieces_are_named);
    tcase_add_test(tests, sparse_initializers_are_refused_by_name);
    return suite;
}
