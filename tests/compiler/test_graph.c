/* Building graphs: sticky errors, folding, resolving, verifying and printing. */
#include "core/graph/fold.h"
#include "core/graph/print.h"
#include "core/graph/verify.h"
#include "tests/support/graphs.h"

START_TEST(the_first_error_sticks_and_names_its_origin)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(2, 3), NULL);
    graph->site.origin = "Gemm 'fc'";
    tw_value *wrong = tw_matmul(x, x);
    graph->site.origin = "Relu 'later'";
    tw_reshape(tw_exp(wrong), TW_SHAPE(7));

    ck_assert_uint_eq(graph->nodes.count, 0);
    TW_ASSERT_FAILS(tw_graph_take_status(graph), TW_INVALID_MODEL, "Gemm 'fc': ");
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(an_oversized_shape_is_refused)
{
    tw_graph *graph = tw_test_graph();
    tw_graph_input(graph, "x", TW_F32, TW_SHAPE(INT64_C(1) << 40, INT64_C(1) << 40), NULL);
    TW_ASSERT_FAILS(tw_graph_take_status(graph), TW_INVALID_MODEL, "too large");
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(small_constant_work_folds)
{
    tw_graph *graph = tw_test_graph();
    tw_value *sizes = tw_graph_constant(graph, TW_I64, TW_SHAPE(3), (int64_t[]){2, 3, 4});
    tw_value *parts[] = {tw_flip(tw_scale(sizes, 2), 0), tw_iota(graph, 2)};
    tw_value *joined = tw_concat(parts, 2, 0);

    ck_assert_int_eq(joined->kind, TW_VALUE_CONSTANT);
    ck_assert_mem_eq(joined->data, ((int64_t[]){8, 6, 4, 0, 1}), 5 * sizeof(int64_t));
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_broadcast_scalar_stays_uniform_and_takes_no_memory)
{
    tw_graph *graph = tw_test_graph();
    tw_value *huge = tw_scale(tw_full(graph, TW_F32, TW_SHAPE(1 << 20, 1 << 20), 3), 2);
    tw_scalar element;
    ck_assert(tw_value_is_uniform(tw_swap_axes(huge, 0, 1), &element));
    ck_assert_double_eq(element.real, 6);
    ck_assert(!tw_value_is_uniform(tw_iota(graph, 3), &element));
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(resolving_specializes_only_the_inputs_that_it_reads)
{
    tw_graph *graph = tw_test_graph();
    tw_value *sizes = tw_test_input(graph, TW_I64, TW_SHAPE(2), (double[]){2, 5});
    tw_value *other = tw_test_input(graph, TW_I64, TW_SHAPE(2), (double[]){7, 7});
    tw_add(sizes, other);

    const void *elements = tw_value_resolve(tw_offset(tw_flip(sizes, 0), 1), "the shape");
    ck_assert_mem_eq(elements, ((int64_t[]){6, 3}), 2 * sizeof(int64_t));
    ck_assert(sizes->specialized);
    ck_assert(!other->specialized);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_shape_cannot_depend_on_a_weight)
{
    tw_graph *graph = tw_test_graph();
    tw_value *weight = tw_graph_variable(graph, "w", TW_F32, TW_SHAPE(2), NULL);
    ck_assert_ptr_null(tw_value_resolve(tw_cast(weight, TW_I64), "the shape"));
    TW_ASSERT_FAILS(tw_graph_take_status(graph), TW_UNSUPPORTED,
                    "the shape must be known before the step runs, but it depends on 'w'");
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(the_verifier_finds_disorder)
{
    tw_graph *graph = tw_test_graph();
    tw_value *first = tw_exp(tw_graph_input(graph, "x", TW_F32, TW_SHAPE(2), NULL));
    tw_value *second = tw_exp(first);
    TW_ASSERT_OK(tw_graph_verify(graph));

    first->producer->site.segment = TW_UPDATE;
    TW_ASSERT_FAILS(tw_graph_verify(graph), TW_INTERNAL, "after its segment");
    first->producer->inputs[0] = second;
    TW_ASSERT_FAILS(tw_graph_verify(graph), TW_INTERNAL, "not defined before it");
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_graph_prints_a_line_for_each_node_and_effect)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(2, 2), NULL);
    tw_value *w = tw_graph_variable(graph, "w", TW_F32, TW_SHAPE(2, 2), NULL);
    graph->site.origin = "Gemm 'fc'";
    tw_value *y = tw_matmul(x, w);
    tw_graph_assign(w, y);
    tw_graph_add_result(y);

    tw_text text = {.arena = tw_test_arena()};
    tw_graph_print(graph, &text);
    ck_assert_str_eq(tw_text_get(&text), "%2 f32[2, 2] = matmul(x, w)  # forward, Gemm 'fc'\n"
                                         "w := %2\n"
                                         "return %2\n");
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("graph");
    TCase *tests = tw_test_case(suite, "graph");
    tcase_add_test(tests, the_first_error_sticks_and_names_its_origin);
    tcase_add_test(tests, an_oversized_shape_is_refused);
    tcase_add_test(tests, small_constant_work_folds);
    tcase_add_test(tests, a_broadcast_scalar_stays_uniform_and_takes_no_memory);
    tcase_add_test(tests, resolving_specializes_only_the_inputs_that_it_reads);
    tcase_add_test(tests, a_shape_cannot_depend_on_a_weight);
    tcase_add_test(tests, the_verifier_finds_disorder);
    tcase_add_test(tests, a_graph_prints_a_line_for_each_node_and_effect);
    return suite;
}
