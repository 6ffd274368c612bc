/* Converting an array's elements to a feed's type, and normalising bytes. */
#include "core/base/scalar.h"
#include "tests/data/files.h"

static tw_status create_loader(tw_dtype dtype, tw_shape shape, bool is_label, const char *normalize,
                               tw_loader **out_loader)
{
    tw_feed feed = {{"x", dtype, shape, NULL}, is_label};
    return tw_test_create_loader(
        &(tw_loader_config){.feeds = &feed, .feed_count = 1, .normalize = normalize}, false,
        out_loader);
}

static void assert_second_example(tw_loader *loader, tw_dtype dtype, const double *expected,
                                  int64_t count)
{
    const tw_tensor *tensor;
    TW_ASSERT_OK(tw_loader_gather_feed(loader, 0, (int64_t[]){1, 1}, 2, &tensor));
    ck_assert_int_eq(tensor->dtype, dtype);
    ck_assert_int_eq(tw_shape_count(tensor->shape), 2 * count);
    for (int64_t i = 0; i < 2 * count; i++)
        ck_assert_double_eq(tw_load_real(dtype, tensor->data, i), expected[i % count]);
}

/* ---- Types ---- */

/* The array has two examples of two elements, of which the first example is zeros. */
typedef struct type_case {
    tw_dtype from, to;
    double elements[2];
    bool is_label;
} type_case;

static tw_status create_for_types(const type_case *types, tw_loader **out_loader)
{
    double elements[] = {0, 0, types->elements[0], types->elements[1]};
    tw_test_add_array("x", tw_test_npy(types->from, TW_SHAPE(2, 2), elements));
    return create_loader(types->to, TW_SHAPE(TW_FREE, 2), types->is_label, NULL, out_loader);
}

static const type_case value_preserving[] = {
    {TW_F32, TW_F32, {1.5, -2}, false},   {TW_F64, TW_F32, {1.5, -2}, false},
    {TW_F16, TW_F64, {1.5, -2}, false},   {TW_F32, TW_BF16, {1.5, -2}, false},
    {TW_U8, TW_U8, {1, 255}, false},      {TW_U8, TW_I64, {1, 255}, false},
    {TW_I32, TW_I64, {-100, 7}, false},   {TW_I64, TW_I8, {-128, 127}, false},
    {TW_I64, TW_U64, {0, 0x1p62}, false}, {TW_U64, TW_I64, {0, 0x1p62}, false},
    {TW_I64, TW_BOOL, {1, 0}, false},     {TW_BOOL, TW_F32, {1, 0}, false},
    {TW_BOOL, TW_I64, {0, 1}, false},     {TW_U8, TW_F32, {1, 255}, true},
    {TW_I64, TW_F32, {-3, 100000}, true},
};

START_TEST(values_survive_conversion)
{
    tw_loader *loader;
    TW_ASSERT_OK(create_for_types(&value_preserving[_i], &loader));
    assert_second_example(loader, value_preserving[_i].to, value_preserving[_i].elements, 2);
}
END_TEST

START_TEST(float_labels_are_left_to_the_loss)
{
    type_case types = {TW_F64, TW_I64, {0.25, 0.75}, true};
    tw_loader *loader;
    TW_ASSERT_OK(create_for_types(&types, &loader));
    assert_second_example(loader, TW_F64, types.elements, 2);
}
END_TEST

static const struct {
    type_case types;
    const char *message;
} refusals[] = {
    {{TW_I64, TW_F32, {1, 2}, false}, "x.npy: array 'x': found i64, expected f32"},
    {{TW_I8, TW_F32, {1, 2}, false}, "found i8, expected f32"},
    {{TW_F32, TW_I64, {1, 2}, false}, "found f32, expected i64"},
    {{TW_F32, TW_BOOL, {1, 0}, false}, "found f32, expected bool"},
    {{TW_I64, TW_I8, {0, 128}, false}, "'x': example 1 holds 128, expected -128 to 127 to fit i8"},
    {{TW_I64, TW_I32, {-0x1p31 - 1, 0}, true}, "example 1 holds -2147483649"},
    {{TW_I8, TW_U64, {0, -1}, false}, "holds -1, expected 0 to 18446744073709551615"},
    {{TW_U64, TW_I64, {0x1p63, 0}, false}, "holds 9223372036854775808"},
    {{TW_U8, TW_BOOL, {1, 2}, false}, "holds 2, expected 0 to 1"},
};

START_TEST(doubtful_conversions_are_refused)
{
    tw_loader *loader;
    TW_ASSERT_FAILS(create_for_types(&refusals[_i].types, &loader), TW_INVALID_DATA,
                    refusals[_i].message);
}
END_TEST

/* ---- Normalising ---- */

/* Two examples of four bytes, the first all zeros. */
static void add_pixels(tw_shape shape)
{
    tw_test_add_array("x", tw_test_npy(TW_U8, shape, (double[]){0, 0, 0, 0, 0, 255, 51, 255}));
}

static const tw_dtype float_types[] = {TW_F32, TW_F64, TW_F16, TW_BF16};

static double rounded(tw_dtype dtype, double value)
{
    return tw_scalar_narrow(dtype, (tw_scalar){.real = value}).real;
}

START_TEST(bytes_are_scaled_by_default)
{
    add_pixels(TW_SHAPE(2, 4));
    tw_loader *loader;
    TW_ASSERT_OK(create_loader(TW_F32, TW_SHAPE(TW_FREE, 4), false, NULL, &loader));
    assert_second_example(loader, TW_F32, (double[]){0, 1, 0.2F, 1}, 4);
    ck_assert_str_eq(tw_test_log(), "");
}
END_TEST

START_TEST(one_pair_serves_every_channel)
{
    add_pixels(TW_SHAPE(2, 2, 2));
    tw_loader *loader;
    TW_ASSERT_OK(create_loader(TW_F32, TW_SHAPE(TW_FREE, 2, 2), false, "0.5,0.25", &loader));
    assert_second_example(loader, TW_F32, (double[]){-2, 2, -1.2F, 2}, 4);
    ck_assert_str_eq(tw_test_log(), "");
}
END_TEST

static const struct {
    tw_shape array, description;
} two_channels[] = {
    {{3, {2, 2, 2}}, {3, {TW_FREE, 2, 2}}},
    {{3, {2, 2, 2}}, {2, {TW_FREE, 4}}},
    {{2, {2, 4}}, {3, {TW_FREE, 2, 2}}},
};

START_TEST(each_channel_has_its_pair)
{
    tw_dtype dtype = float_types[(size_t)_i % TW_COUNT_OF(float_types)];
    size_t row = (size_t)_i / TW_COUNT_OF(float_types);
    add_pixels(two_channels[row].array);
    tw_loader *loader;
    TW_ASSERT_OK(
        create_loader(dtype, two_channels[row].description, false, "0.5,0.25:-1,2", &loader));
    assert_second_example(loader, dtype, (double[]){-2, 2, rounded(dtype, 0.6), 1}, 4);
}
END_TEST

START_TEST(pairs_must_match_the_channels)
{
    add_pixels(TW_SHAPE(2, 2, 2));
    tw_loader *loader;
    TW_ASSERT_FAILS(create_loader(TW_F32, TW_SHAPE(TW_FREE, 1, 2, 2), false, "0,1:0,1", &loader),
                    TW_INVALID_DATA, "has 2 pairs, but an example's first axis gives 1 channel");
}
END_TEST

START_TEST(normalizing_nothing_gets_a_warning)
{
    add_pixels(TW_SHAPE(2, 4));
    tw_loader *loader;
    TW_ASSERT_OK(create_loader(TW_F32, TW_SHAPE(TW_FREE, 4), true, "0.5,0.25", &loader));
    assert_second_example(loader, TW_F32, (double[]){0, 255, 51, 255}, 4);
    ck_assert_str_eq(tw_test_log(), "warning: normalize has no effect, since it applies only to u8 "
                                    "arrays for float inputs\n");
}
END_TEST

START_TEST(the_option_text_is_checked)
{
    TW_ASSERT_OK(tw_normalization_check(NULL));
    TW_ASSERT_OK(tw_normalization_check("0.1307, 0.3081"));
    TW_ASSERT_OK(tw_normalization_check("-1,2e-1:0,1:.5,.5"));

    static const char *const bad[] = {"",     "1",   "1,",    ",1",    "0,0",   "0,-1",   "0,1:",
                                      "0,1x", "0:1", "0,1,2", "nan,1", "0,inf", "0,1e999"};
    for (size_t i = 0; i < TW_COUNT_OF(bad); i++)
        TW_ASSERT_FAILS(tw_normalization_check(bad[i]), TW_INVALID_ARGUMENT, "expected MEAN,STD");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data conversion");

    TCase *types = tw_test_data_case(suite, "types");
    tcase_add_loop_test(types, values_survive_conversion, 0, TW_COUNT_OF(value_preserving));
    tcase_add_test(types, float_labels_are_left_to_the_loss);
    tcase_add_loop_test(types, doubtful_conversions_are_refused, 0, TW_COUNT_OF(refusals));

    TCase *bytes = tw_test_data_case(suite, "normalising");
    tcase_add_test(bytes, bytes_are_scaled_by_default);
    tcase_add_test(bytes, one_pair_serves_every_channel);
    tcase_add_loop_test(bytes, each_channel_has_its_pair, 0,
                        TW_COUNT_OF(two_channels) * TW_COUNT_OF(float_types));
    tcase_add_test(bytes, pairs_must_match_the_channels);
    tcase_add_test(bytes, normalizing_nothing_gets_a_warning);
    tcase_add_test(bytes, the_option_text_is_checked);
    return suite;
}
