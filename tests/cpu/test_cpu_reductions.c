/* The CPU's kernels that work along axes: reduce, scan and sort. */
#include <math.h>

#include "tests/cpu/sweep.h"

enum {
    TRIALS = 25
};

static void add_reductions(tw_value *x, tw_axes axes)
{
    tw_reduction first = x->dtype == TW_BOOL ? TW_REDUCE_MAX : TW_REDUCE_SUM;
    for (tw_reduction reduction = first; reduction <= TW_REDUCE_MIN; reduction++)
        tw_graph_add_result(tw_reduce(reduction, x, axes));
}

static void add_rankings(tw_value *x, int axis)
{
    tw_graph_add_result(tw_sort_order(x, axis, false));
    tw_graph_add_result(tw_sort_order(x, axis, true));
    if (x->shape.dims[axis] > 0) {
        tw_graph_add_result(tw_reduce(TW_REDUCE_ARGMAX, x, tw_axis(axis)));
        tw_graph_add_result(tw_reduce(TW_REDUCE_ARGMIN, x, tw_axis(axis)));
    }
}

static void add_scans(tw_value *x, int axis)
{
    tw_graph_add_result(tw_scan(TW_REDUCE_SUM, x, axis));
    tw_graph_add_result(tw_scan(TW_REDUCE_PRODUCT, x, axis));
}

START_TEST(reductions_take_any_axes_and_strides)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < TRIALS; trial++) {
        tw_shape shape = tw_conform_shape(&random, 1, 4);
        tw_axes axes = (tw_axes)tw_test_integer(&random, 1, tw_axes_between(0, shape.rank));
        add_reductions(tw_sweep_input(graph, &random, dtype, shape), axes);
    }
    tw_sweep_assert(graph, TW_OP_REDUCE, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(reductions_of_nothing_give_their_identity)
{
    tw_graph *graph = tw_test_graph();
    add_reductions(tw_test_input(graph, tw_conform_types[_i], TW_SHAPE(3, 0), NULL), tw_axis(1));
    tw_sweep_assert(graph, TW_OP_REDUCE, 0);
}
END_TEST

static const struct {
    tw_dtype dtype;
    tw_shape shape;
    tw_axes axes;
} large_reductions[] = {
    {TW_F32, {1, {100003}}, 1},    {TW_F32, {2, {131, 771}}, 1}, {TW_F32, {2, {131, 771}}, 2},
    {TW_F32, {2, {10001, 10}}, 1}, {TW_F32, {2, {30001, 3}}, 2}, {TW_F32, {3, {37, 2, 1201}}, 5},
    {TW_BF16, {2, {1301, 77}}, 1}, {TW_F64, {2, {2, 70001}}, 2}, {TW_I32, {3, {3, 7001, 5}}, 2},
};

START_TEST(large_reductions_are_shared_among_threads)
{
    tw_dtype dtype = large_reductions[_i].dtype;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_random_input(graph, &random, dtype, large_reductions[_i].shape, -1, 3);
    tw_graph_add_result(tw_sum(x, large_reductions[_i].axes));
    tw_graph_add_result(tw_reduce(TW_REDUCE_MIN, x, large_reductions[_i].axes));
    tw_sweep_assert(graph, TW_OP_REDUCE, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(long_sums_lose_nothing)
{
    /* A running f32 sum of these would stop growing at 2^24. */
    static const double one = 1;
    const int64_t rows = (1 << 24) + 4096;
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_broadcast(tw_test_input(graph, TW_F32, TW_SHAPE(1), &one), TW_SHAPE(rows));
    tw_graph_add_result(tw_sum(x, tw_axis(0)));
    tw_test_assert_elements(tw_test_run(graph, "cpu"), (double[]){(double)rows}, 1, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(scans_and_rankings_take_any_axis_and_strides)
{
    tw_dtype dtype = tw_conform_types[_i / 2];
    bool scans = _i % 2;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < TRIALS; trial++) {
        tw_shape shape = tw_conform_shape(&random, 1, 3);
        tw_value *x = tw_sweep_input(graph, &random, dtype, shape);
        (scans ? add_scans : add_rankings)(x, (int)tw_test_integer(&random, 0, shape.rank - 1));
    }
    tw_sweep_assert(graph, scans ? TW_OP_SCAN : TW_OP_SORT, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(long_lines_span_tiles_and_threads)
{
    tw_dtype dtype = _i % 2 ? TW_I16 : TW_F32;
    int axis = _i / 2;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x =
        tw_sweep_input(graph, &random, dtype, axis ? TW_SHAPE(17, 1100) : TW_SHAPE(1100, 17));
    add_scans(x, axis);
    add_rankings(x, axis);
    tw_sweep_assert(graph, TW_OP_SORT, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(nans_infinities_and_zeros_rank_and_spread)
{
    /* Rows long enough to fill vectors, in which each odd value takes each place. */
    enum {
        LENGTH = 19
    };
    static const double odd_values[] = {NAN, INFINITY, -INFINITY, -0.0};
    double elements[TW_COUNT_OF(odd_values) * LENGTH][LENGTH];
    for (size_t row = 0; row < TW_COUNT_OF(elements); row++) {
        for (int column = 0; column < LENGTH; column++)
            elements[row][column] = column % 3 - 1;
        elements[row][row % LENGTH] = elements[row][row * 7 % LENGTH] = odd_values[row / LENGTH];
    }

    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, tw_conform_types[_i],
                                TW_SHAPE(TW_COUNT_OF(elements), LENGTH), (const double *)elements);
    for (int axis = 0; axis < 2; axis++) {
        add_reductions(x, tw_axis(axis));
        add_scans(x, axis);
        add_rankings(x, axis);
    }
    tw_sweep_assert_with_nans(graph, TW_OP_REDUCE, 0);
}
END_TEST

START_TEST(the_ends_of_integer_types_rank_and_wrap)
{
    static const double ends[] = {1e30, 0, -1e30, 1, 1e30, -1, 0x1p63, -1e30};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, tw_conform_types[_i], TW_SHAPE(TW_COUNT_OF(ends)), ends);
    add_reductions(x, tw_axis(0));
    add_scans(x, 0);
    add_rankings(x, 0);
    tw_sweep_assert(graph, TW_OP_SORT, 0);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_reductions");
    TCase *reduce = tw_test_case(suite, "reduce");
    tcase_add_loop_test(reduce, reductions_take_any_axes_and_strides, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(reduce, reductions_of_nothing_give_their_identity, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(reduce, large_reductions_are_shared_among_threads, 0,
                        TW_COUNT_OF(large_reductions));
    tcase_add_test(reduce, long_sums_lose_nothing);

    /* Bools are ranked but not scanned. */
    TCase *lines = tw_test_case(suite, "lines");
    tcase_add_loop_test(lines, scans_and_rankings_take_any_axis_and_strides, 0,
                        2 * TW_CONFORM_TYPES - 1);
    tcase_add_loop_test(lines, long_lines_span_tiles_and_threads, 0, 4);
    tcase_add_loop_test(lines, nans_infinities_and_zeros_rank_and_spread, 0,
                        TW_CONFORM_FLOAT_TYPES);
    tcase_add_loop_test(lines, the_ends_of_integer_types_rank_and_wrap, TW_CONFORM_FLOAT_TYPES,
                        TW_CONFORM_NUMBER_TYPES);
    return suite;
}
