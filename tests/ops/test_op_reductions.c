/* Reductions, scans and matrix products. */
#include "ops/registry.h"
#include "tests/ops/fixture.h"

/* ---- Reduce ---- */

START_TEST(reductions_have_their_values)
{
    tw_value *x = tw_given(TW_F32, TW_SHAPE(2, 3), TW_NUMBERS(3, -1, 3, 2, 5, -4));
    tw_axes rows = tw_axis(1);
    tw_assert_tensor(tw_sum(x, tw_axis(0)), TW_SHAPE(1, 3), TW_NUMBERS(5, 4, -1));
    tw_assert_tensor(tw_mean(x, rows), TW_SHAPE(2, 1), TW_NUMBERS(5.0 / 3, 1));
    tw_assert_tensor(tw_reduce(TW_REDUCE_PRODUCT, x, rows), TW_SHAPE(2, 1), TW_NUMBERS(-9, -40));
    tw_assert_tensor(tw_reduce(TW_REDUCE_MAX, x, rows), TW_SHAPE(2, 1), TW_NUMBERS(3, 5));
    tw_assert_tensor(tw_reduce(TW_REDUCE_ARGMAX, x, rows), TW_SHAPE(2, 1), TW_NUMBERS(0, 1));
    tw_assert_tensor(tw_reduce(TW_REDUCE_ARGMIN, x, rows), TW_SHAPE(2, 1), TW_NUMBERS(1, 2));
    tw_assert_tensor(tw_reduce_all(TW_REDUCE_MIN, x), TW_SCALAR_SHAPE, TW_NUMBERS(-4));
    tw_assert_tensor(tw_sum(tw_given_counting(TW_SHAPE(2, 2, 2)), tw_axis(0) | tw_axis(2)),
                     TW_SHAPE(1, 2, 1), TW_NUMBERS(14, 22));
}
END_TEST

static tw_value *reduce_vector(tw_reduction reduction, tw_dtype dtype, tw_numbers elements)
{
    return tw_reduce(reduction, tw_given_vector(dtype, elements), tw_axis(0));
}

START_TEST(reductions_of_nothing_give_their_identities)
{
    tw_assert_vector(reduce_vector(TW_REDUCE_SUM, TW_F32, TW_NO_NUMBERS), TW_NUMBERS(0));
    tw_assert_vector(reduce_vector(TW_REDUCE_PRODUCT, TW_I32, TW_NO_NUMBERS), TW_NUMBERS(1));
    tw_assert_vector(reduce_vector(TW_REDUCE_MAX, TW_F32, TW_NO_NUMBERS), TW_NUMBERS(-INFINITY));
    tw_assert_vector(reduce_vector(TW_REDUCE_MIN, TW_I8, TW_NO_NUMBERS), TW_NUMBERS(127));
    tw_assert_vector(reduce_vector(TW_REDUCE_MIN, TW_BOOL, TW_NO_NUMBERS), TW_NUMBERS(1));
}
END_TEST

START_TEST(extremes_find_the_first_nan)
{
    tw_numbers elements = TW_NUMBERS(9, NAN, -9, NAN, 1);
    tw_assert_all_nan(reduce_vector(TW_REDUCE_MAX, TW_F32, elements));
    tw_assert_all_nan(reduce_vector(TW_REDUCE_MIN, TW_F32, elements));
    tw_assert_vector(reduce_vector(TW_REDUCE_ARGMAX, TW_F32, elements), TW_NUMBERS(1));
    tw_assert_vector(reduce_vector(TW_REDUCE_ARGMIN, TW_F32, elements), TW_NUMBERS(1));
}
END_TEST

START_TEST(narrow_types_accumulate_widely)
{
    tw_numbers large_and_small = TW_NUMBERS(2048, 1, 1, -2048);
    tw_value *halves = tw_given_vector(TW_F16, large_and_small);
    tw_assert_vector(tw_sum(halves, tw_axis(0)), TW_NUMBERS(2));
    tw_assert_vector(tw_scan(TW_REDUCE_SUM, halves, 0), TW_NUMBERS(2048, 2048, 2050, 2));
    tw_assert_vector(tw_mean(tw_given_vector(TW_F16, TW_NUMBERS(60000, 60000)), tw_axis(0)),
                     TW_NUMBERS(60000));
    tw_assert_vector(tw_mean(tw_given_vector(TW_I8, TW_NUMBERS(100, 121)), tw_axis(0)),
                     TW_NUMBERS(110));
}
END_TEST

START_TEST(reduction_has_gradients_over_every_set_of_axes)
{
    tw_value *x = tw_given_random(TW_F64, TW_SHAPE(2, 3, 2), -1.5, 1.5);
    tw_value *total = x;
    for (tw_axes axes = 1; axes < tw_axis(x->shape.rank); axes++)
        total = tw_add(total, tw_reduce((tw_reduction)_i, x, axes));
    tw_test_assert_gradients(total);
}
END_TEST

/* With no zero, one zero and two zeros in a row. */
static tw_value *rows_with_zeros(void)
{
    return tw_given(TW_F64, TW_SHAPE(3, 5),
                    TW_NUMBERS(2, -1, 3, 0.5, 2, 2, 3, 0, -1, 4, 3, 0, 2, 0, 5));
}

START_TEST(products_have_gradients_at_zeros)
{
    tw_value *x = rows_with_zeros();
    tw_test_assert_gradients(
        tw_add(tw_reduce(TW_REDUCE_PRODUCT, x, tw_axis(1)), tw_scan(TW_REDUCE_PRODUCT, x, 1)));
}
END_TEST

START_TEST(equal_extremes_share_the_gradient)
{
    tw_value *x = tw_given_vector(TW_BF16, TW_NUMBERS(3, 1, 3, 2));
    tw_assert_vector(tw_gradient_of_sum(tw_reduce_all(TW_REDUCE_MAX, x), x),
                     TW_NUMBERS(0.5, 0, 0.5, 0));
}
END_TEST

START_TEST(empty_reductions_have_empty_gradients)
{
    tw_value *x = tw_given(TW_F64, TW_SHAPE(2, 0), TW_NO_NUMBERS);
    for (tw_reduction reduction = TW_REDUCE_SUM; reduction <= TW_REDUCE_MIN; reduction++)
        tw_assert_tensor(tw_gradient_of_sum(tw_reduce_all(reduction, x), x), x->shape,
                         TW_NO_NUMBERS);
    tw_assert_tensor(tw_gradient_of_sum(tw_scan(TW_REDUCE_PRODUCT, x, 1), x), x->shape,
                     TW_NO_NUMBERS);
}
END_TEST

START_TEST(bad_reductions_are_rejected)
{
    tw_value *x = tw_given_reals(TW_SHAPE(2, 3));
    tw_assert_rejected(tw_sum(x, tw_axis(31)), "[2, 3] has no axis 31");
    tw_assert_rejected(tw_mean(x, tw_axis(2)), "has no axis 2");
    tw_assert_rejected(tw_sum(tw_cast(x, TW_BOOL), tw_axis(0)), "found bool");
    tw_assert_rejected(tw_reduce_all(TW_REDUCE_ARGMAX, x), "found 2 axes");
    tw_assert_rejected(reduce_vector(TW_REDUCE_ARGMIN, TW_F32, TW_NO_NUMBERS), "is empty");
    tw_assert_rejected(tw_scan(TW_REDUCE_MAX, x, 0), "expected a sum or a product");
    tw_assert_rejected(tw_scan(TW_REDUCE_SUM, x, -1), "has no axis -1");
}
END_TEST

/* ---- Scan ---- */

START_TEST(scans_have_their_values)
{
    tw_value *x = tw_given_counting(TW_SHAPE(2, 3));
    tw_assert_tensor(tw_scan(TW_REDUCE_SUM, x, 0), x->shape, TW_NUMBERS(1, 2, 3, 5, 7, 9));
    tw_assert_tensor(tw_scan(TW_REDUCE_PRODUCT, tw_cast(x, TW_I32), 1), x->shape,
                     TW_NUMBERS(1, 2, 6, 4, 20, 120));
}
END_TEST

START_TEST(scan_has_gradients_along_every_axis)
{
    tw_value *x = tw_given_random(TW_F64, TW_SHAPE(9, 1, 2), -1.5, 1.5);
    tw_value *total = x;
    for (int axis = 0; axis < x->shape.rank; axis++)
        total = tw_add(total, tw_scan((tw_reduction)_i, x, axis));
    tw_test_assert_gradients(total);
}
END_TEST

/* ---- Matmul ---- */

START_TEST(matrices_are_multiplied)
{
    tw_value *a = tw_given_counting(TW_SHAPE(2, 3));
    tw_value *b = tw_given_counting(TW_SHAPE(3, 2));
    tw_assert_tensor(tw_matmul(a, b), TW_SHAPE(2, 2), TW_NUMBERS(22, 28, 49, 64));
    tw_assert_tensor(tw_matmul(a, tw_swap_axes(a, 0, 1)), TW_SHAPE(2, 2),
                     TW_NUMBERS(14, 32, 32, 77));
    tw_assert_tensor(tw_matmul(tw_cast(tw_negate(a), TW_I32), tw_cast(b, TW_I32)), TW_SHAPE(2, 2),
                     TW_NUMBERS(-22, -28, -49, -64));
    tw_assert_tensor(tw_matmul(tw_unsqueeze(a, 1), b), TW_SHAPE(2, 1, 2),
                     TW_NUMBERS(22, 28, 49, 64));
    tw_assert_tensor(tw_matmul(a, tw_unsqueeze(a, 2)), TW_SHAPE(2, 2, 1),
                     TW_NUMBERS(14, 32, 32, 77));
    tw_assert_tensor(tw_matmul(tw_narrow(a, 1, 0, 0), tw_narrow(b, 0, 0, 0)), TW_SHAPE(2, 2),
                     TW_NUMBERS(0, 0, 0, 0));
}
END_TEST

START_TEST(wide_product_equals_summed_products)
{
    tw_value *a = tw_given_reals(TW_SHAPE(3, 5));
    tw_value *b = tw_given_reals(TW_SHAPE(5, 300));
    tw_value *sums = tw_squeeze(tw_sum(tw_multiply(tw_unsqueeze(a, 2), b), tw_axis(1)), 1);
    tw_test_assert_close(tw_computed(tw_matmul(a, b)), tw_computed(sums), 1e-12);
}
END_TEST

static const struct {
    tw_shape a, b;
} matmul_shapes[] = {
    {{2, {2, 3}}, {2, {3, 4}}},          {{4, {2, 2, 1, 3}}, {2, {3, 2}}},
    {{3, {2, 2, 3}}, {4, {1, 1, 3, 2}}}, {{2, {2, 3}}, {3, {2, 3, 2}}},
    {{4, {2, 1, 2, 3}}, {3, {3, 3, 2}}},
};

/* A value of this shape that is the transpose of an input. */
static tw_value *given_transposed(tw_shape shape)
{
    int last = shape.rank - 1;
    tw_shape source = shape;
    source.dims[last] = shape.dims[last - 1];
    source.dims[last - 1] = shape.dims[last];
    return tw_swap_axes(tw_given_reals(source), last - 1, last);
}

START_TEST(matmul_has_gradients)
{
    tw_shape a = matmul_shapes[_i].a;
    tw_shape b = matmul_shapes[_i].b;
    tw_test_assert_gradients(tw_add(tw_matmul(tw_given_reals(a), given_transposed(b)),
                                    tw_matmul(given_transposed(a), tw_given_reals(b))));
}
END_TEST

START_TEST(a_weights_gradient_is_one_product_in_its_own_order)
{
    tw_value *x = tw_given_reals(TW_SHAPE(2, 5, 3));
    tw_value *weights = tw_given_reals(TW_SHAPE(4, 3));
    tw_value *gradient = tw_gradient_of_sum(tw_matmul(x, tw_swap_axes(weights, 0, 1)), weights);
    ck_assert_ptr_eq(gradient->producer->op, tw_op_find(TW_OP_MATMUL));
}
END_TEST

START_TEST(bad_products_are_rejected)
{
    tw_value *a = tw_given_reals(TW_SHAPE(2, 2, 3));
    tw_assert_rejected(tw_matmul(a, tw_given_reals(TW_SHAPE(4, 5))),
                       "cannot multiply [2, 2, 3] by [4, 5]: the inner sizes 3 and 4 differ");
    tw_assert_rejected(tw_matmul(a, tw_given_reals(TW_SHAPE(3))), "at least two axes");
    tw_assert_rejected(tw_matmul(a, tw_given_reals(TW_SHAPE(3, 3, 1))), "do not broadcast");
    tw_assert_rejected(tw_matmul(a, tw_cast(a, TW_F32)), "f64 and f32");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_reductions");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_test(all, reductions_have_their_values);
    tcase_add_test(all, reductions_of_nothing_give_their_identities);
    tcase_add_test(all, extremes_find_the_first_nan);
    tcase_add_test(all, narrow_types_accumulate_widely);
    tcase_add_loop_test(all, reduction_has_gradients_over_every_set_of_axes, TW_REDUCE_SUM,
                        TW_REDUCE_MIN + 1);
    tcase_add_test(all, products_have_gradients_at_zeros);
    tcase_add_test(all, equal_extremes_share_the_gradient);
    tcase_add_test(all, empty_reductions_have_empty_gradients);
    tcase_add_test(all, bad_reductions_are_rejected);
    tcase_add_test(all, scans_have_their_values);
    tcase_add_loop_test(all, scan_has_gradients_along_every_axis, TW_REDUCE_SUM,
                        TW_REDUCE_PRODUCT + 1);
    tcase_add_test(all, matrices_are_multiplied);
    tcase_add_test(all, wide_product_equals_summed_products);
    tcase_add_loop_test(all, matmul_has_gradients, 0, TW_COUNT_OF(matmul_shapes));
    tcase_add_test(all, a_weights_gradient_is_one_product_in_its_own_order);
    tcase_add_test(all, bad_products_are_rejected);
    return suite;
}
