/* Convolutions that are wide enough for Winograd's method, and their gradients. */
#include "tests/cpu/images.h"
#include "tests/cpu/sweep.h"
#include "tests/cpu/windows.h"

static const struct {
    int64_t images, channels, filters;
    int64_t height, width;
    int64_t pads[4]; /* top, left, bottom, right */
} cases[] = {
    {1, 32, 32, 16, 16, {1, 1, 1, 1}},
    {5, 33, 35, 7, 7, {1, 1, 1, 1}},   /* tiles that hang over, and ragged vectors */
    {2, 67, 32, 13, 12, {0, 0, 0, 2}}, /* a ragged block of channels */
    {1, 32, 69, 15, 15, {2, 0, 1, 1}}, /* and one of filters */
    {3, 32, 32, 9, 9, {4, 3, 0, 5}},   /* windows of nothing but padding */
    {2, 32, 32, 27, 29, {1, 1, 1, 1}}, /* the weights' gradient in parts */
};

static tw_windowed sizes_of(size_t index)
{
    const int64_t *pads = cases[index].pads;
    return (tw_windowed){
        .window = {2, {3, 3}, {1, 1}, {1, 1}, {pads[0], pads[1]}, {pads[2], pads[3]}},
        .input_sizes = {cases[index].height, cases[index].width},
        .images = cases[index].images,
        .groups = 1,
        .channels = cases[index].channels,
        .filters = cases[index].filters,
    };
}

START_TEST(agrees_with_the_evaluator_and_stays_in_its_buffers)
{
    tw_test_random random = {_i};
    tw_windowed sizes = sizes_of(_i);
    for (tw_windowed_op op = TW_WINDOWED_CONV; op < TW_WINDOWED_MAX_POOL; op++) {
        tw_graph *graph = tw_test_graph();
        tw_direct_case test = tw_windowed_case(graph, op, TW_F32, &sizes);
        size_t weights = op == TW_WINDOWED_CONV_WEIGHT_GRADIENT ? 2 : 1;
        /* Some cases have channels-last weights, and some a dense first image. */
        for (size_t i = 0; i <= test.node->input_count; i++)
            if (i == weights ? _i % 2 : i > 0 || _i % 3)
                tw_make_channels_last(&test.layouts[i]);
        tw_direct_assert(&test, &random);
        tw_graph_destroy(graph);
    }
}
END_TEST

static void add_image_result(tw_value *y)
{
    tw_graph_add_result(tw_transpose(y, (int[]){0, 2, 3, 1}));
}

/* f16 is widened for it. */
START_TEST(gives_the_same_bits_on_any_number_of_threads)
{
    tw_dtype dtype = _i == 0 ? TW_F32 : TW_F16;
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_window window = tw_windowed_square(0, 0, 3, 1, 1).window;
    tw_value *x = tw_test_image(graph, &random, dtype, TW_SHAPE(2, 66, 11, 13), 0.25);
    tw_value *dy = tw_test_image(graph, &random, dtype, TW_SHAPE(2, 33, 11, 13), 0.25);
    tw_value *w = tw_test_random_input(graph, &random, dtype, TW_SHAPE(33, 66, 3, 3), -0.25, 0.25);
    add_image_result(tw_conv(x, w, &window, 1));
    add_image_result(tw_conv_input_gradient(dy, w, &window, 1, (int64_t[]){11, 13, 0}));
    tw_graph_add_result(tw_conv_weight_gradient(x, dy, &window, 1));
    tw_sweep_assert(graph, TW_OP_CONV, tw_conform_tolerance(dtype));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("dnn_winograd");
    TCase *tests = tw_test_case(suite, "winograd");
    tcase_add_loop_test(tests, agrees_with_the_evaluator_and_stays_in_its_buffers, 0,
                        TW_COUNT_OF(cases));
    tcase_add_loop_test(tests, gives_the_same_bits_on_any_number_of_threads, 0, 2);
    return suite;
}
