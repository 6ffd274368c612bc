/* Placing kernels, copies and islands on mock devices. */
#include "core/device/reference.h"
#include "core/partition/partition.h"
#include "tests/compiler/checked_plans.h"
#include "tests/compiler/mock_devices.h"
#include "tests/support/graphs.h"

static tw_value *square_matrix(tw_graph *graph)
{
    return tw_test_input(graph, TW_F64, TW_SHAPE(2, 2), (double[]){1, 2, 3, 4});
}

/* ---- Kernels and copies ---- */

START_TEST(a_declined_node_moves_on_and_nothing_is_sent_twice)
{
    tw_graph *graph = tw_test_graph();
    tw_value *negated = tw_negate(square_matrix(graph));
    tw_value *square = tw_matmul(negated, negated);
    tw_graph_add_result(tw_add(square, tw_matmul(negated, tw_swap_axes(negated, 0, 1))));

    tw_devices devices;
    tw_open_with_fallback(&devices, TW_OP_MATMUL);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(plan->results.items, (double[]){12, 21, 26, 47}, 4, 0);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_MATMUL, 1), 2);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_ELEMENTWISE, 0), 2);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 1), 1);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 0), 2);
    ck_assert_str_eq(plan->launches.items[2].site.reason, "first declined matmul: not built yet");

    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(without_a_fallback_the_error_names_node_and_reason)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    graph->site.origin = "Gemm 'fc'";
    tw_graph_add_result(tw_matmul(x, x));

    tw_devices devices;
    tw_plan *plan;
    tw_open_mocks(&devices, (const char *[]){TW_OP_MATMUL}, 1);
    TW_ASSERT_FAILS(tw_plan_create(graph, &devices, (tw_compile_options){0}, &plan), TW_UNSUPPORTED,
                    "Gemm 'fc': first declined matmul: not built yet");
    tw_devices_close(&devices);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(the_parts_of_a_composite_that_no_device_has_go_to_their_first_takers)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F64, TW_SHAPE(2, 2), (double[]){3, 3, 0, -1000});
    tw_graph_add_result(tw_softmax(x, 1));

    tw_devices devices;
    tw_open_with_fallback(&devices, _i == 0 ? TW_OP_MATMUL : TW_OP_REDUCE);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(plan->results.items, (double[]){0.5, 0.5, 1, 0}, 4, 1e-15);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_REDUCE, _i), 2);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_ELEMENTWISE, 1), 0);

    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(declined_strides_get_a_copy)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    tw_graph_add_result(tw_matmul(x, tw_swap_axes(x, 0, 1)));

    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_SORT}, 1);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(plan->results.items, (double[]){5, 11, 11, 25}, 4, 0);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_COPY, 0), 1);

    tw_finish(plan, &devices, graph);
}
END_TEST

/* The second device reads the tensor, then the third does, and then the second again. */
START_TEST(each_of_three_devices_gets_a_tensor_once)
{
    tw_graph *graph = tw_test_graph();
    tw_value *negated = tw_negate(square_matrix(graph));
    tw_graph_add_result(tw_matmul(negated, negated));
    tw_graph_add_result(tw_reduce_all(TW_REDUCE_SUM, negated));
    tw_graph_add_result(tw_matmul(negated, tw_swap_axes(negated, 0, 1)));

    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){"matmul reduce", "reduce elementwise", "elementwise"},
                  3);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(&plan->results.items[1], (double[]){-10}, 1, 0);
    tw_test_assert_elements(&plan->results.items[2], (double[]){5, 11, 11, 25}, 4, 0);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 1), 1);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 2), 1);
    ck_assert(tw_has_reason(plan, "first declined reduce: not built yet; "
                                  "later declined reduce: not built yet"));
    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(a_view_that_needs_a_copy_is_made_where_it_is_read)
{
    tw_graph *graph = tw_test_graph();
    tw_value *negated = tw_negate(square_matrix(graph));
    tw_value *row = tw_reshape(tw_swap_axes(negated, 0, 1), TW_SHAPE(1, 4));
    tw_graph_add_result(tw_matmul(row, tw_reshape(negated, TW_SHAPE(4, 1))));
    tw_graph_add_result(tw_negate(row));

    tw_devices devices;
    tw_open_with_fallback(&devices, TW_OP_MATMUL);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(&plan->results.items[0], (double[]){29}, 1, 0);
    tw_test_assert_elements(&plan->results.items[1], (double[]){1, 3, 2, 4}, 4, 0);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 0), 0);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 1), 1);
    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(inputs_and_constants_come_from_the_host_to_each_device)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = square_matrix(graph);
    tw_variable storage = {
        .dtype = TW_F64, .shape = x->shape, .initial = x->data, .initial_dtype = TW_F64};
    tw_value *constant = tw_graph_borrow_constant(graph, TW_F64, x->shape, x->data);
    constant->variable = _i ? &storage : NULL;
    tw_graph_add_result(tw_add(x, constant));
    tw_graph_add_result(tw_matmul(x, constant));

    tw_devices devices;
    tw_open_with_fallback(&devices, TW_OP_MATMUL);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    tw_test_assert_elements(&plan->results.items[0], (double[]){2, 4, 6, 8}, 4, 0);
    tw_test_assert_elements(&plan->results.items[1], (double[]){7, 10, 15, 22}, 4, 0);
    ck_assert_uint_eq(plan->uploads.count, 2);
    ck_assert_uint_eq(tw_largest_transfer(plan, TW_FORWARD), 0);
    tw_variable_release(&storage);
    tw_finish(plan, &devices, graph);
}
END_TEST

/* ---- Islands ---- */

/* Products on the second device, with sines between them that the first one takes. */
static const struct {
    size_t sines;
    const char *second_lacks;
    size_t named_count;
    bool keeps_islands;
    bool moves;
} island_cases[] = {
    {1, "", 2, false, true},
    {1, "", 2, true, false},
    {1, "", 1, false, false},
    {1, TW_OP_ELEMENTWISE, 2, false, false},
    /* They are worth two copies, though they are under a hundredth of the operations. */
    {10, "", 2, false, false},
};

START_TEST(an_island_moves_if_its_copies_cost_more_than_it_gains)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(8192, 8192), NULL);
    tw_value *between = tw_matmul(x, x);
    for (size_t i = 0; i < island_cases[_i].sines; i++)
        between = tw_unary(TW_EW_SIN, between);
    tw_graph_add_result(tw_matmul(between, x));

    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_MATMUL, island_cases[_i].second_lacks}, 2);
    devices.named_count = island_cases[_i].named_count;
    tw_compile_options options = {.keeps_islands = island_cases[_i].keeps_islands};
    tw_plan *plan = tw_checked_plan(graph, &devices, options);
    bool moves = island_cases[_i].moves;
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_ELEMENTWISE, moves), 1);
    ck_assert_uint_eq(tw_count_launches(plan, "transfer", 0), !moves);
    ck_assert(tw_has_reason(plan, "an island not worth its copies on first") == moves);
    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(no_island_moves_to_the_reference_device)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(64, 64), NULL);
    tw_graph_add_result(tw_matmul(tw_negate(tw_matmul(x, x)), x));

    tw_devices devices;
    tw_open_with_fallback(&devices, TW_OP_MATMUL);
    devices.named_count = 2;
    tw_plan *plan = tw_checked_plan(graph, &devices, (tw_compile_options){0});
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_ELEMENTWISE, 0), 1);
    tw_finish(plan, &devices, graph);
}
END_TEST

START_TEST(a_tiny_step_keeps_only_its_largest_island)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_negate(square_matrix(graph));
    tw_value *square = tw_negate(tw_matmul(x, x));
    tw_graph_add_result(tw_negate(tw_matmul(tw_matmul(square, square), square)));

    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_ELEMENTWISE, ""}, 2);
    tw_plan *plan = tw_plan_and_run(graph, &devices);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_MATMUL, 0), 2);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_MATMUL, 1), 1);
    tw_finish(plan, &devices, graph);
}
END_TEST

/* The first device takes the product of a linear loss, but neither the whole nor all its parts. */
START_TEST(a_later_devices_composite_is_broken_up_only_if_that_pays)
{
    bool is_large = _i;
    int64_t side = is_large ? 4096 : 8;
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(side, side), NULL);
    tw_value *labels = tw_graph_input(graph, "labels", TW_I64, TW_SHAPE(side), NULL);
    tw_graph_add_result(tw_linear_cross_entropy(x, x, NULL, labels));

    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_GATHER, ""}, 2);
    tw_mocks[1].claims = TW_OP_LINEAR_CROSS_ENTROPY;
    tw_graph *placed;
    TW_ASSERT_OK(tw_partition(graph, &devices, false, &placed));
    const tw_node *first = placed->nodes.items[0];
    ck_assert_str_eq(first->op->name, is_large ? TW_OP_MATMUL : TW_OP_LINEAR_CROSS_ENTROPY);
    ck_assert_int_eq(first->site.device, is_large ? 0 : 1);
    tw_graph_destroy(placed);
    tw_finish(NULL, &devices, graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("partition");
    TCase *tests = tw_test_case(suite, "partition");
    tcase_add_test(tests, a_declined_node_moves_on_and_nothing_is_sent_twice);
    tcase_add_test(tests, without_a_fallback_the_error_names_node_and_reason);
    tcase_add_loop_test(tests, the_parts_of_a_composite_that_no_device_has_go_to_their_first_takers,
                        0, 2);
    tcase_add_test(tests, declined_strides_get_a_copy);
    tcase_add_test(tests, each_of_three_devices_gets_a_tensor_once);
    tcase_add_test(tests, a_view_that_needs_a_copy_is_made_where_it_is_read);
    tcase_add_loop_test(tests, inputs_and_constants_come_from_the_host_to_each_device, 0, 2);
    tcase_add_loop_test(tests, an_island_moves_if_its_copies_cost_more_than_it_gains, 0,
                        TW_COUNT_OF(island_cases));
    tcase_add_test(tests, no_island_moves_to_the_reference_device);
    tcase_add_test(tests, a_tiny_step_keeps_only_its_largest_island);
    tcase_add_loop_test(tests, a_later_devices_composite_is_broken_up_only_if_that_pays, 0, 2);
    return suite;
}
