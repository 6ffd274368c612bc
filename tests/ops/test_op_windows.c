/* Convolution and pooling. */
#include "ops/primitives/window.h"
#include "tests/ops/fixture.h"

static tw_window line_window(int64_t size, int64_t stride, int64_t dilation, int64_t pad_begin,
                             int64_t pad_end)
{
    return (tw_window){1, {size}, {stride}, {dilation}, {pad_begin}, {pad_end}};
}

/* One example with one channel. */
static tw_value *given_line(tw_numbers elements)
{
    return tw_given(TW_F64, TW_SHAPE(1, 1, (int64_t)elements.count), elements);
}

static void assert_line(tw_value *value, tw_numbers expected)
{
    tw_assert_tensor(value, TW_SHAPE(1, 1, (int64_t)expected.count), expected);
}

/* ---- Values ---- */

START_TEST(window_positions_are_counted)
{
    tw_window window = line_window(3, 2, 2, 1, 0);
    ck_assert_int_eq(tw_window_positions(&window, 0, 9), 3);
    ck_assert_int_eq(tw_window_positions(&window, 0, 4), 1);
    ck_assert_int_lt(tw_window_positions(&window, 0, 3), 1);
    ck_assert_int_lt(tw_window_positions(&window, 0, INT64_MAX), 1);
    ck_assert_int_lt(tw_window_positions(&window, 1, 9), 1);
    ck_assert_int_lt(tw_window_positions(&window, -1, 9), 1);
}
END_TEST

/* The windows hold (pad, x[1]), (x[1], x[3]) and (x[3], pad). */
START_TEST(convolutions_follow_strides_dilation_and_pads)
{
    tw_window window = line_window(2, 2, 2, 1, 2);
    tw_value *x = given_line(TW_NUMBERS(1, 2, 3, 4, 5));
    tw_value *w = given_line(TW_NUMBERS(10, 1));
    tw_value *dy = given_line(TW_NUMBERS(1, 2, 3));
    assert_line(tw_conv(x, w, &window, 1), TW_NUMBERS(2, 24, 40));
    assert_line(tw_conv_input_gradient(dy, w, &window, 1, (int64_t[]){5}),
                TW_NUMBERS(0, 21, 0, 32, 0));
    assert_line(tw_conv_weight_gradient(x, dy, &window, 1), TW_NUMBERS(16, 10));
}
END_TEST

START_TEST(convolution_slides_over_planes_and_keeps_groups_apart)
{
    tw_window square = {2, {2, 2}, {1, 1}, {1, 1}, {0}, {0}};
    tw_assert_tensor(tw_conv(tw_given_counting(TW_SHAPE(1, 1, 2, 3)),
                             tw_given_counting(TW_SHAPE(1, 1, 2, 2)), &square, 1),
                     TW_SHAPE(1, 1, 1, 2), TW_NUMBERS(37, 47));

    tw_window point = line_window(1, 1, 1, 0, 0);
    tw_assert_tensor(tw_conv(tw_given_counting(TW_SHAPE(2, 4, 1)),
                             tw_given_counting(TW_SHAPE(4, 2, 1)), &point, 2),
                     TW_SHAPE(2, 4, 1), TW_NUMBERS(5, 11, 39, 53, 17, 39, 83, 113));
}
END_TEST

START_TEST(pools_treat_padding_as_they_should)
{
    tw_window window = line_window(2, 2, 1, 1, 1);
    tw_value *x = given_line(TW_NUMBERS(-2, -6, -4, -8));
    assert_line(tw_pool(TW_POOL_MAX, x, &window), TW_NUMBERS(-2, -4, -8));
    assert_line(tw_pool(TW_POOL_MEAN, x, &window), TW_NUMBERS(-1, -5, -4));
}
END_TEST

START_TEST(the_first_maximum_takes_the_gradient)
{
    tw_window window = {2, {2, 2}, {1, 1}, {1, 1}, {0}, {0}};
    tw_value *x = tw_given(TW_F32, TW_SHAPE(1, 1, 2, 3), TW_NUMBERS(1, 7, 7, 7, 2, 7));
    tw_assert_tensor(tw_gradient_of_sum(tw_pool(TW_POOL_MAX, x, &window), x), x->shape,
                     TW_NUMBERS(0, 2, 0, 0, 0, 0));
}
END_TEST

START_TEST(empty_batches_pass_through)
{
    tw_window window = line_window(2, 1, 1, 0, 0);
    tw_value *x = tw_given(TW_F64, TW_SHAPE(0, 1, 4), TW_NO_NUMBERS);
    tw_value *w = given_line(TW_NUMBERS(1, 2));
    tw_value *y = tw_pool(TW_POOL_MAX, tw_conv(x, w, &window, 1), &window);
    tw_assert_tensor(y, TW_SHAPE(0, 1, 2), TW_NO_NUMBERS);
    assert_line(tw_gradient_of_sum(y, w), TW_NUMBERS(0, 0));
}
END_TEST

/* ---- Gradients ---- */

typedef struct geometry {
    tw_window window;
    int64_t input_sizes[TW_MAX_SPATIAL_RANK];
    int64_t examples, channels, filters, groups;
} geometry;

static const geometry geometries[] = {
    {{1, {3}, {1}, {1}, {0}, {0}}, {5}, 2, 2, 3, 1},
    {{1, {2}, {3}, {2}, {2}, {1}}, {8}, 2, 4, 6, 2},
    {{2, {2, 3}, {2, 1}, {1, 2}, {1, 0}, {0, 2}}, {4, 5}, 1, 2, 4, 2},
    {{2, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}, {4, 3}, 2, 2, 1, 1},
    {{3, {2, 1, 2}, {1, 2, 2}, {2, 1, 1}, {1, 0, 0}, {0, 0, 1}}, {3, 4, 3}, 1, 2, 2, 2},
};

static tw_value *given_x(const geometry *sizes)
{
    return tw_given_reals(
        tw_window_shape(&sizes->window, sizes->examples, sizes->channels, sizes->input_sizes));
}

static tw_value *given_w(const geometry *sizes)
{
    return tw_given_reals(tw_window_shape(&sizes->window, sizes->filters,
                                          sizes->channels / sizes->groups, sizes->window.sizes));
}

static tw_value *given_y(const geometry *sizes)
{
    return tw_given_reals(tw_window_output_shape(&sizes->window, sizes->examples, sizes->filters,
                                                 sizes->input_sizes));
}

START_TEST(conv_has_gradients)
{
    const geometry *sizes = &geometries[_i];
    tw_test_assert_gradients(
        tw_conv(given_x(sizes), given_w(sizes), &sizes->window, sizes->groups));
}
END_TEST

START_TEST(conv_input_gradient_has_gradients)
{
    const geometry *sizes = &geometries[_i];
    tw_test_assert_gradients(tw_conv_input_gradient(given_y(sizes), given_w(sizes), &sizes->window,
                                                    sizes->groups, sizes->input_sizes));
}
END_TEST

START_TEST(conv_weight_gradient_has_gradients)
{
    const geometry *sizes = &geometries[_i];
    tw_test_assert_gradients(
        tw_conv_weight_gradient(given_x(sizes), given_y(sizes), &sizes->window, sizes->groups));
}
END_TEST

START_TEST(pools_have_gradients)
{
    const tw_window *window = &geometries[_i].window;
    tw_value *x = given_x(&geometries[_i]);
    tw_test_assert_gradients(
        tw_add(tw_pool(TW_POOL_MAX, x, window), tw_pool(TW_POOL_MEAN, x, window)));
}
END_TEST

START_TEST(mean_pool_gradient_has_gradients)
{
    tw_value *x = given_x(&geometries[_i]);
    tw_value *y = tw_square(tw_pool(TW_POOL_MEAN, x, &geometries[_i].window));
    tw_test_assert_gradients(tw_gradient_of_sum(y, x));
}
END_TEST

/* ---- Errors ---- */

static tw_value *max_pool(tw_value *x, tw_window window)
{
    return tw_pool(TW_POOL_MAX, x, &window);
}

START_TEST(bad_windows_are_rejected)
{
    tw_value *x = given_line(TW_NUMBERS(1, 2));
    tw_assert_rejected(max_pool(x, line_window(3, 1, 1, 0, 0)), "spans 3 does not fit");
    tw_assert_rejected(max_pool(x, line_window(1, 0, 1, 0, 0)), "stride on spatial axis 0 is 0");
    tw_assert_rejected(max_pool(x, line_window(1, 1, 1, -1, 0)), "leading pad");
    tw_assert_rejected(max_pool(x, line_window(INT64_MAX, 1, INT64_MAX, 0, 0)), "size on");
    tw_assert_rejected(max_pool(x, line_window(2, 1, 1, 2, 0)), "nothing but padding");
    tw_assert_rejected(max_pool(x, line_window(2, 1, 1, 0, 2)), "nothing but padding");
    tw_assert_rejected(max_pool(x, line_window(2, 1, 3, 3, 3)), "nothing but padding");
    tw_assert_rejected(max_pool(tw_squeeze(x, 0), line_window(1, 1, 1, 0, 0)), "1 spatial axes");
    tw_assert_rejected(max_pool(tw_cast(x, TW_I8), line_window(1, 1, 1, 0, 0)), "a float type");
    max_pool(x, (tw_window){.rank = 4});
    TW_ASSERT_FAILS(tw_graph_take_status(x->graph), TW_UNSUPPORTED, "the window has 4 axes");
}
END_TEST

START_TEST(bad_convolutions_are_rejected)
{
    tw_window window = line_window(2, 1, 1, 0, 0);
    tw_value *x = tw_given_reals(TW_SHAPE(1, 4, 5));
    tw_value *w = tw_given_reals(TW_SHAPE(4, 2, 2));
    tw_assert_rejected(tw_conv(x, w, &window, 1), "the weights; expected f64 [4, 4, 2]");
    tw_assert_rejected(tw_conv(x, w, &window, 0), "found 0 groups");
    tw_assert_rejected(tw_conv(x, w, &window, 3), "do not both divide into 3 groups");
    tw_assert_rejected(tw_conv(x, tw_like(x, 1), &window, 1), "a rank of at least 3");
    tw_assert_rejected(tw_conv_input_gradient(x, w, &window, 1, (int64_t[]){9}),
                       "expected f64 [1, 4, 8]");
    tw_assert_rejected(tw_conv_input_gradient(x, w, &window, INT64_MAX, (int64_t[]){6}),
                       "too many channels");
    tw_assert_rejected(tw_conv_weight_gradient(x, x, &window, 1), "expected f64 [1, 4, 4]");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_windows");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, window_positions_are_counted);
    tcase_add_test(all, convolutions_follow_strides_dilation_and_pads);
    tcase_add_test(all, convolution_slides_over_planes_and_keeps_groups_apart);
    tcase_add_test(all, pools_treat_padding_as_they_should);
    tcase_add_test(all, the_first_maximum_takes_the_gradient);
    tcase_add_test(all, empty_batches_pass_through);
    tcase_add_loop_test(all, conv_has_gradients, 0, TW_COUNT_OF(geometries));
    tcase_add_loop_test(all, conv_input_gradient_has_gradients, 0, TW_COUNT_OF(geometries));
    tcase_add_loop_test(all, conv_weight_gradient_has_gradients, 0, TW_COUNT_OF(geometries));
    tcase_add_loop_test(all, pools_have_gradients, 0, TW_COUNT_OF(geometries));
    tcase_add_loop_test(all, mean_pool_gradient_has_gradients, 0, TW_COUNT_OF(geometries));
    tcase_add_test(all, bad_windows_are_rejected);
    tcase_add_test(all, bad_convolutions_are_rejected);
    return suite;
}
