/* The gradient of max pooling over channels-last images that are several bands high. */
#include "tests/cpu/images.h"
#include "tests/cpu/sweep.h"
#include "tests/cpu/windows.h"

static const tw_dtype TYPES[] = {TW_F32, TW_BF16, TW_F16};
static const tw_window WINDOWS[] = {
    {2, {2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}},
    {2, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}},
    {2, {5, 2}, {1, 1}, {1, 1}, {4, 0}, {2, 1}},
    {2, {3, 2}, {1, 3}, {4, 2}, {3, 1}, {0, 2}},  /* dilated */
    {2, {2, 1}, {5, 2}, {1, 1}, {1, 0}, {0, 0}},  /* rows that no window covers */
    {2, {4, 7}, {30, 1}, {1, 1}, {0, 0}, {0, 0}}, /* one window */
};

START_TEST(sends_ties_to_the_first_maximum_and_stays_in_its_buffers)
{
    tw_test_random random = {_i};
    tw_windowed sizes = {WINDOWS[_i], {21, 7}, .images = 2, .groups = 1, .channels = 19};
    for (size_t type = 0; type < TW_COUNT_OF(TYPES); type++) {
        tw_graph *graph = tw_test_graph();
        tw_direct_case test =
            tw_windowed_case(graph, TW_WINDOWED_MAX_POOL_GRADIENT, TYPES[type], &sizes);
        for (size_t i = 0; i <= test.node->input_count; i++)
            tw_make_channels_last(&test.layouts[i]);
        tw_direct_assert(&test, &random);
        tw_graph_destroy(graph);
    }
}
END_TEST

START_TEST(gives_the_same_bits_on_any_number_of_threads)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_image(graph, &random, TYPES[_i], TW_SHAPE(3, 37, 35, 17), 1);
    tw_sweep_add_with_gradients(&random, tw_pool(TW_POOL_MAX, x, &WINDOWS[1]), &x, 1);
    tw_sweep_assert(graph, TW_OP_MAX_POOL_GRADIENT, tw_conform_tolerance(TYPES[_i]));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("dnn_max_pool");
    TCase *tests = tw_test_case(suite, "max_pool");
    tcase_add_loop_test(tests, sends_ties_to_the_first_maximum_and_stays_in_its_buffers, 0,
                        TW_COUNT_OF(WINDOWS));
    tcase_add_loop_test(tests, gives_the_same_bits_on_any_number_of_threads, 0, TW_COUNT_OF(TYPES));
    return suite;
}
