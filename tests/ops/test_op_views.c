/* Views and assemblies. */
#include "ops/registry.h"
#include "tests/ops/fixture.h"

/* ---- Values ---- */

START_TEST(axes_are_reordered)
{
    tw_value *x = tw_given_counting(TW_SHAPE(2, 1, 3));
    tw_numbers columns = TW_NUMBERS(1, 4, 2, 5, 3, 6);
    tw_assert_tensor(tw_transpose(x, (int[]){2, 0, 1}), TW_SHAPE(3, 2, 1), columns);
    tw_assert_tensor(tw_swap_axes(x, 0, 2), TW_SHAPE(3, 1, 2), columns);
    tw_assert_tensor(tw_move_axis(x, 0, 2), TW_SHAPE(1, 3, 2), columns);
    tw_assert_tensor(tw_move_axis(x, 2, 0), TW_SHAPE(3, 2, 1), columns);
    tw_assert_tensor(tw_swap_axes(tw_move_axis(x, 0, 2), 0, 1), TW_SHAPE(3, 1, 2), columns);
    tw_assert_vector(tw_reshape(tw_swap_axes(x, 0, 2), TW_SHAPE(6)), columns);
}
END_TEST

START_TEST(axes_are_added_removed_and_repeated)
{
    tw_value *x = tw_given_counting(TW_SHAPE(2));
    tw_assert_tensor(tw_unsqueeze(x, 0), TW_SHAPE(1, 2), TW_NUMBERS(1, 2));
    tw_assert_tensor(tw_squeeze(tw_along_axis(x, 1, 3), 0), TW_SHAPE(2, 1), TW_NUMBERS(1, 2));
    tw_value *repeated = tw_broadcast(tw_unsqueeze(x, 1), TW_SHAPE(2, 2, 2));
    tw_assert_tensor(repeated, TW_SHAPE(2, 2, 2), TW_NUMBERS(1, 1, 2, 2, 1, 1, 2, 2));
    tw_assert_tensor(tw_sum_to(repeated, TW_SHAPE(2, 1)), TW_SHAPE(2, 1), TW_NUMBERS(4, 8));
    tw_assert_tensor(tw_positions(x->graph, TW_SHAPE(3, 2), 0), TW_SHAPE(3, 2),
                     TW_NUMBERS(0, 0, 1, 1, 2, 2));
}
END_TEST

START_TEST(boxes_are_read_and_replaced)
{
    tw_value *x = tw_given_counting(TW_SHAPE(2, 4));
    tw_box box = {.starts = {1, 3}, .counts = {1, 2}, .steps = {INT64_MAX, -2}};
    tw_assert_tensor(tw_slice(x, &box), TW_SHAPE(1, 2), TW_NUMBERS(8, 6));
    tw_assert_tensor(tw_flip(tw_narrow(x, 1, 1, 2), 0), TW_SHAPE(2, 2), TW_NUMBERS(6, 7, 2, 3));
    tw_assert_tensor(tw_narrow(x, 1, 4, 0), TW_SHAPE(2, 0), TW_NO_NUMBERS);
    tw_value *patch = tw_given(TW_F64, TW_SHAPE(1, 2), TW_NUMBERS(-1, -2));
    tw_assert_tensor(tw_insert(x, patch, &box), x->shape, TW_NUMBERS(1, 2, 3, 4, 5, -2, 7, -1));
}
END_TEST

START_TEST(parts_are_cut_and_joined)
{
    tw_value *parts[3];
    tw_split(tw_given_counting(TW_SHAPE(2, 3)), 1, (int64_t[]){1, 0, 2}, 3, parts);
    tw_assert_tensor(parts[0], TW_SHAPE(2, 1), TW_NUMBERS(1, 4));
    tw_assert_tensor(parts[1], TW_SHAPE(2, 0), TW_NO_NUMBERS);
    tw_assert_tensor(tw_concat((tw_value *[]){parts[2], parts[1], parts[0]}, 3, 1), TW_SHAPE(2, 3),
                     TW_NUMBERS(2, 3, 1, 5, 6, 4));
}
END_TEST

static tw_value *padded_with_nines(tw_value *vector, int64_t before, int64_t after)
{
    return tw_pad(vector, tw_like(vector, 9), &before, &after);
}

START_TEST(pads_add_and_crop)
{
    tw_value *x = tw_given_counting(TW_SHAPE(3));
    tw_assert_vector(padded_with_nines(x, 2, 1), TW_NUMBERS(9, 9, 1, 2, 3, 9));
    tw_assert_vector(padded_with_nines(x, -1, 1), TW_NUMBERS(2, 3, 9));
    tw_assert_vector(padded_with_nines(x, -1, -1), TW_NUMBERS(2));
    tw_assert_vector(padded_with_nines(x, -5, 4), TW_NUMBERS(9, 9));
    tw_assert_vector(padded_with_nines(x, INT64_MAX, INT64_MIN), TW_NUMBERS(9, 9));
    tw_assert_vector(tw_shift(x, 0, 1, 0), TW_NUMBERS(0, 1, 2));
    tw_assert_vector(tw_shift(x, 0, -2, 0), TW_NUMBERS(3, 0, 0));
    tw_assert_vector(tw_shift(x, 0, INT64_MIN, 7), TW_NUMBERS(7, 7, 7));
}
END_TEST

START_TEST(what_changes_nothing_adds_no_node)
{
    tw_value *x = tw_given_reals(TW_SHAPE(1, 3));
    tw_box whole = tw_box_whole(x->shape);
    const int64_t none[] = {0, 0};
    tw_value *part;
    tw_split(x, 1, (int64_t[]){3}, 1, &part);
    const tw_value *results[] = {
        part,
        tw_reshape(x, x->shape),
        tw_move_axis(x, 1, 1),
        tw_broadcast(x, x->shape),
        tw_slice(x, &whole),
        tw_flip(x, 0),
        tw_concat(&x, 1, 0),
        tw_insert(x, x, &whole),
        tw_sum(x, tw_axis(0)),
    };
    for (size_t i = 0; i < TW_COUNT_OF(results); i++)
        ck_assert_msg(results[i] == x, "result %zu", i);
    ck_assert_uint_eq(x->graph->nodes.count, 0);
    ck_assert_ptr_eq(tw_pad(x, tw_like(x, 0), none, none), x);
    ck_assert_ptr_eq(tw_squeeze(tw_unsqueeze(x, 2), 2), x);
    ck_assert_ptr_eq(tw_swap_axes(tw_swap_axes(x, 0, 1), 0, 1), x);
}
END_TEST

/* ---- Reshaping by strides ---- */

/* Spreads the factors 2, 2, 2 and 3 over five axes. */
static tw_shape random_shape_of_24(tw_test_random *random)
{
    tw_shape shape = TW_SHAPE(1, 1, 1, 1, 1);
    for (int i = 0; i < 4; i++)
        shape.dims[tw_test_integer(random, 0, shape.rank - 1)] *= i == 0 ? 3 : 2;
    return shape;
}

/* Mostly runs of axes that could merge, broken by gaps, reversals and repeats. */
static tw_layout random_layout_of_24(tw_test_random *random)
{
    tw_layout layout = tw_layout_dense(TW_F64, random_shape_of_24(random));
    int64_t stride = 1;
    for (int axis = layout.rank - 1; axis >= 0; axis--) {
        if (tw_test_integer(random, 0, 2) == 0)
            stride = tw_test_integer(random, -2, 3);
        layout.strides[axis] = stride;
        stride *= layout.dims[axis];
    }
    tw_layout_normalize(&layout);
    return layout;
}

static int64_t offset_of_element(const tw_layout *layout, int64_t number)
{
    int64_t offset = 0;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        offset += number % layout->dims[axis] * layout->strides[axis];
        number /= layout->dims[axis];
    }
    return offset;
}

static bool same_elements(const tw_layout *first, const tw_layout *second)
{
    for (int64_t number = 0; number < tw_layout_count(first); number++)
        if (offset_of_element(first, number) != offset_of_element(second, number))
            return false;
    return true;
}

/* Each stride must be the offset of the element that is one step along its axis. */
static bool strides_can_reshape(const tw_layout *input, tw_shape shape)
{
    tw_layout only_candidate = tw_layout_dense(input->dtype, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        only_candidate.strides[axis] = offset_of_element(input, only_candidate.strides[axis]);
    return same_elements(input, &only_candidate);
}

START_TEST(reshape_is_a_view_exactly_when_strides_allow)
{
    enum {
        TRIAL_COUNT = 3000
    };
    tw_test_random random = {3};
    tw_value *x = tw_given_counting(TW_SHAPE(24));
    int view_count = 0;
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        tw_layout input = random_layout_of_24(&random);
        tw_value *y = tw_reshape(x, random_shape_of_24(&random));
        tw_region region;
        bool is_view = tw_op_reshape.view(y->producer, 0, &input, &region);
        if (is_view != strides_can_reshape(&input, y->shape) ||
            (is_view && (region.offset != 0 || !same_elements(&input, &region.layout))))
            ck_abort_msg("trial %d is wrong", trial);
        view_count += is_view;
    }
    ck_assert(view_count > TRIAL_COUNT / 10 && view_count < TRIAL_COUNT * 9 / 10);
}
END_TEST

/* ---- Gradients ---- */

START_TEST(reshape_transpose_and_broadcast_have_gradients)
{
    tw_value *x = tw_reshape(tw_given_reals(TW_SHAPE(4, 6)), TW_SHAPE(2, 3, 1, 4));
    tw_value *y = tw_transpose(x, (int[]){1, 2, 3, 0});
    tw_test_assert_gradients(tw_broadcast(y, TW_SHAPE(2, 3, 2, 4, 2)));
}
END_TEST

START_TEST(slice_and_insert_have_gradients)
{
    tw_box source = {.starts = {3, 1}, .counts = {2, 2}, .steps = {-3, 2}};
    tw_box target = {.starts = {0, 2}, .counts = {2, 2}, .steps = {2, -1}};
    tw_value *patch = tw_slice(tw_flip(tw_given_reals(TW_SHAPE(4, 5)), 1), &source);
    tw_test_assert_gradients(tw_insert(tw_given_reals(TW_SHAPE(3, 3)), patch, &target));
}
END_TEST

START_TEST(split_and_concat_have_gradients)
{
    tw_value *parts[4];
    tw_split(tw_given_reals(TW_SHAPE(2, 6)), 1, (int64_t[]){2, 1, 0, 3}, 4, parts);
    tw_value *ones = tw_full(tw_case_graph(), TW_F64, TW_SHAPE(2, 1), 1);
    tw_value *some[] = {parts[3], ones, parts[0], parts[2], parts[0]};
    tw_test_assert_gradients(tw_concat(some, TW_COUNT_OF(some), 1));
}
END_TEST

START_TEST(pad_has_gradients)
{
    tw_value *fill = tw_given_reals(TW_SHAPE(1));
    tw_test_assert_gradients(
        tw_pad(tw_given_reals(TW_SHAPE(3, 4)), fill, (int64_t[]){1, -1}, (int64_t[]){-1, 2}));
}
END_TEST

START_TEST(stop_gradient_passes_only_values)
{
    tw_value *x = tw_given_counting(TW_SHAPE(2));
    tw_value *y = tw_multiply(x, tw_stop_gradient(x));
    tw_assert_vector(y, TW_NUMBERS(1, 4));
    tw_assert_vector(tw_gradient_of_sum(y, x), TW_NUMBERS(1, 2));
}
END_TEST

/* ---- Errors ---- */

START_TEST(bad_shapes_and_axes_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(2, 3));
    tw_assert_rejected(tw_reshape(x, TW_SHAPE(4, 2)), "has 6 elements, but the new shape [4, 2]");
    tw_assert_rejected(tw_reshape(x, TW_SHAPE(-2, -3)), "negative size");
    tw_assert_rejected(tw_broadcast(x, TW_SHAPE(INT64_MAX, 2, 3)), "too many elements");
    tw_assert_rejected(tw_broadcast(x, TW_SHAPE(3)), "[2, 3] does not broadcast to [3]");
    tw_assert_rejected(tw_sum_to(x, TW_SHAPE(2)), "[2] does not broadcast to [2, 3]");
    tw_assert_rejected(tw_transpose(x, (int[]){1, 1}), "axis 1 twice");
    tw_assert_rejected(tw_transpose(x, (int[]){-1, 0}), "has no axis -1");
    tw_assert_rejected(tw_move_axis(x, 0, 99), "has no axis 99");
    tw_assert_rejected(tw_unsqueeze(x, 3), "has no axis 3");
    tw_assert_rejected(tw_squeeze(x, 1), "its size is 3; expected 1");
    tw_assert_rejected(tw_along_axis(x, 0, 2), "expected a vector");
    tw_assert_rejected(tw_positions(x->graph, x->shape, 2), "has no axis 2");
}
END_TEST

START_TEST(too_many_axes_are_unsupported)
{
    tw_value *x = tw_along_axis(tw_given_reals(TW_SHAPE(2)), 0, TW_MAX_RANK);
    tw_unsqueeze(x, 0);
    TW_ASSERT_FAILS(tw_graph_take_status(x->graph), TW_UNSUPPORTED, "13 axes");
    tw_reshape(x, (tw_shape){.rank = 40});
    TW_ASSERT_FAILS(tw_graph_take_status(x->graph), TW_UNSUPPORTED, "40 axes");
    tw_take(x, tw_full(x->graph, TW_I64, TW_SHAPE(2, 2), 0), 0);
    TW_ASSERT_FAILS(tw_graph_take_status(x->graph), TW_UNSUPPORTED, "13 axes");
}
END_TEST

START_TEST(bad_boxes_and_parts_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(4));
    tw_assert_rejected(tw_narrow(x, 0, 3, 2), "2 positions from 3 in steps of 1 do not fit");
    tw_assert_rejected(tw_narrow(x, 0, -1, 2), "do not fit");
    tw_assert_rejected(tw_narrow(x, 0, 1, -1), "do not fit");
    tw_assert_rejected(tw_slice(x, &(tw_box){{1}, {2}, {0}}), "do not fit");
    tw_assert_rejected(tw_slice(x, &(tw_box){{1}, {2}, {-2}}), "do not fit");
    tw_assert_rejected(tw_slice(x, &(tw_box){{1}, {3}, {INT64_MIN}}), "do not fit");
    tw_assert_rejected(tw_insert(x, x, &(tw_box){{1}, {2}, {1}}), "the patch; expected f64 [2]");
    tw_assert_rejected(padded_with_nines(x, -3, -2), "without a valid size");
    tw_assert_rejected(padded_with_nines(x, INT64_MAX, 1), "without a valid size");
    tw_assert_rejected(tw_pad(x, x, (int64_t[]){1}, (int64_t[]){1}), "expected one f64");
    tw_assert_rejected(tw_concat((tw_value *[]){x, tw_cast(x, TW_F32)}, 2, 0), "expected f64 [4]");

    tw_value *parts[2];
    tw_split(x, 0, (int64_t[]){1, 2}, 2, parts);
    tw_assert_rejected(parts[1], "add up to 3; expected 4");
    tw_split(x, 0, (int64_t[]){5, -1}, 2, parts);
    tw_assert_rejected(parts[0], "part 1 has size -1");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_views");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, axes_are_reordered);
    tcase_add_test(all, axes_are_added_removed_and_repeated);
    tcase_add_test(all, boxes_are_read_and_replaced);
    tcase_add_test(all, parts_are_cut_and_joined);
    tcase_add_test(all, pads_add_and_crop);
    tcase_add_test(all, what_changes_nothing_adds_no_node);
    tcase_add_test(all, reshape_is_a_view_exactly_when_strides_allow);
    tcase_add_test(all, reshape_transpose_and_broadcast_have_gradients);
    tcase_add_test(all, slice_and_insert_have_gradients);
    tcase_add_test(all, split_and_concat_have_gradients);
    tcase_add_test(all, pad_has_gradients);
    tcase_add_test(all, stop_gradient_passes_only_values);
    tcase_add_test(all, bad_shapes_and_axes_are_rejected);
    tcase_add_test(all, too_many_axes_are_unsupported);
    tcase_add_test(all, bad_boxes_and_parts_are_rejected);
    return suite;
}
