/* The CPU's three linear cross-entropy kernels against the reference device. Their products are
 * oneDNN's, so their bits may depend on the number of threads. */
#include <math.h>
#include <omp.h>
#include <stdlib.h>

#include "tests/cpu/isa_caps.h"
#include "tests/linear_loss/heads.h"

static const tw_dtype TYPES[] = {TW_F32, TW_BF16, TW_F16};
static const tw_compile_options APART = {.disabled_fusions = TW_FUSE_LOSS_GRADIENT};

static tw_graph *graph;
static tw_test_random generator;

static void start(void)
{
    graph = tw_test_graph();
    generator = (tw_test_random){1};
    omp_set_num_threads(3);
}

static void finish(void)
{
    tw_graph_destroy(graph);
}

static tw_test_head dense_head(tw_dtype dtype, int64_t rows, int64_t width, int64_t classes)
{
    return tw_test_head_of(graph, &generator, dtype, rows, width, classes);
}

/* The CPU declines smaller heads. */
static int64_t least_rows(tw_dtype dtype)
{
    return dtype == TW_F32 ? 33 : 1;
}

/* An input that repeats these numbers until it is full. */
static tw_value *repeating(tw_dtype dtype, tw_shape shape, const double *pattern, int64_t period)
{
    int64_t count = tw_shape_count(shape);
    double *elements = tw_arena_allocate(tw_test_arena(), (size_t)count, sizeof *elements);
    ck_assert_ptr_nonnull(elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = pattern[i % period];
    return tw_test_input(graph, dtype, shape, elements);
}

static void add_gradients(const tw_test_head *head, tw_value *const *sources, size_t count)
{
    tw_value *dlosses = tw_conform_input(graph, &generator, TW_F32, head->labels->shape, -1, 1);
    tw_test_add_gradients(tw_test_head_losses(head), dlosses, sources, count);
}

static void add_all_gradients(const tw_test_head *head)
{
    add_gradients(head, (tw_value *[]){head->x, head->weights, head->bias}, 3);
}

/* Joined and apart, on each instruction set. */
static void assert_conforms(size_t head_count, double tolerance)
{
    const tw_tensor *expected = tw_test_run(graph, "reference");
    for (size_t cap = 0; cap < TW_COUNT_OF(tw_isa_caps); cap++) {
        setenv("TRAINWRIGHT_CPU_ISA", tw_isa_caps[cap], 1);
        tw_test_outcome joined = tw_test_run_heads(graph, (tw_compile_options){0});
        ck_assert_uint_eq(joined.joined_launches, head_count);
        tw_test_assert_results(graph, joined.results, expected, tolerance);
    }
    tw_test_outcome apart = tw_test_run_heads(graph, APART);
    ck_assert_uint_eq(apart.forward_launches, head_count);
    ck_assert_uint_eq(apart.gradient_launches, head_count);
    tw_test_assert_results(graph, apart.results, expected, tolerance);
}

/* Labels of which only the first of each period counts. */
static tw_value *sparse_labels(int64_t rows, int64_t period, int64_t classes)
{
    double *labels = tw_arena_allocate(tw_test_arena(), (size_t)rows, sizeof *labels);
    ck_assert_ptr_nonnull(labels);
    for (int64_t row = 0; row < rows; row++)
        labels[row] = row % period ? -100 : (double)tw_test_integer(&generator, 0, classes - 1);
    return tw_test_input(graph, TW_I64, TW_SHAPE(rows), labels);
}

START_TEST(odd_and_strided_shapes_agree)
{
    const size_t trials = 12;
    tw_dtype dtype = TYPES[_i];
    for (size_t trial = 0; trial < trials; trial++) {
        int64_t rows = least_rows(dtype) + (trial == 0 ? 0 : tw_test_integer(&generator, 1, 40));
        int64_t width = trial == 1 ? 1 : tw_test_integer(&generator, 2, 37);
        int64_t classes = trial == 2 ? 64 : tw_test_integer(&generator, 65, 200);
        tw_test_head head = {0};
        head.x = tw_conform_input(graph, &generator, dtype, TW_SHAPE(rows, width), -1, 1);
        head.weights = tw_conform_input(graph, &generator, dtype, TW_SHAPE(width, classes), -1, 1);
        head.labels =
            tw_conform_input(graph, &generator, TW_I64, TW_SHAPE(rows), -20, (double)classes + 20);
        if (trial % 3)
            head.bias = tw_conform_input(graph, &generator, dtype, TW_SHAPE(classes), -1, 1);
        add_all_gradients(&head);
    }
    assert_conforms(trials, tw_conform_tolerance(dtype));
}
END_TEST

/* The loop's bits choose the sources. */
START_TEST(any_gradients_may_be_left_out)
{
    tw_test_head head = dense_head(TW_F32, 39, 7, 70);
    tw_value *sources[] = {_i & 1 ? head.x : NULL, _i & 2 ? head.weights : NULL,
                           _i & 4 ? head.bias : NULL};
    add_gradients(&head, sources, TW_COUNT_OF(sources));
    assert_conforms(1, tw_conform_tolerance(TW_F32));
}
END_TEST

START_TEST(rows_wider_than_a_tile_agree)
{
    tw_test_head head = dense_head(TYPES[_i], least_rows(TYPES[_i]) + 2, 1100, 65);
    head.weights = tw_scale(head.weights, 0x1p-4);
    add_all_gradients(&head);
    assert_conforms(1, tw_conform_tolerance(TYPES[_i]));
}
END_TEST

/* With weights in either order. The last chunk is shorter, as some rows are ignored. */
START_TEST(several_chunks_add_up)
{
    const int64_t rows = 1100, width = 5, classes = 67;
    tw_dtype dtype = TYPES[_i];
    for (int is_row_major = 0; is_row_major <= 1; is_row_major++) {
        tw_test_head head = dense_head(dtype, rows, width, classes);
        head.labels = tw_test_random_input(graph, &generator, TW_I64, TW_SHAPE(rows), -20, 66);
        if (is_row_major)
            head.weights =
                tw_test_random_input(graph, &generator, dtype, TW_SHAPE(width, classes), -1, 1);
        add_all_gradients(&head);
    }
    assert_conforms(2, 2 * tw_conform_tolerance(dtype));
}
END_TEST

/* With f16 on one thread, the last of sixteen slabs has a single class. */
START_TEST(several_slabs_add_up)
{
    tw_dtype dtype = TYPES[_i];
    const int64_t width = 3, classes = dtype == TW_F16 ? 15 * 1024 + 1 : 2101;
    omp_set_num_threads(dtype == TW_F16 ? 1 : 2);
    for (int is_row_major = 0; is_row_major <= 1; is_row_major++) {
        tw_test_head head = dense_head(dtype, least_rows(dtype) + 3, width, classes);
        head.labels = repeating(TW_I64, head.labels->shape,
                                (double[]){(double)classes - 1, 0, 1023, 1024}, 4);
        if (is_row_major)
            head.weights =
                tw_test_random_input(graph, &generator, dtype, TW_SHAPE(width, classes), -1, 1);
        add_all_gradients(&head);
    }
    assert_conforms(2, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(few_rows_of_many_may_count)
{
    static const int64_t periods[] = {2, 3, 7, 25, 400};
    for (size_t i = 0; i < TW_COUNT_OF(periods); i++) {
        tw_test_head head = dense_head(TW_F32, 400, 6, 65);
        head.labels = sparse_labels(400, periods[i], 65);
        add_all_gradients(&head);
    }
    assert_conforms(TW_COUNT_OF(periods), tw_conform_tolerance(TW_F32));
}
END_TEST

START_TEST(with_every_row_ignored_all_is_zero)
{
    tw_test_head head = dense_head(TYPES[_i], 36, 9, 70);
    head.labels = repeating(TW_I64, head.labels->shape, (double[]){-100, 70, 0x1p32, -1e30}, 4);
    add_all_gradients(&head);
    assert_conforms(1, 0);
}
END_TEST

START_TEST(an_ignored_row_may_hold_anything)
{
    tw_test_head head = dense_head(TYPES[_i], 36, 2, 70);
    head.x = repeating(TYPES[_i], head.x->shape,
                       (double[]){NAN, 1, 0.5, -1, INFINITY, -INFINITY, 1, 0.25}, 8);
    head.labels = repeating(TW_I64, head.labels->shape, (double[]){-100, 69, 70, 3}, 4);
    add_all_gradients(&head);
    assert_conforms(1, tw_conform_tolerance(TYPES[_i]));
}
END_TEST

START_TEST(a_counted_nan_spreads)
{
    tw_test_head head = dense_head(TW_F32, 36, 2, 70);
    head.x = repeating(TW_F32, head.x->shape, (double[]){1, 2, NAN, 1, 0.5, -1}, 6);
    add_all_gradients(&head);
    tw_test_outcome outcome = tw_test_run_heads(graph, (tw_compile_options){0});
    ck_assert_uint_eq(outcome.joined_launches, 1);

    const tw_tensor *expected = tw_test_run(graph, "reference");
    for (size_t i = 0; i < graph->results.count; i++) {
        const float *found = outcome.results[i].data, *wanted = expected[i].data;
        for (int64_t j = 0; j < tw_shape_count(expected[i].shape); j++)
            if (!isnan(found[j]) != !isnan(wanted[j]))
                ck_abort_msg("result %zu holds %g, expected %g", i, found[j], wanted[j]);
    }
}
END_TEST

/* Whole numbers make the logits exact, however far apart they are. */
static void add_steep_head(tw_dtype dtype, double steepness)
{
    generator = (tw_test_random){1};
    tw_test_head head = dense_head(TW_F32, 40, 4, 300);
    head.x = tw_cast(tw_unary(TW_EW_ROUND, tw_scale(head.x, 3)), dtype);
    head.weights = tw_cast(tw_unary(TW_EW_ROUND, tw_scale(head.weights, steepness)), dtype);
    head.bias = tw_cast(tw_unary(TW_EW_ROUND, head.bias), dtype);
    tw_value *losses = tw_test_head_losses(&head);
    tw_value *dlosses = tw_broadcast(tw_real(graph, dtype, 1), losses->shape);
    tw_test_add_gradients(losses, dlosses, (tw_value *[]){head.weights, head.bias}, 2);
}

/* The oracle is f64, since an f32 log_sum has too few digits for logits of this size. */
START_TEST(large_logits_stay_accurate_and_leave_no_subnormals)
{
    double steepness = _i ? 3000 : 20;
    add_steep_head(TW_F64, steepness);
    const tw_tensor *expected = tw_test_run(graph, "reference");
    tw_graph_destroy(graph);

    graph = tw_test_graph();
    add_steep_head(TW_F32, steepness);
    tw_test_outcome outcome = tw_test_run_heads(graph, (tw_compile_options){0});
    ck_assert_uint_eq(outcome.joined_launches, 1);
    for (size_t i = 0; i < graph->results.count; i++) {
        const float *elements = outcome.results[i].data;
        int64_t count = tw_shape_count(expected[i].shape);
        tw_test_assert_elements(&outcome.results[i], expected[i].data, (size_t)count,
                                tw_conform_tolerance(TW_F32));
        for (int64_t j = 0; j < count; j++)
            if (fpclassify(elements[j]) == FP_SUBNORMAL)
                ck_abort_msg("result %zu holds %g", i, elements[j]);
    }
}
END_TEST

START_TEST(a_bias_may_rule_out_whole_blocks_of_classes)
{
    double biases[200];
    for (size_t i = 0; i < TW_COUNT_OF(biases); i++)
        biases[i] = i >= 70 && i < 100 ? 0 : -INFINITY;
    tw_test_head head = dense_head(TW_F32, 39, 4, TW_COUNT_OF(biases));
    head.bias = tw_test_input(graph, TW_F32, head.bias->shape, biases);
    head.labels = tw_test_random_input(graph, &generator, TW_I64, head.labels->shape, 70, 99);
    add_all_gradients(&head);
    assert_conforms(1, tw_conform_tolerance(TW_F32));
}
END_TEST

START_TEST(log_sum_agrees)
{
    tw_test_head head = dense_head(TW_F32, 41, 5, 130);
    head.labels = sparse_labels(41, 2, 130);
    tw_conform_assert_value(tw_test_head_losses(&head)->producer->outputs[1],
                            TW_OP_LINEAR_CROSS_ENTROPY, tw_conform_tolerance(TW_F32));
    graph = NULL;
}
END_TEST

/* All of the logits would take 800 MB. */
START_TEST(memory_is_bounded)
{
    tw_test_head head = dense_head(TW_F32, 4000, 1, 50000);
    head.labels = sparse_labels(4000, 1000, 50000);
    add_all_gradients(&head);
    ck_assert_uint_lt(tw_test_run_heads(graph, (tw_compile_options){0}).arena_bytes, 72 << 20);
}
END_TEST

START_TEST(tiny_empty_and_f64_heads_are_decomposed)
{
    const tw_test_head heads[] = {
        dense_head(TW_F32, 40, 30, 10),
        dense_head(TW_F32, 20, 3, 70),
        dense_head(TW_F16, 0, 3, 70),
        dense_head(TW_F32, 40, 0, 70),
    };
    for (size_t i = 0; i < TW_COUNT_OF(heads); i++)
        add_all_gradients(&heads[i]);
    tw_test_head wide = dense_head(TW_F64, 40, 2, 70);
    tw_graph_add_result(tw_test_head_losses(&wide));
    assert_conforms(0, tw_conform_tolerance(TW_F32));
}
END_TEST

Suite *tw_test_suite(void)
{
    const int types = TW_COUNT_OF(TYPES);
    Suite *suite = suite_create("linear_loss_kernels");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_checked_fixture(all, start, finish);
    tcase_add_loop_test(all, odd_and_strided_shapes_agree, 0, types);
    tcase_add_loop_test(all, any_gradients_may_be_left_out, 1, 8);
    tcase_add_loop_test(all, rows_wider_than_a_tile_agree, 0, types);
    tcase_add_loop_test(all, several_chunks_add_up, 0, types);
    tcase_add_loop_test(all, several_slabs_add_up, 0, types);
    tcase_add_test(all, few_rows_of_many_may_count);
    tcase_add_loop_test(all, with_every_row_ignored_all_is_zero, 0, types);
    tcase_add_loop_test(all, an_ignored_row_may_hold_anything, 0, types);
    tcase_add_test(all, a_counted_nan_spreads);
    tcase_add_loop_test(all, large_logits_stay_accurate_and_leave_no_subnormals, 0, 2);
    tcase_add_test(all, a_bias_may_rule_out_whole_blocks_of_classes);
    tcase_add_test(all, log_sum_agrees);
    tcase_add_test(all, memory_is_bounded);
    tcase_add_test(all, tiny_empty_and_f64_heads_are_decomposed);
    return suite;
}
