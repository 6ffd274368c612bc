/* Where parameters and their updates go among mock devices. */
#include "core/partition/partition.h"
#include "tests/compiler/checked_plans.h"
#include "tests/compiler/mock_devices.h"
#include "tests/compiler/toy.h"
#include "tests/support/faults.h"
#include "tests/support/graphs.h"

/* Only the first parameter is in a product. */
static tw_value *affine_layers(const tw_toy *built)
{
    tw_value *product = tw_matmul(built->x, built->weights[0]);
    return tw_add(tw_multiply(product, built->weights[1]), built->weights[2]);
}

START_TEST(a_parameter_is_kept_and_updated_where_it_is_used)
{
    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_MATMUL, ""}, 2);
    tw_toy trained;
    tw_toy_create_parameters(&trained);
    tw_compile_options options = {.keeps_islands = true};
    bool evaluates_first = _i;
    if (evaluates_first) {
        tw_toy_start_graph(&trained);
        tw_graph_add_result(affine_layers(&trained));
        tw_plan_destroy(tw_checked_plan(trained.graph, &devices, options));
        tw_graph_destroy(trained.graph);
    }

    tw_toy_start_graph(&trained);
    tw_toy_add_training(&trained, affine_layers(&trained), 1);
    tw_plan *plan = tw_checked_plan(trained.graph, &devices, options);
    tw_toy_assert_home(&trained.parameters[0], 1);
    tw_toy_assert_home(&trained.parameters[1], 0);
    tw_toy_assert_home(&trained.parameters[2], 0);
    ck_assert(tw_has_reason(plan, "follows its parameter"));
    ck_assert(tw_has_reason(plan, "follows its gradients"));
    ck_assert_uint_eq(tw_largest_transfer(plan, TW_UPDATE), sizeof(double));
    tw_finish(plan, &devices, trained.graph);
}
END_TEST

/* Its weights and gradient then cross, rather than its weights and moments in both directions. */
START_TEST(a_parameter_stays_with_an_update_that_cannot_follow_it)
{
    tw_devices devices;
    if (_i == 0)
        tw_open_mocks(&devices, (const char *[]){TW_OP_MATMUL, TW_OP_ELEMENTWISE}, 2);
    else
        tw_open_with_fallback(&devices, TW_OP_MATMUL);
    tw_toy trained;
    tw_toy_create_parameters(&trained);
    tw_toy_start_graph(&trained);
    tw_toy_add_training(&trained, affine_layers(&trained), 1);

    tw_plan *plan = tw_checked_plan(trained.graph, &devices, (tw_compile_options){0});
    tw_toy_assert_home(&trained.parameters[0], 0);
    ck_assert_uint_eq(tw_count_launches(plan, TW_OP_ELEMENTWISE, 1), 0);
    tw_finish(plan, &devices, trained.graph);
}
END_TEST

/* Each variable's new value is the other's old one, and they are on different devices. */
START_TEST(assignments_across_devices_read_the_values_from_before_the_step)
{
    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){"", ""}, 2);
    tw_toy swapped;
    tw_toy_create_parameters(&swapped);
    tw_toy_start_graph(&swapped);
    for (int i = 0; i < 2; i++) {
        tw_variable_place(&swapped.parameters[i].weights, &devices, i);
        tw_graph_assign(swapped.weights[i], swapped.weights[1 - i]);
    }
    tw_graph_add_result(tw_add(swapped.weights[0], swapped.weights[1]));

    tw_plan *plan = tw_plan_and_run(swapped.graph, &devices);
    for (int i = 0; i < 2; i++) {
        double elements[TW_TOY_SIDE * TW_TOY_SIDE];
        TW_ASSERT_OK(tw_variable_read(&swapped.parameters[i].weights, elements));
        ck_assert_mem_eq(elements, swapped.parameters[1 - i].initial, sizeof elements);
        ck_assert_uint_eq(tw_count_launches(plan, "transfer", i), 1);
    }
    tw_toy_release_parameters(&swapped);
    tw_finish(plan, &devices, swapped.graph);
}
END_TEST

/* The passes allocate from the contexts of the graph and of its names. */
static tw_status compile_on_two_mocks(tw_context *context, void *user_data)
{
    tw_toy *built = user_data;
    tw_toy_create_parameters(built);
    tw_devices devices;
    tw_open_mocks(&devices, (const char *[]){TW_OP_MATMUL, ""}, 2);
    tw_arena names = {.context = context};
    tw_graph graph = *built->graph;
    graph.arena.context = context;
    graph.names = &names;

    tw_compilation compilation;
    tw_status status = tw_compile(&graph, &devices, (tw_compile_options){0}, &compilation);
    tw_compilation_release(&compilation);
    tw_arena_release(&names);
    tw_devices_close(&devices);
    return status;
}

START_TEST(running_out_of_memory_is_reported)
{
    tw_toy built;
    tw_toy_create_parameters(&built);
    tw_toy_start_graph(&built);
    tw_value *product = tw_matmul(tw_negate(built.x), built.weights[0]);
    tw_value *negated = tw_negate(tw_reshape(tw_swap_axes(product, 0, 1), TW_SHAPE(2, 8)));
    built.graph->site.segment = TW_UPDATE;
    tw_graph_add_result(tw_gradient_norm(built.graph, (tw_value *[]){product, negated}, 2));
    tw_graph_assign(built.weights[0], tw_subtract(built.weights[0], product));
    tw_test_sweep_allocations_with((tw_test_sweep){.sampled = true}, compile_on_two_mocks, &built);
    tw_graph_destroy(built.graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("homes");
    TCase *tests = tw_test_case(suite, "homes");
    tcase_add_loop_test(tests, a_parameter_is_kept_and_updated_where_it_is_used, 0, 2);
    tcase_add_loop_test(tests, a_parameter_stays_with_an_update_that_cannot_follow_it, 0, 2);
    tcase_add_test(tests, assignments_across_devices_read_the_values_from_before_the_step);
    tcase_add_test(tests, running_out_of_memory_is_reported);
    return suite;
}
