/* The CPU provider's convolution, pooling and their gradients. */
#include "tests/cpu/windows.h"

#define F32_CASES 120
#define OTHER_CASES 20
/* Bounds the time that the evaluator takes. */
#define MOST_PRODUCTS 30000

static bool one_in(tw_test_random *random, int64_t odds)
{
    return tw_test_integer(random, 1, odds) == 1;
}

/* On both sides of the vector widths, where oneDNN changes implementations. */
static int64_t random_channels(tw_test_random *random)
{
    static const int64_t counts[] = {1, 1, 2, 3, 5, 8, 8, 11, 16, 19};
    return counts[tw_test_integer(random, 0, sizeof counts / sizeof *counts - 1)];
}

static void choose_axis(tw_test_random *random, int axis, bool is_pointwise, tw_windowed *sizes)
{
    tw_window *window = &sizes->window;
    window->sizes[axis] = is_pointwise ? 1 : tw_test_integer(random, 1, 4);
    window->strides[axis] = one_in(random, 2) ? 1 : tw_test_integer(random, 2, 4);
    window->dilations[axis] = one_in(random, 5) ? tw_test_integer(random, 2, 3) : 1;
    int64_t extent = (window->sizes[axis] - 1) * window->dilations[axis] + 1;
    int64_t widest_pad = one_in(random, 10) ? extent + 2 : extent - 1;
    window->pads_begin[axis] = tw_test_integer(random, 0, widest_pad);
    window->pads_end[axis] = tw_test_integer(random, 0, widest_pad);
    sizes->input_sizes[axis] = tw_test_integer(random, 1, one_in(random, 4) ? 30 : 7);
}

static bool has_window_of_padding(const tw_window *window, int axis, int64_t input_size)
{
    for (int64_t output = 0; output < tw_window_positions(window, axis, input_size); output++) {
        bool touches_input = false;
        for (int64_t tap = 0; tap < window->sizes[axis]; tap++) {
            int64_t position = output * window->strides[axis] + tap * window->dilations[axis] -
                               window->pads_begin[axis];
            touches_input |= position >= 0 && position < input_size;
        }
        if (!touches_input)
            return true;
    }
    return false;
}

static bool is_suitable(tw_windowed_op op, const tw_windowed *sizes)
{
    const tw_window *window = &sizes->window;
    bool takes_maximum = op == TW_WINDOWED_MAX_POOL || op == TW_WINDOWED_MAX_POOL_GRADIENT;
    int64_t products = sizes->images * sizes->groups * sizes->channels * sizes->filters;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t input_size = sizes->input_sizes[axis];
        int64_t positions = tw_window_positions(window, axis, input_size);
        if (positions < 1 || (takes_maximum && has_window_of_padding(window, axis, input_size)))
            return false;
        products *= positions * window->sizes[axis];
    }
    return products <= MOST_PRODUCTS;
}

static tw_windowed random_sizes(tw_test_random *random, tw_windowed_op op)
{
    tw_windowed sizes = {.window.rank = tw_test_integer(random, 1, TW_MAX_SPATIAL_RANK)};
    do {
        bool is_depthwise = one_in(random, 6), is_pointwise = one_in(random, 8);
        sizes.images = tw_test_integer(random, 1, 3);
        sizes.groups = one_in(random, 3) ? tw_test_integer(random, 2, 3) : 1;
        sizes.channels = random_channels(random);
        sizes.filters = op < TW_WINDOWED_MAX_POOL ? random_channels(random) : 1;
        if (is_depthwise) {
            sizes.groups = sizes.channels;
            sizes.channels = sizes.filters = 1;
        }
        for (int axis = 0; axis < sizes.window.rank; axis++)
            choose_axis(random, axis, is_pointwise, &sizes);
    } while (!is_suitable(op, &sizes));
    return sizes;
}

/* Makes each operand channels-last or not, as far as the kernel takes that. */
static void vary_layouts(tw_direct_case *test, tw_test_random *random)
{
    tw_direct_case varied = *test;
    for (size_t i = 0; i <= test->node->input_count; i++)
        if (!one_in(random, 4))
            tw_make_channels_last(&varied.layouts[i]);
    if (tw_direct_supports(&varied))
        *test = varied;
}

static void assert_sizes(tw_windowed_op op, tw_dtype dtype, const tw_windowed *sizes,
                         tw_test_random *random)
{
    tw_graph *graph = tw_test_graph();
    tw_direct_case test = tw_windowed_case(graph, op, dtype, sizes);
    if (one_in(random, 2))
        vary_layouts(&test, random);
    tw_direct_assert(&test, random);
    tw_graph_destroy(graph);
}

START_TEST(sweeps_strides_dilations_groups_and_pads)
{
    tw_test_random random = {100 + _i};
    for (int type = 0; type < TW_CONFORM_FLOAT_TYPES; type++) {
        tw_dtype dtype = tw_conform_types[type];
        for (int i = 0; i < (dtype == TW_F32 ? F32_CASES : OTHER_CASES); i++) {
            tw_windowed sizes = random_sizes(&random, _i);
            assert_sizes(_i, dtype, &sizes, &random);
        }
    }
}
END_TEST

/* Enough work for threads, and more rows and columns than one tile of patches has. */
START_TEST(divides_large_problems_among_threads)
{
    tw_test_random random = {200 + _i};
    tw_windowed sizes = tw_windowed_square(30, 17, 3, 1, 1);
    sizes.images = 3;
    sizes.filters = 2;
    assert_sizes(_i, TW_F32, &sizes, &random);
    assert_sizes(_i, TW_F64, &sizes, &random);
}
END_TEST

START_TEST(takes_a_window_with_more_taps_than_a_tile_has_rows)
{
    tw_test_random random = {300 + _i};
    tw_windowed sizes = tw_windowed_square(2, 18, 17, 1, 0);
    assert_sizes(_i, TW_F32, &sizes, &random);
    assert_sizes(_i, TW_F64, &sizes, &random);
}
END_TEST

static void assert_channels_last_if_supported(const tw_direct_case *test, tw_test_random *random)
{
    tw_direct_case channels_last = *test;
    tw_make_channels_last(&channels_last.layouts[0]);
    tw_make_channels_last(&channels_last.layouts[1]);
    tw_direct_assert(tw_direct_supports(&channels_last) ? &channels_last : test, random);
}

/* oneDNN's own code for this overruns its scratchpad. */
START_TEST(takes_a_strided_pointwise_gradient_of_few_channels)
{
    tw_graph *graph = tw_test_graph();
    tw_windowed sizes = tw_windowed_square(_i, 14, 1, 2, 0);
    tw_direct_case test = tw_windowed_case(graph, TW_WINDOWED_CONV_WEIGHT_GRADIENT, TW_F32, &sizes);
    assert_channels_last_if_supported(&test, &(tw_test_random){_i});
    tw_graph_destroy(graph);
}
END_TEST

/* oneDNN's own code for these, with channels last, gives wrong results. */
START_TEST(takes_a_strided_bf16_gradient_of_a_short_axis_or_a_volume)
{
    tw_graph *graph = tw_test_graph();
    bool is_volume = _i;
    tw_windowed sizes = tw_windowed_square(2, 3, 3, 2, 1);
    sizes.filters = 3;
    if (is_volume) {
        tw_window *window = &sizes.window;
        window->rank = 3;
        window->sizes[2] = window->strides[2] = window->dilations[2] = 1;
        sizes.input_sizes[2] = 3;
    } else {
        sizes.input_sizes[1] = 1;
    }
    tw_direct_case test =
        tw_windowed_case(graph, TW_WINDOWED_CONV_WEIGHT_GRADIENT, TW_BF16, &sizes);
    assert_channels_last_if_supported(&test, &(tw_test_random){_i});
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(empty_operands_give_zeros)
{
    tw_test_random random = {400 + _i};
    tw_windowed empty[4];
    for (int i = 0; i < 4; i++)
        empty[i] = tw_windowed_square(3, 4, 3, 1, 2);
    empty[0].images = 0;
    empty[1].channels = 0;
    empty[2].filters = 0;
    empty[3].input_sizes[1] = 0;
    for (int type = 0; type < TW_CONFORM_FLOAT_TYPES; type++)
        for (int i = 0; i < 4; i++)
            if (is_suitable(_i, &empty[i]))
                assert_sizes(_i, tw_conform_types[type], &empty[i], &random);
}
END_TEST

START_TEST(ties_go_to_the_first_maximum)
{
    tw_graph *graph = tw_test_graph();
    tw_dtype dtype = tw_conform_types[_i];
    const double elements[] = {1, 5, 5, 2, 5, 5, 2, 2};
    tw_value *x = tw_test_input(graph, dtype, TW_SHAPE(1, 1, 2, 4), elements);
    tw_value *dy = tw_test_input(graph, dtype, TW_SHAPE(1, 1, 1, 3), (double[]){1, 2, 4});
    tw_windowed sizes = tw_windowed_square(1, 0, 2, 1, 0);
    tw_node *pool = tw_pool(TW_POOL_MAX, x, &sizes.window)->producer;
    tw_value *dx = NULL;
    pool->op->gradient(&(tw_backward){pool, &dy, (bool[]){true}, &dx});
    tw_graph_add_result(dx);
    tw_test_assert_elements(tw_test_run(graph, "cpu"), (double[]){0, 3, 4, 0, 0, 0, 0, 0}, 8, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(agrees_with_the_reference_on_any_view)
{
    tw_test_random random = {500 + _i};
    tw_dtype dtype = tw_conform_types[_i];
    tw_window window = tw_windowed_square(0, 0, 3, 2, 1).window;
    for (int i = 0; i < 4; i++) {
        tw_graph *graph = tw_test_graph();
        tw_value *x = tw_conform_input(graph, &random, dtype, TW_SHAPE(2, 4, 7, 6), -1, 1);
        tw_value *w = tw_conform_input(graph, &random, dtype, TW_SHAPE(6, 2, 3, 3), -1, 1);
        tw_value *dy = tw_conform_input(graph, &random, dtype, TW_SHAPE(2, 6, 4, 3), -1, 1);
        tw_graph_add_result(tw_conv(x, w, &window, 2));
        tw_graph_add_result(tw_conv_input_gradient(dy, w, &window, 2, (int64_t[]){7, 6, 0}));
        tw_graph_add_result(tw_conv_weight_gradient(x, dy, &window, 2));
        tw_graph_add_result(tw_pool(TW_POOL_MAX, x, &window));
        tw_graph_add_result(tw_pool(TW_POOL_MEAN, x, &window));
        tw_conform_assert(graph, TW_OP_CONV, tw_conform_tolerance(dtype));
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("dnn_windows");
    TCase *tests = tw_test_case(suite, "windows");
    tcase_add_loop_test(tests, sweeps_strides_dilations_groups_and_pads, 0, TW_WINDOWED_OP_COUNT);
    tcase_add_loop_test(tests, divides_large_problems_among_threads, 0, TW_WINDOWED_OP_COUNT);
    tcase_add_loop_test(tests, takes_a_window_with_more_taps_than_a_tile_has_rows, 0,
                        TW_WINDOWED_OP_COUNT);
    tcase_add_loop_test(tests, takes_a_strided_pointwise_gradient_of_few_channels, 1, 18);
    tcase_add_loop_test(tests, takes_a_strided_bf16_gradient_of_a_short_axis_or_a_volume, 0, 2);
    tcase_add_loop_test(tests, empty_operands_give_zeros, 0, TW_WINDOWED_OP_COUNT);
    tcase_add_loop_test(tests, ties_go_to_the_first_maximum, 0, TW_CONFORM_FLOAT_TYPES);
    tcase_add_loop_test(tests, agrees_with_the_reference_on_any_view, 0, TW_CONFORM_FLOAT_TYPES);
    return suite;
}
