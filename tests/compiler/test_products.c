/* Epilogues, scatter sums and factored updates, each against the graph without it. */
#include <math.h>

#include "tests/support/graphs.h"

static const double TOLERANCE = 1e-5;
static const double BF16_TOLERANCE = 0x1p-6;

static tw_test_random numbers = {1};

static tw_value *reals(tw_graph *graph, tw_shape shape)
{
    return tw_test_random_input(graph, &numbers, TW_F32, shape, -1, 1);
}

static tw_value *product(tw_graph *graph)
{
    return tw_matmul(reals(graph, TW_SHAPE(2, 3, 5)), reals(graph, TW_SHAPE(5, 7)));
}

/* The launch counts are then those of the fused run. Destroys the graph. */
static void assert_same_without(tw_graph *graph, tw_fusion fusion, tw_dtype low_type)
{
    tw_compile_options options = {.disabled_fusions = fusion, .low_type = low_type};
    const tw_tensor *expected = tw_test_run_with(graph, "cpu", options);
    options.disabled_fusions = 0;
    const tw_tensor *actual = tw_test_run_with(graph, "cpu", options);
    for (size_t i = 0; i < graph->results.count; i++)
        tw_test_assert_close(&actual[i], &expected[i], low_type ? BF16_TOLERANCE : TOLERANCE);
    tw_graph_destroy(graph);
}

/* ---- Epilogues ---- */

START_TEST(a_layer_is_one_launch_unless_that_is_turned_off)
{
    tw_graph *graph = tw_test_graph();
    tw_value *sum = tw_add(reals(graph, TW_SHAPE(7)), product(graph));
    tw_graph_add_result(tw_unary(TW_EW_RELU, sum));
    tw_test_run_with(graph, "cpu", (tw_compile_options){.disabled_fusions = TW_FUSE_EPILOGUE});
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 0);

    assert_same_without(graph, TW_FUSE_EPILOGUE, TW_NO_DTYPE);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 1);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), 0);
}
END_TEST

START_TEST(sums_of_products_accumulate)
{
    tw_graph *graph = tw_test_graph();
    tw_value *sum = product(graph);
    for (int i = 0; i < 3; i++)
        sum = tw_add(sum, product(graph));
    tw_graph_add_result(sum);

    assert_same_without(graph, TW_FUSE_EPILOGUE, TW_NO_DTYPE);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 3);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), 0);
}
END_TEST

START_TEST(an_addend_that_is_also_an_operand_is_not_overwritten)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_negate(reals(graph, TW_SHAPE(40, 40)));
    tw_graph_add_result(tw_add(x, tw_matmul(x, reals(graph, TW_SHAPE(40, 40)))));
    assert_same_without(graph, TW_FUSE_EPILOGUE, TW_NO_DTYPE);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 1);
}
END_TEST

START_TEST(an_epilogue_stops_where_it_would_change_the_result)
{
    tw_graph *graph = tw_test_graph();
    tw_value *bias = reals(graph, TW_SHAPE(7));
    tw_graph_add_result(tw_add(tw_unary(TW_EW_RELU, product(graph)), bias));
    tw_graph_add_result(tw_add(tw_add(product(graph), bias), bias));
    tw_graph_add_result(tw_subtract(bias, product(graph)));
    tw_graph_add_result(tw_cast(tw_cast(product(graph), TW_I32), TW_F32));
    tw_value *shared = product(graph);
    tw_graph_add_result(shared);
    tw_graph_add_result(tw_add(shared, bias));

    assert_same_without(graph, TW_FUSE_EPILOGUE, TW_NO_DTYPE);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 2);
}
END_TEST

START_TEST(low_products_take_a_wide_bias_and_give_a_wide_result)
{
    tw_graph *graph = tw_test_graph();
    tw_graph_add_result(tw_add(product(graph), reals(graph, TW_SHAPE(7))));
    tw_graph_add_result(tw_matmul(reals(graph, TW_SHAPE(3, 5)), reals(graph, TW_SHAPE(5, 7))));
    assert_same_without(graph, TW_FUSE_EPILOGUE, TW_BF16);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_FUSED_MATMUL), 2);
}
END_TEST

START_TEST(a_device_without_the_kernel_keeps_its_matmul)
{
    tw_graph *graph = tw_test_graph();
    tw_graph_add_result(tw_add(product(graph), reals(graph, TW_SHAPE(7))));
    tw_test_run(graph, "reference");
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 1);
    tw_graph_destroy(graph);
}
END_TEST

/* ---- Scatter sums ---- */

static tw_value *scattered(tw_graph *graph, tw_combiner combiner, double start)
{
    tw_value *indices = tw_test_input(graph, TW_I64, TW_SHAPE(4, 1), (double[]){2, 0, 2, 9});
    tw_value *table =
        tw_scatter(combiner, tw_full(graph, TW_F32, TW_SHAPE(3, 6), start),
                   tw_broadcast(indices, TW_SHAPE(4, 6)), reals(graph, TW_SHAPE(4, 6)), 0);
    return tw_reshape(table, TW_SHAPE(18));
}

START_TEST(a_scatter_into_zeros_goes_into_the_other_term)
{
    static const struct {
        tw_combiner combiner;
        double start;
        size_t sums_left;
    } cases[] = {{TW_COMBINE_ADD, 0, 0}, {TW_COMBINE_ADD, 1, 1}, {TW_COMBINE_MAX, 0, 1}};
    for (size_t i = 0; i < 2 * TW_COUNT_OF(cases); i++) {
        tw_graph *graph = tw_test_graph();
        tw_value *table = scattered(graph, cases[i / 2].combiner, cases[i / 2].start);
        tw_value *other = reals(graph, TW_SHAPE(18));
        tw_graph_add_result(i % 2 ? tw_add(table, other) : tw_add(other, table));
        assert_same_without(graph, TW_FUSE_SCATTER_SUM, TW_NO_DTYPE);
        ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), cases[i / 2].sums_left);
    }
}
END_TEST

/* ---- Factored updates ---- */

typedef struct update_case {
    int64_t examples;
    tw_sgd_attributes attributes;
    bool shows_gradient;
    size_t sgd_launches;
} update_case;

/* The results are the old weights, the new ones and the norm. */
static tw_graph *update_graph(update_case test, bool is_open, double poison)
{
    tw_graph *graph = tw_test_graph();
    tw_value *dy = tw_scale(reals(graph, TW_SHAPE(test.examples, 190)), poison);
    tw_value *x = tw_scale(reals(graph, TW_SHAPE(test.examples, 201)), poison);
    tw_value *gradient = tw_matmul(tw_swap_axes(dy, 0, 1), x);
    tw_update update = {gradient, reals(graph, gradient->shape), {reals(graph, gradient->shape)}};
    tw_graph_add_result(update.weights);

    tw_value *gradients[] = {gradient, reals(graph, TW_SHAPE(190))};
    tw_value *norm = tw_gradient_norm(graph, gradients, TW_COUNT_OF(gradients));
    tw_update_scalars scalars = {
        .gate = tw_test_input(graph, TW_BOOL, TW_SCALAR_SHAPE, (double[]){is_open}),
        .learning_rate = tw_real(graph, TW_F32, 0.3),
        .gradient_scale = tw_divide(tw_like(norm, 100), norm),
        .step = tw_integer(graph, TW_I64, 1),
    };
    tw_sgd(&scalars, &test.attributes, &update, 1);
    tw_graph_add_result(update.weights);
    tw_graph_add_result(norm);
    if (test.shows_gradient)
        tw_graph_add_result(gradient);
    return graph;
}

START_TEST(only_plain_sgd_on_a_thin_private_gradient_is_factored)
{
    static const update_case cases[] = {
        {.examples = 1},
        {.examples = 13},
        {.examples = 64, .sgd_launches = 1},
        {.examples = 13, .attributes.momentum = 0.9, .sgd_launches = 1},
        {.examples = 13, .attributes.weight_decay = 0.1, .sgd_launches = 1},
        {.examples = 13, .shows_gradient = true, .sgd_launches = 1},
    };
    for (size_t i = 0; i < TW_COUNT_OF(cases); i++) {
        assert_same_without(update_graph(cases[i], true, 1), TW_FUSE_FACTORED_UPDATE, TW_NO_DTYPE);
        ck_assert_uint_eq(tw_test_launch_count(TW_OP_SGD), cases[i].sgd_launches);
    }
}
END_TEST

START_TEST(a_closed_gate_keeps_the_weights_and_the_norm_shows_why)
{
    tw_graph *graph = update_graph((update_case){.examples = 5}, false, _i ? NAN : INFINITY);
    const tw_tensor *results = tw_test_run(graph, "cpu");
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_SGD), 0);
    tw_test_assert_close(&results[1], &results[0], 0);
    ck_assert(!isfinite(*(const float *)results[2].data));
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("products");
    TCase *tests = tw_test_case(suite, "products");
    tcase_add_test(tests, a_layer_is_one_launch_unless_that_is_turned_off);
    tcase_add_test(tests, sums_of_products_accumulate);
    tcase_add_test(tests, an_addend_that_is_also_an_operand_is_not_overwritten);
    tcase_add_test(tests, an_epilogue_stops_where_it_would_change_the_result);
    tcase_add_test(tests, low_products_take_a_wide_bias_and_give_a_wide_result);
    tcase_add_test(tests, a_device_without_the_kernel_keeps_its_matmul);
    tcase_add_test(tests, a_scatter_into_zeros_goes_into_the_other_term);
    tcase_add_test(tests, only_plain_sgd_on_a_thin_private_gradient_is_factored);
    tcase_add_loop_test(tests, a_closed_gate_keeps_the_weights_and_the_norm_shows_why, 0, 2);
    return suite;
}
