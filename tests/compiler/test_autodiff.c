/* The reverse sweep itself. Each op's rule is tested with the op. */
#include "core/autodiff/autodiff.h"
#include "tests/support/graphs.h"

static void differentiate(tw_value *loss, tw_value **sources, size_t count, tw_value **gradients)
{
    tw_seed seed = {loss, tw_full(loss->graph, loss->dtype, loss->shape, 1)};
    tw_differentiate(loss->graph, &seed, 1, sources, count, gradients);
    TW_ASSERT_OK(tw_graph_take_status(loss->graph));
}

START_TEST(gradients_of_several_consumers_add_up)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F64, TW_SHAPE(2), (double[]){3, -1});
    tw_value *gradient;
    differentiate(tw_add(tw_multiply(x, x), tw_scale(x, 5)), &x, 1, &gradient);

    tw_graph_add_result(gradient);
    tw_test_assert_elements(tw_test_run(graph, "reference"), (double[]){11, 3}, 2, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_source_that_the_loss_does_not_depend_on_smoothly_has_no_gradient)
{
    tw_graph *graph = tw_test_graph();
    tw_value *sources[4];
    for (size_t i = 0; i < TW_COUNT_OF(sources); i++)
        sources[i] = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(2), NULL);
    tw_value *compared = tw_less(sources[1], sources[0]);
    tw_value *loss = tw_select(compared, sources[0], tw_stop_gradient(sources[2]));

    tw_value *gradients[4];
    differentiate(loss, sources, 4, gradients);
    ck_assert_ptr_nonnull(gradients[0]);
    for (size_t i = 1; i < TW_COUNT_OF(sources); i++)
        ck_assert_ptr_null(gradients[i]);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(nothing_is_built_for_what_comes_before_the_sources)
{
    tw_graph *graph = tw_test_graph();
    tw_test_random random = {1};
    tw_value *x = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(4, 4), -1, 1);
    tw_value *frozen = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(4, 4), -1, 1);
    tw_value *head = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(4, 4), -1, 1);
    tw_value *gradient;
    differentiate(tw_matmul(tw_matmul(x, frozen), head), &head, 1, &gradient);

    size_t backward_products = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tw_node *node = graph->nodes.items[i];
        backward_products += node->site.segment == TW_BACKWARD && node->op->level == TW_PRIMITIVE;
    }
    ck_assert_uint_eq(backward_products, 1);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_chain_of_twenty_thousand_nodes_is_differentiated)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F64, TW_SHAPE(2), (double[]){1, 2});
    tw_value *y = x;
    for (int i = 0; i < 20000; i++)
        y = tw_add(y, x);
    tw_value *gradient;
    differentiate(y, &x, 1, &gradient);

    tw_graph_add_result(y);
    tw_graph_add_result(gradient);
    const tw_tensor *results = tw_test_run(graph, "reference");
    tw_test_assert_elements(&results[0], (double[]){20001, 40002}, 2, 0);
    tw_test_assert_elements(&results[1], (double[]){20001, 20001}, 2, 0);
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("autodiff");
    TCase *tests = tw_test_case(suite, "autodiff");
    tcase_add_test(tests, gradients_of_several_consumers_add_up);
    tcase_add_test(tests, a_source_that_the_loss_does_not_depend_on_smoothly_has_no_gradient);
    tcase_add_test(tests, nothing_is_built_for_what_comes_before_the_sources);
    tcase_add_test(tests, a_chain_of_twenty_thousand_nodes_is_differentiated);
    return suite;
}
