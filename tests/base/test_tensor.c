/* Shapes and batches. */
#include <string.h>

#include "core/base/tensor.h"
#include "tests/support/faults.h"

START_TEST(shapes_count_elements_and_bytes)
{
    ck_assert_int_eq(tw_shape_count(TW_SCALAR_SHAPE), 1);
    ck_assert_int_eq(tw_shape_count(TW_SHAPE(2, 0, 4)), 0);
    ck_assert_int_eq(tw_shape_count_between(TW_SHAPE(2, 3, 4, 5), 1, 3), 12);
    ck_assert_uint_eq(tw_shape_bytes(TW_SHAPE(1 << 20, 1 << 20), TW_F16), UINT64_C(1) << 41);
}
END_TEST

START_TEST(negative_and_overflowing_shapes_are_invalid)
{
    const int64_t large = INT64_C(1) << 32;
    ck_assert(tw_shape_is_valid(TW_SHAPE(large, 0, 2)));
    ck_assert(!tw_shape_is_valid(TW_SHAPE(2, TW_FREE)));
    ck_assert(!tw_shape_is_valid(TW_SHAPE(large, large)));
    ck_assert(!tw_shape_is_valid(TW_SHAPE(0, large, large)));
    ck_assert(!tw_shape_is_valid((tw_shape){.rank = TW_MAX_RANK + 1}));
}
END_TEST

START_TEST(shapes_fit_descriptions)
{
    ck_assert(tw_shape_fits(TW_SHAPE(5, 3), TW_SHAPE(TW_FREE, 3)));
    ck_assert(tw_shape_fits(TW_SHAPE(5, 3), (tw_shape){.rank = TW_FREE}));
    ck_assert(!tw_shape_fits(TW_SHAPE(5, 4), TW_SHAPE(TW_FREE, 3)));
    ck_assert(!tw_shape_fits(TW_SHAPE(5), TW_SHAPE(TW_FREE, 3)));
    ck_assert(!tw_shape_equal(TW_SHAPE(1), TW_SCALAR_SHAPE));
}
END_TEST

START_TEST(shapes_broadcast_as_in_numpy)
{
    tw_shape result;
    ck_assert(tw_shape_broadcast(TW_SHAPE(4, 1), TW_SHAPE(2, 1, 3), &result));
    ck_assert(tw_shape_equal(result, TW_SHAPE(2, 4, 3)));
    ck_assert(tw_shape_broadcast(TW_SHAPE(1, 0), TW_SHAPE(0, 1), &result));
    ck_assert(tw_shape_equal(result, TW_SHAPE(0, 0)));
    ck_assert(!tw_shape_broadcast(TW_SHAPE(2, 3), TW_SHAPE(2), &result));
    ck_assert(!tw_shape_broadcast(TW_SHAPE(0), TW_SHAPE(2), &result));
}
END_TEST

START_TEST(shapes_are_formatted_whole)
{
    tw_shape_text text = tw_shape_format(TW_SHAPE(TW_FREE, 3, 28));
    ck_assert_str_eq(text.text, "[?, 3, 28]");
    text = tw_shape_format(TW_SCALAR_SHAPE);
    ck_assert_str_eq(text.text, "[]");

    tw_shape widest = {.rank = TW_MAX_RANK};
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        widest.dims[axis] = INT64_MIN;
    text = tw_shape_format(widest);
    ck_assert_ptr_nonnull(strstr(text.text, ", -9223372036854775808]"));
}
END_TEST

START_TEST(batches_replace_tensors_in_place)
{
    static const float data[6];
    char name[] = "x";
    tw_batch *batch;
    TW_ASSERT_OK(tw_batch_create(tw_test_context(), &batch));
    TW_ASSERT_OK(tw_batch_set(batch, name, TW_I32, 0, NULL, data + 1));
    name[0] = 'y';
    TW_ASSERT_OK(tw_batch_set(batch, name, TW_F32, 1, (int64_t[]){0}, NULL));
    TW_ASSERT_OK(tw_batch_set(batch, "x", TW_F32, 2, (int64_t[]){2, 3}, data));

    const tw_tensor *x = tw_batch_find(batch, "x");
    ck_assert_uint_eq(tw_batch_count(batch), 2);
    ck_assert_ptr_eq(tw_batch_at(batch, 0), x);
    ck_assert_str_eq(tw_tensor_name(x), "x");
    ck_assert_int_eq(tw_tensor_dtype(x), TW_F32);
    ck_assert_int_eq(tw_tensor_rank(x), 2);
    ck_assert_int_eq(tw_tensor_dims(x)[1], 3);
    ck_assert_ptr_eq(tw_tensor_data(x), data);
    ck_assert_ptr_null(tw_batch_at(batch, 2));
    ck_assert_ptr_null(tw_batch_find(batch, "z"));
    tw_batch_destroy(batch);
}
END_TEST

START_TEST(batches_refuse_bad_tensors)
{
    static const float data[1];
    tw_batch *batch;
    TW_ASSERT_OK(tw_batch_create(tw_test_context(), &batch));
    TW_ASSERT_FAILS(tw_batch_set(batch, "x", (tw_dtype)8, 0, NULL, data), TW_INVALID_ARGUMENT,
                    "'x': 8 is no element type");
    TW_ASSERT_FAILS(tw_batch_set(batch, "x", TW_F32, TW_MAX_RANK + 1, NULL, data),
                    TW_INVALID_ARGUMENT, "rank 13");
    TW_ASSERT_FAILS(tw_batch_set(batch, "x", TW_F32, 1, (int64_t[]){-2}, data), TW_INVALID_ARGUMENT,
                    "[-2]");
    TW_ASSERT_FAILS(tw_batch_set(batch, "x", TW_F32, 0, NULL, NULL), TW_INVALID_ARGUMENT,
                    "data is NULL");
    ck_assert_uint_eq(tw_batch_count(batch), 0);
    tw_batch_destroy(batch);
}
END_TEST

static tw_status fill_batch(tw_context *context, void *user_data)
{
    tw_batch *batch;
    TW_TRY(tw_batch_create(context, &batch));
    tw_status status = tw_batch_set(batch, "x", TW_U8, 0, NULL, user_data);
    ck_assert_uint_eq(tw_batch_count(batch), status ? 0 : 1);
    tw_batch_destroy(batch);
    return status;
}

START_TEST(every_allocation_may_fail)
{
    tw_test_sweep_allocations(fill_batch, &(uint8_t){0});
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("tensor");
    TCase *tests = tw_test_case(suite, "tensor");
    tcase_add_test(tests, shapes_count_elements_and_bytes);
    tcase_add_test(tests, negative_and_overflowing_shapes_are_invalid);
    tcase_add_test(tests, shapes_fit_descriptions);
    tcase_add_test(tests, shapes_broadcast_as_in_numpy);
    tcase_add_test(tests, shapes_are_formatted_whole);
    tcase_add_test(tests, batches_replace_tensors_in_place);
    tcase_add_test(tests, batches_refuse_bad_tensors);
    tcase_add_test(tests, every_allocation_may_fail);
    return suite;
}
