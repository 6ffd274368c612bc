/* Dead code, duplicates and fusion, seen through the launches that remain. */
#include <math.h>

#include "core/autodiff/autodiff.h"
#include "core/passes/passes.h"
#include "tests/support/graphs.h"

static tw_value *square_matrix(tw_graph *graph)
{
    return tw_test_input(graph, TW_F64, TW_SHAPE(2, 2), (double[]){1, 2, 3, 4});
}

START_TEST(unused_nodes_are_dropped)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    tw_exp(tw_matmul(x, x));
    tw_graph_add_result(tw_negate(x));

    tw_test_assert_elements(tw_test_run(graph, "reference"), (double[]){-1, -2, -3, -4}, 4, 0);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(equal_nodes_on_equal_constants_merge)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    tw_graph_add_result(tw_matmul(tw_scale(x, 2), x));
    tw_graph_add_result(tw_matmul(tw_scale(x, 2), x));
    tw_graph_add_result(tw_matmul(tw_scale(x, 3), x));

    const tw_tensor *results = tw_test_run(graph, "reference");
    tw_test_assert_elements(&results[1], (double[]){14, 20, 30, 44}, 4, 0);
    tw_test_assert_elements(&results[2], (double[]){21, 30, 45, 66}, 4, 0);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 2);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(nodes_of_different_devices_stay_apart)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    for (int i = 0; i < 4; i++) {
        graph->site.device = i % 2;
        tw_graph_add_result(tw_negate(x));
    }

    tw_graph *merged;
    TW_ASSERT_OK(tw_merge_duplicates(graph, &merged));
    ck_assert_uint_eq(merged->nodes.count, 2);
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(merged->results.items[i]->producer->site.device, i % 2);
    tw_graph_destroy(merged);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(random_nodes_of_different_streams_stay_apart)
{
    tw_graph *graph = tw_test_graph();
    tw_value *key = tw_test_input(graph, TW_I64, TW_SCALAR_SHAPE, (double[]){7});
    tw_graph_add_result(tw_random(key, 1, TW_SHAPE(4)));
    tw_graph_add_result(tw_random(key, 2, TW_SHAPE(4)));

    const tw_tensor *results = tw_test_run(graph, "reference");
    ck_assert_mem_ne(results[0].data, results[1].data, 4 * sizeof(float));
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_branching_expression_becomes_one_program_with_two_outputs)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    tw_value *doubled = tw_scale(x, 2);
    tw_graph_add_result(doubled);
    tw_graph_add_result(tw_multiply(tw_offset(doubled, 1), tw_negate(x)));

    const tw_tensor *results = tw_test_run(graph, "reference");
    tw_test_assert_elements(&results[0], (double[]){2, 4, 6, 8}, 4, 0);
    tw_test_assert_elements(&results[1], (double[]){-3, -10, -21, -36}, 4, 0);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), 1);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(fusion_does_not_reach_around_another_kernel)
{
    tw_graph *graph = tw_test_graph();
    tw_value *negated = tw_negate(square_matrix(graph));
    tw_graph_add_result(tw_add(negated, tw_matmul(negated, negated)));

    tw_test_assert_elements(tw_test_run(graph, "reference"), (double[]){6, 8, 12, 18}, 4, 0);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), 2);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_chain_longer_than_a_program_is_cut)
{
    tw_graph *graph = tw_test_graph();
    tw_value *y = square_matrix(graph);
    for (int i = 1; i <= 100; i++)
        y = tw_offset(y, i);
    tw_graph_add_result(y);

    tw_test_assert_elements(tw_test_run(graph, "reference"), (double[]){5051, 5052, 5053, 5054}, 4,
                            0);
    /* Each addition takes two instructions, and each program a load and a store. */
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), (size_t)ceil(100.0 / 31));
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(low_logits_are_not_widened_for_cross_entropy)
{
    tw_graph *graph = tw_test_graph(), *mixed = NULL;
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(2, 2), (double[]){1, 2, 3, 4});
    tw_value *labels = tw_test_input(graph, TW_I64, TW_SHAPE(2), (double[]){0, 1});
    tw_value *logits = tw_matmul(x, x), *dlogits = NULL;
    tw_value *losses = tw_cross_entropy(logits, labels);
    tw_differentiate(graph, &(tw_seed){losses, losses}, 1, &logits, 1, &dlogits);
    tw_graph_add_result(losses);
    tw_graph_add_result(tw_matmul(dlogits, x));
    TW_ASSERT_OK(tw_mix_precision(graph, TW_BF16, &mixed));

    size_t readers = 0;
    for (size_t i = 0; i < mixed->nodes.count; i++) {
        const tw_node *node = mixed->nodes.items[i];
        if (node->op == losses->producer->op || node->op == dlogits->producer->op)
            readers += node->inputs[0]->dtype == TW_BF16;
    }
    ck_assert_uint_eq(readers, 2);
    /* The losses come from the op in f32, and not by way of a cast. */
    ck_assert_str_eq(mixed->results.items[0]->producer->op->name, TW_OP_CROSS_ENTROPY);
    tw_graph_destroy(mixed);
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("passes");
    TCase *tests = tw_test_case(suite, "passes");
    tcase_add_test(tests, unused_nodes_are_dropped);
    tcase_add_test(tests, equal_nodes_on_equal_constants_merge);
    tcase_add_test(tests, nodes_of_different_devices_stay_apart);
    tcase_add_test(tests, random_nodes_of_different_streams_stay_apart);
    tcase_add_test(tests, a_branching_expression_becomes_one_program_with_two_outputs);
    tcase_add_test(tests, fusion_does_not_reach_around_another_kernel);
    tcase_add_test(tests, a_chain_longer_than_a_program_is_cut);
    tcase_add_test(tests, low_logits_are_not_widened_for_cross_entropy);
    return suite;
}
