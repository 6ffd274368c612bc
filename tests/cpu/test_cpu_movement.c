/* The CPU's kernels that move or make elements: copy, gather, scatter, iota and random. */
#include <math.h>

#include "tests/cpu/sweep.h"

enum {
    TRIALS = 25
};

START_TEST(copies_take_any_strides)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < TRIALS; trial++) {
        tw_shape shape = tw_conform_shape(&random, 1, 5);
        tw_value *parts[] = {tw_sweep_input(graph, &random, dtype, shape),
                             tw_sweep_input(graph, &random, dtype, shape)};
        tw_graph_add_result(tw_concat(parts, 2, (int)tw_test_integer(&random, 0, shape.rank - 1)));

        tw_box backwards = tw_box_whole(shape);
        backwards.starts[0] = shape.dims[0] > 0 ? shape.dims[0] - 1 : 0;
        backwards.counts[0] = (shape.dims[0] + 1) / 2;
        backwards.steps[0] = -2;
        tw_graph_add_result(tw_insert(parts[0], tw_slice(parts[1], &backwards), &backwards));
    }
    tw_sweep_assert(graph, TW_OP_COPY, 0);
}
END_TEST

START_TEST(large_copies_go_in_blocks)
{
    static const int permutations[][3] = {{0, 2, 1}, {1, 0, 2}, {2, 1, 0}, {2, 0, 1}};
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(3, 131, 101), -1, 1);
    tw_graph_add_result(tw_concat((tw_value *[]){x, x}, 2, _i % 3));
    tw_value *halves = tw_test_random_input(graph, &random, TW_BF16, TW_SHAPE(3, 75, 45), -1, 1);
    tw_graph_add_result(tw_transpose(halves, permutations[_i]));
    tw_sweep_assert_value(tw_transpose(x, permutations[_i]), TW_OP_COPY, 0);
}
END_TEST

/* Indices into an axis of x, of which some are outside it. Half of them look up whole rows. */
static tw_value *random_indices(tw_test_random *random, const tw_value *x, int axis, int64_t count)
{
    tw_shape shape = x->shape;
    shape.dims[axis] = count;
    tw_shape stored = shape;
    if (tw_test_integer(random, 0, 1)) {
        for (int i = axis + 1; i < shape.rank; i++)
            stored.dims[i] = 1;
    }
    double size = (double)x->shape.dims[axis];
    return tw_broadcast(tw_conform_input(x->graph, random, TW_I64, stored, -1, size), shape);
}

static void add_scatters(tw_value *x, tw_value *indices, tw_value *updates, int axis)
{
    tw_combiner last = x->dtype == TW_BOOL ? TW_COMBINE_REPLACE : TW_COMBINE_MIN;
    for (tw_combiner combiner = TW_COMBINE_REPLACE; combiner <= last; combiner++)
        tw_graph_add_result(tw_scatter(combiner, x, indices, updates, axis));
}

START_TEST(gather_and_scatter_take_any_axis_and_strides)
{
    tw_dtype dtype = tw_conform_types[_i / 2];
    bool scatters = _i % 2;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < TRIALS; trial++) {
        tw_value *x = tw_sweep_input(graph, &random, dtype, tw_conform_shape(&random, 1, 4));
        int axis = (int)tw_test_integer(&random, 0, x->shape.rank - 1);
        tw_value *indices = random_indices(&random, x, axis, tw_test_integer(&random, 0, 7));
        if (scatters)
            add_scatters(x, indices, tw_sweep_input(graph, &random, dtype, indices->shape), axis);
        else
            tw_graph_add_result(tw_gather(x, indices, axis));
    }
    tw_sweep_assert(graph, scatters ? TW_OP_SCATTER : TW_OP_GATHER, tw_conform_tolerance(dtype));
}
END_TEST

static const struct {
    tw_dtype dtype;
    tw_shape table, indices, stored_indices;
} large_lookups[] = {
    {TW_F32, {2, {61, 601}}, {2, {90, 601}}, {2, {90, 1}}},
    {TW_BF16, {2, {601, 67}}, {2, {700, 67}}, {2, {700, 1}}},
    {TW_F32, {2, {600, 23}}, {2, {601, 23}}, {2, {601, 23}}},
};

START_TEST(large_lookups_are_shared_among_threads)
{
    tw_dtype dtype = large_lookups[_i].dtype;
    tw_shape shape = large_lookups[_i].indices;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *table = tw_test_random_input(graph, &random, dtype, large_lookups[_i].table, -1, 1);
    tw_value *updates = tw_test_random_input(graph, &random, dtype, shape, -1, 1);
    tw_value *indices = tw_test_random_input(
        graph, &random, TW_I64, large_lookups[_i].stored_indices, -1, (double)table->shape.dims[0]);
    indices = tw_broadcast(indices, shape);

    tw_graph_add_result(tw_gather(table, indices, 0));
    tw_graph_add_result(tw_scatter(TW_COMBINE_REPLACE, table, indices, updates, 0));
    /* Nothing else needs the negated table, so the result may replace it. */
    tw_graph_add_result(tw_scatter(TW_COMBINE_ADD, tw_negate(table), indices, updates, 0));
    tw_sweep_assert(graph, TW_OP_SCATTER, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(far_indices_read_zero_and_write_nothing)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(2), (double[]){5, 6});
    tw_value *indices =
        tw_test_input(graph, TW_I64, TW_SHAPE(5), (double[]){-1e30, 1, 1e30, 2, 0x1p32});
    tw_value *updates =
        tw_test_input(graph, TW_F32, TW_SHAPE(5), (double[]){NAN, 1, NAN, NAN, NAN});
    tw_graph_add_result(tw_gather(x, indices, 0));
    tw_graph_add_result(tw_scatter(TW_COMBINE_ADD, x, indices, updates, 0));

    const tw_tensor *results = tw_test_run(graph, "cpu");
    tw_test_assert_elements(&results[0], (double[]){0, 6, 0, 0, 0}, 5, 0);
    tw_test_assert_elements(&results[1], (double[]){5, 7}, 2, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(scatter_spreads_nans)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_graph *graph = tw_test_graph();
    add_scatters(tw_test_input(graph, dtype, TW_SHAPE(3), (double[]){NAN, 1, INFINITY}),
                 tw_test_input(graph, TW_I64, TW_SHAPE(4), (double[]){0, 1, 1, 2}),
                 tw_test_input(graph, dtype, TW_SHAPE(4), (double[]){1, NAN, 2, -INFINITY}), 0);
    tw_sweep_assert_with_nans(graph, TW_OP_SCATTER, 0);
}
END_TEST

START_TEST(scatter_sums_half_floats_in_f32)
{
    /* In either type, a running sum of ones stops growing before this. */
    const int64_t count = 4096;
    tw_dtype dtype = _i ? TW_BF16 : TW_F16;
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, dtype, TW_SHAPE(1), (double[]){0});
    tw_graph_add_result(tw_scatter(TW_COMBINE_ADD, x, tw_full(graph, TW_I64, TW_SHAPE(count), 0),
                                   tw_full(graph, dtype, TW_SHAPE(count), 1), 0));
    tw_test_assert_elements(tw_test_run(graph, "cpu"), (double[]){(double)count}, 1, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(iota_counts)
{
    /* A short one would be folded into a constant. */
    tw_sweep_assert_value(tw_iota(tw_test_graph(), 100003), TW_OP_IOTA, 0);
}
END_TEST

START_TEST(random_numbers_have_the_reference_bits)
{
    static const int64_t counts[] = {0, 1, 2, 3, 4, 31, 512, 515, 20001};
    static const int64_t key = -0x123456789abcdef;
    tw_graph *graph = tw_test_graph();
    tw_value *key_input = tw_graph_input(graph, "key", TW_I64, TW_SCALAR_SHAPE, &key);
    for (size_t i = 0; i < TW_COUNT_OF(counts); i++)
        tw_graph_add_result(
            tw_random(key_input, i * UINT64_C(0xfedcba987654321), TW_SHAPE(counts[i])));
    tw_sweep_assert(graph, TW_OP_RANDOM, 0);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_movement");
    TCase *copy = tw_test_case(suite, "copy");
    tcase_add_loop_test(copy, copies_take_any_strides, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(copy, large_copies_go_in_blocks, 0, 4);

    TCase *indexing = tw_test_case(suite, "indexing");
    tcase_add_loop_test(indexing, gather_and_scatter_take_any_axis_and_strides, 0,
                        2 * TW_CONFORM_TYPES);
    tcase_add_loop_test(indexing, large_lookups_are_shared_among_threads, 0,
                        TW_COUNT_OF(large_lookups));
    tcase_add_test(indexing, far_indices_read_zero_and_write_nothing);
    tcase_add_loop_test(indexing, scatter_spreads_nans, 0, TW_CONFORM_FLOAT_TYPES);
    tcase_add_loop_test(indexing, scatter_sums_half_floats_in_f32, 0, 2);

    TCase *sources = tw_test_case(suite, "sources");
    tcase_add_test(sources, iota_counts);
    tcase_add_test(sources, random_numbers_have_the_reference_bits);
    return suite;
}
