/* The corners of ops that ONNX's own node tests leave out, with values worked out by hand. */
#include <math.h>

#include "tests/lowering/fixture.h"

/* A model with one node, whose input x holds these elements, or else 0, 1, 2, ... */
static Onnx__NodeProto *start(int opset, const char *op, const char *inputs, tw_shape shape,
                              const double *elements)
{
    tw_fixture_start(opset);
    tw_fixture_input("x", shape, elements);
    return tw_fixture_node(op, inputs, "y");
}

/* Pools 1, 2, ..., length with a window of 3 and ceil_mode. */
static Onnx__NodeProto *start_ceil_pool(const char *op, int64_t length, int64_t stride)
{
    Onnx__NodeProto *node =
        start(19, op, "x", TW_SHAPE(1, 1, length), (double[]){1, 2, 3, 4, 5, 6});
    TW_TEST_SET_INTS(node, "kernel_shape", 3);
    TW_TEST_SET_INTS(node, "strides", stride);
    TW_TEST_SET_INTS(node, "pads", 1, 1);
    tw_test_set_int(node, "ceil_mode", 1);
    return node;
}

START_TEST(no_window_starts_in_the_end_padding)
{
    start_ceil_pool("MaxPool", 5, 3);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 2), TW_NUMBERS(2, 5));
    start_ceil_pool("MaxPool", 6, 3);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 3), TW_NUMBERS(2, 5, 6));
}
END_TEST

START_TEST(average_pool_never_counts_what_ceil_mode_adds)
{
    start_ceil_pool("AveragePool", 6, 2);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 4), TW_NUMBERS(1.5, 3, 5, 6));
    tw_test_set_int(start_ceil_pool("AveragePool", 6, 2), "count_include_pad", 1);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 4), TW_NUMBERS(1, 3, 5, 3));
}
END_TEST

START_TEST(average_pool_is_one_node_where_its_divisor_is_fixed)
{
    tw_test_set_int(start_ceil_pool("AveragePool", 5, 2), "count_include_pad", 1);
    TW_ASSERT_OK(tw_fixture_lower());
    ck_assert_uint_eq(tw_fixture.graph->nodes.count, 1);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 3), TW_NUMBERS(1, 3, 3));
}
END_TEST

START_TEST(max_pool_indices_count_channels_and_not_padding)
{
    static const double indices[2][4] = {{1, 5, 6, 8}, {2, 5, 6, 10}};
    tw_fixture_start(17);
    tw_fixture_input("x", TW_SHAPE(1, 2, 2, 3),
                     (double[]){-5, -1, -7, -1, -6, -2, -3, -3, -3, -3, -3, -3});
    Onnx__NodeProto *node = tw_fixture_node("MaxPool", "x", "y indices");
    TW_TEST_SET_INTS(node, "kernel_shape", 2, 2);
    TW_TEST_SET_INTS(node, "strides", 2, 2);
    TW_TEST_SET_INTS(node, "pads", 0, 0, 0, 1);
    tw_test_set_int(node, "storage_order", _i);
    tw_fixture_output("indices");
    tw_fixture_expect(0, TW_SHAPE(1, 2, 1, 2), indices[_i], 4);
}
END_TEST

START_TEST(same_padding_puts_the_odd_element_on_the_named_side)
{
    static const char *const modes[] = {"SAME_UPPER", "SAME_LOWER"};
    static const double results[2][3] = {{21, 32, 3}, {10, 21, 32}};
    Onnx__NodeProto *node = start(17, "Conv", "x w", TW_SHAPE(1, 1, 3), (double[]){1, 2, 3});
    tw_fixture_input("w", TW_SHAPE(1, 1, 2), (double[]){1, 10});
    tw_test_set_string(node, "auto_pad", modes[_i]);
    tw_fixture_expect(0, TW_SHAPE(1, 1, 3), results[_i], 3);
}
END_TEST

START_TEST(windows_refuse_senseless_settings)
{
    Onnx__NodeProto *node = start(17, "MaxPool", "x", TW_SHAPE(1, 1, 4), NULL);
    TW_TEST_SET_INTS(node, "kernel_shape", 2);
    TW_TEST_SET_INTS(node, "strides", 0);
    tw_test_set_string(node, "auto_pad", "SAME_UPPER");
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "'strides' is [0]; expected");

    node = start(17, "AveragePool", "x", TW_SHAPE(1, 1, 4), NULL);
    TW_TEST_SET_INTS(node, "kernel_shape", 2, 2);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "expected a list of length 1");
}
END_TEST

START_TEST(softmax_flattens_before_opset_13)
{
    const double logits[] = {0, 0, log(2), log(4)};
    tw_test_set_int(start(12, "Softmax", "x", TW_SHAPE(1, 2, 2), logits), "axis", 1);
    tw_fixture_expect(0, TW_SHAPE(1, 2, 2), TW_NUMBERS(0.125, 0.125, 0.25, 0.5));
    tw_test_set_int(start(13, "Softmax", "x", TW_SHAPE(1, 2, 2), logits), "axis", 1);
    tw_fixture_expect(0, TW_SHAPE(1, 2, 2), TW_NUMBERS(1.0 / 3, 0.2, 2.0 / 3, 0.8));
}
END_TEST

START_TEST(old_opsets_take_attributes)
{
    tw_test_set_float(start(10, "Clip", "x", TW_SHAPE(3), NULL), "max", 1.5F);
    tw_fixture_expect(0, TW_SHAPE(3), TW_NUMBERS(0, 1, 1.5));

    Onnx__NodeProto *slice = start(9, "Slice", "x", TW_SHAPE(4), NULL);
    TW_TEST_SET_INTS(slice, "starts", -3);
    TW_TEST_SET_INTS(slice, "ends", INT64_MAX);
    tw_fixture_expect(0, TW_SHAPE(3), TW_NUMBERS(1, 2, 3));

    TW_TEST_SET_INTS(start(11, "Unsqueeze", "x", TW_SHAPE(2), NULL), "axes", -1, 0);
    tw_fixture_expect(0, TW_SHAPE(1, 2, 1), TW_NUMBERS(0, 1));
}
END_TEST

START_TEST(slice_takes_extreme_bounds_and_steps)
{
    start(17, "Slice", "x highest lowest - lowest", TW_SHAPE(4), NULL);
    tw_fixture_vector("highest", TW_I64, TW_NUMBERS(INFINITY));
    tw_fixture_vector("lowest", TW_I64, TW_NUMBERS(-INFINITY));
    tw_fixture_expect(0, TW_SHAPE(1), TW_NUMBERS(3));
}
END_TEST

START_TEST(range_takes_extreme_bounds_and_refuses_a_zero_step)
{
    start(17, "Range", "start limit delta", TW_SCALAR_SHAPE, NULL);
    tw_fixture_vector("start", TW_I64, TW_NUMBERS(-INFINITY));
    tw_fixture_vector("limit", TW_I64, TW_NUMBERS(INFINITY));
    tw_fixture_vector("delta", TW_I64, TW_NUMBERS(0x1p62));
    tw_fixture_expect(0, TW_SHAPE(4), TW_NUMBERS(-0x1p63, -0x1p62, 0, 0x1p62));

    start(17, "Range", "x x x", TW_SCALAR_SHAPE, NULL);
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "steps of 0 from 0");
}
END_TEST

START_TEST(a_small_power_still_broadcasts)
{
    start(17, "Pow", "x exponent", TW_SCALAR_SHAPE, (double[]){-2});
    tw_fixture_bind("exponent", tw_full(tw_fixture.graph, TW_I32, TW_SHAPE(2), 3));
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(-8, -8));
}
END_TEST

START_TEST(log_sum_exp_takes_large_and_infinite_inputs)
{
    const double rows[] = {1000, 1000, -INFINITY, -INFINITY, INFINITY, 0};
    TW_TEST_SET_INTS(start(17, "ReduceLogSumExp", "x", TW_SHAPE(3, 2), rows), "axes", 1);
    tw_fixture_expect(0, TW_SHAPE(3, 1), TW_NUMBERS(1000 + M_LN2, -INFINITY, INFINITY));
}
END_TEST

START_TEST(half_precision_steps_do_not_overflow)
{
    tw_fixture_start(17);
    tw_fixture_bind("x",
                    tw_test_input(tw_fixture.graph, TW_F16, TW_SHAPE(2), (double[]){300, 400}));
    tw_fixture_node("ReduceL2", "x", "y");
    tw_fixture_expect(0, TW_SHAPE(1), TW_NUMBERS(500));
    ck_assert_int_eq(tw_fixture.outputs[0]->dtype, TW_F16);
}
END_TEST

/* A sparse constant [2, 2] that holds 7 and 9. */
static void start_sparse(tw_shape index_shape, const double *indices)
{
    static int64_t dims[] = {2, 2};
    static Onnx__SparseTensorProto sparse = ONNX__SPARSE_TENSOR_PROTO__INIT;
    Onnx__GraphProto *unused = tw_test_model(17)->graph;
    sparse.values = tw_test_initializer(unused, "", TW_F32, TW_SHAPE(2), (double[]){7, 9});
    sparse.indices = tw_test_initializer(unused, "", TW_I64, index_shape, indices);
    sparse.dims = dims;
    sparse.n_dims = TW_COUNT_OF(dims);

    Onnx__NodeProto *node = start(17, "Constant", "", TW_SCALAR_SHAPE, NULL);
    tw_test_set_int(node, "sparse_value", 0);
    node->attribute[0]->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__SPARSE_TENSOR;
    node->attribute[0]->sparse_tensor = &sparse;
}

START_TEST(constants_come_in_every_form)
{
    tw_test_set_floats(start(17, "Constant", "", TW_SCALAR_SHAPE, NULL), "value_floats",
                       (float[]){1.5F, 2}, 2);
    tw_fixture_expect(0, TW_SHAPE(2), TW_NUMBERS(1.5, 2));
    tw_test_set_int(start(17, "Constant", "", TW_SCALAR_SHAPE, NULL), "value_int", 3);
    tw_fixture_expect(0, TW_SCALAR_SHAPE, TW_NUMBERS(3));
    tw_test_set_ints(start(17, "Constant", "", TW_SCALAR_SHAPE, NULL), "value_ints", NULL, 0);
    tw_fixture_expect(0, TW_SHAPE(0), NULL, 0);

    start_sparse(TW_SHAPE(2), (double[]){1, 2});
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(0, 7, 9, 0));
    start_sparse(TW_SHAPE(2, 2), (double[]){0, 1, 1, 1});
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(0, 7, 0, 9));
    start_sparse(TW_SHAPE(2), (double[]){1, 4});
    TW_ASSERT_FAILS(tw_fixture_lower(), TW_INVALID_MODEL, "the sparse index 4 is out of range");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_ops");
    TCase *tests = tw_fixture_case(suite, "ops");
    tcase_add_test(tests, no_window_starts_in_the_end_padding);
    tcase_add_test(tests, average_pool_never_counts_what_ceil_mode_adds);
    tcase_add_test(tests, average_pool_is_one_node_where_its_divisor_is_fixed);
    tcase_add_loop_test(tests, max_pool_indices_count_channels_and_not_padding, 0, 2);
    tcase_add_loop_test(tests, same_padding_puts_the_odd_element_on_the_named_side, 0, 2);
    tcase_add_test(tests, windows_refuse_senseless_settings);
    tcase_add_test(tests, softmax_flattens_before_opset_13);
    tcase_add_test(tests, old_opsets_take_attributes);
    tcase_add_test(tests, slice_takes_extreme_bounds_and_steps);
    tcase_add_test(tests, range_takes_extreme_bounds_and_refuses_a_zero_step);
    tcase_add_test(tests, a_small_power_still_broadcasts);
    tcase_add_test(tests, log_sum_exp_takes_large_and_infinite_inputs);
    tcase_add_test(tests, half_precision_steps_do_not_overflow);
    tcase_add_test(tests, constants_come_in_every_form);
    return suite;
}
