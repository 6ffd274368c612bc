/* Matching arrays to feeds, fitting their shapes, and gathering batches. */
#include "core/data/fit.h"
#include "tests/data/files.h"

#define ANY TW_FREE

/* ---- Fitting ---- */

typedef struct fit_case {
    tw_shape array, description, fitted;
    const char *error; /* in place of fitted */
} fit_case;

static void assert_fits(tw_status (*fit_shape)(tw_shape, tw_shape, tw_fit *), const fit_case *cases,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tw_fit fit;
        tw_status status = fit_shape(cases[i].array, cases[i].description, &fit);
        if (cases[i].error) {
            TW_ASSERT_FAILS(status, TW_INVALID_DATA, cases[i].error);
        } else {
            TW_ASSERT_OK(status);
            tw_test_assert_shape(fit.shape, cases[i].fitted);
        }
    }
}

START_TEST(examples_are_reshaped_to_fit)
{
    const fit_case cases[] = {
        {TW_SHAPE(9, 4, 5), TW_SHAPE(2, 4, 5), TW_SHAPE(9, 4, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, ANY, 5), TW_SHAPE(9, 4, 5), NULL},
        {TW_SHAPE(9, 1, 5), {.rank = ANY}, TW_SHAPE(9, 1, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 20), TW_SHAPE(9, 20), NULL},
        {TW_SHAPE(9, 3, 4, 5), TW_SHAPE(ANY, 1, 60), TW_SHAPE(9, 1, 60), NULL},
        {TW_SHAPE(9, 20), TW_SHAPE(ANY, 1, 4, 5), TW_SHAPE(9, 1, 4, 5), NULL},
        {TW_SHAPE(9, 60), TW_SHAPE(ANY, 3, 4, 5), TW_SHAPE(9, 3, 4, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 1, 4, 5), TW_SHAPE(9, 1, 4, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 1, ANY, ANY), TW_SHAPE(9, 1, 4, 5), NULL},
        {TW_SHAPE(9, 1, 5), TW_SHAPE(ANY, 1, ANY, ANY), TW_SHAPE(9, 1, 1, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, ANY, ANY, ANY), TW_SHAPE(9, 1, 4, 5), NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, ANY, ANY, 1), TW_SHAPE(9, 4, 5, 1), NULL},
        {TW_SHAPE(9, 4, 5, 1), TW_SHAPE(ANY, 1, ANY, ANY), TW_SHAPE(9, 1, 4, 5), NULL},
        {TW_SHAPE(9), TW_SHAPE(ANY, 1), TW_SHAPE(9, 1), NULL},
        {TW_SHAPE(9, 1), TW_SHAPE(ANY), TW_SHAPE(9), NULL},
    };
    assert_fits(tw_fit_examples, cases, TW_COUNT_OF(cases));
}
END_TEST

START_TEST(examples_are_never_scrambled)
{
    const fit_case cases[] = {
        {TW_SHAPE(9, 4, 5, 3), TW_SHAPE(ANY, 3, 4, 5), .error = "has its channels last"},
        {TW_SHAPE(9, 4, 5, 3), TW_SHAPE(ANY, 3, ANY, ANY), .error = "has its channels last"},
        {TW_SHAPE(9, 3, 4, 5), TW_SHAPE(ANY, 4, 5, 3), .error = "has its channels first"},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 5, 4), .error = "of shape [4, 5], expected [5, 4]"},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 21), .error = "expected [21]"},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, ANY), .error = "expected [?]"},
        {TW_SHAPE(9, 20), TW_SHAPE(ANY, 1, ANY, ANY), .error = "expected [1, ?, ?]"},
        {TW_SHAPE(9), TW_SHAPE(ANY, 10), .error = "of shape [], expected [10]"},
        {TW_SHAPE(9, 10), TW_SHAPE(ANY), .error = "of shape [10], expected []"},
        {TW_SHAPE(9), TW_SCALAR_SHAPE, .error = "cannot be batched"},
        {TW_SCALAR_SHAPE, {.rank = ANY}, .error = "found a scalar"},
    };
    assert_fits(tw_fit_examples, cases, TW_COUNT_OF(cases));
}
END_TEST

START_TEST(whole_arrays_fit_on_every_axis)
{
    const fit_case cases[] = {
        {TW_SCALAR_SHAPE, TW_SCALAR_SHAPE, TW_SCALAR_SHAPE, NULL},
        {TW_SCALAR_SHAPE, {.rank = ANY}, TW_SCALAR_SHAPE, NULL},
        {TW_SCALAR_SHAPE, TW_SHAPE(1), TW_SHAPE(1), NULL},
        {TW_SHAPE(1), TW_SCALAR_SHAPE, TW_SCALAR_SHAPE, NULL},
        {TW_SHAPE(9, 4, 5), TW_SHAPE(ANY, 20), TW_SHAPE(9, 20), NULL},
        {TW_SHAPE(4, 5), TW_SHAPE(ANY, 1, 4, 5), TW_SHAPE(1, 1, 4, 5), NULL},
        {TW_SHAPE(9, 4), TW_SHAPE(2, 4), .error = "found shape [9, 4], expected [2, 4]"},
    };
    assert_fits(tw_fit_whole, cases, TW_COUNT_OF(cases));
}
END_TEST

/* ---- Matching ---- */

static const tw_feed feeds[] = {
    {{"input", TW_F32, {2, {ANY, 2}}, NULL}, false},
    {{"label", TW_I64, {1, {ANY}}, NULL}, true},
};
static const tw_loader_config config = {.feeds = feeds, .feed_count = TW_COUNT_OF(feeds)};

static void assert_refused(const char *message)
{
    tw_loader *loader;
    TW_ASSERT_FAILS(tw_test_create_loader(&config, false, &loader), TW_INVALID_DATA, message);
    ck_assert_ptr_null(loader);
}

START_TEST(missing_arrays_are_named_at_once)
{
    assert_refused("no array for the inputs 'input', 'label': the data has no arrays");

    tw_test_bytes array = tw_test_npy(TW_F32, TW_SHAPE(3, 2), NULL);
    const tw_test_member members[] = {{"ids.npy", array, false}, {"Inputs.npy", array, false}};
    const char *archive = tw_test_source(NULL, "data.npz", tw_test_zip(members, 2));
    TW_ASSERT_OK(tw_dataset_add(tw_test_dataset(), archive));
    tw_test_add_array("label", array);
    assert_refused(tw_arena_format(tw_test_arena(),
                                   "no array for the input 'input': the data has 'ids', 'Inputs' "
                                   "in %s and 'label' in %s; the nearest to 'input' is 'Inputs'",
                                   archive, tw_test_path("label.npy")));
}
END_TEST

static const struct {
    tw_shape input, label;
    const char *message;
} mismatches[] = {
    {{2, {3, 2}}, {1, {4}}, "label.npy: array 'label' has 4 examples, but 'input' in "},
    {{2, {0, 2}}, {1, {0}}, "input.npy: array 'input' has no examples"},
    {{2, {3, 5}}, {1, {3}}, "input.npy: array 'input': found examples of shape [5], expected [2]"},
};

START_TEST(mismatches_name_the_file_and_the_array)
{
    tw_test_add_array("input", tw_test_npy(TW_F32, mismatches[_i].input, NULL));
    tw_test_add_array("label", tw_test_npy(TW_I64, mismatches[_i].label, NULL));
    assert_refused(mismatches[_i].message);
}
END_TEST

START_TEST(examples_need_an_input_and_some_elements)
{
    tw_test_add_array("x", tw_test_npy(TW_F32, TW_SHAPE(INT64_C(1) << 50, 0), NULL));
    tw_feed feed = {.description = {"x", TW_F32, TW_SHAPE(ANY, ANY), NULL}};
    tw_loader *loader;
    TW_ASSERT_FAILS(
        tw_test_create_loader(&(tw_loader_config){.feeds = &feed, .feed_count = 0}, false, &loader),
        TW_INVALID_DATA, "no inputs");
    TW_ASSERT_FAILS(
        tw_test_create_loader(&(tw_loader_config){.feeds = &feed, .feed_count = 1}, false, &loader),
        TW_INVALID_DATA, "its examples are empty");
}
END_TEST

/* ---- Gathering ---- */

static tw_loader *create_loader(void)
{
    tw_test_add_array("label", tw_test_npy(TW_U8, TW_SHAPE(3), (double[]){7, 8, 9}));
    tw_test_add_array("input", tw_test_npy(TW_F32, TW_SHAPE(3, 2), NULL));
    tw_loader *loader;
    TW_ASSERT_OK(tw_test_create_loader(&config, false, &loader));
    return loader;
}

START_TEST(unused_arrays_get_a_notice)
{
    tw_test_add_array("extra", tw_test_npy(TW_F32, TW_SCALAR_SHAPE, NULL));
    create_loader();
    ck_assert_str_eq(
        tw_test_log(),
        tw_arena_format(tw_test_arena(),
                        "notice: %s: array 'extra' is unused, since no input has its name\n",
                        tw_test_path("extra.npy")));
}
END_TEST

START_TEST(batches_hold_the_numbered_examples)
{
    tw_loader *loader = create_loader();
    ck_assert_int_eq(tw_loader_example_count(loader), 3);
    ck_assert_str_eq(tw_loader_source(loader, 1), tw_test_path("label.npy"));

    const tw_batch *batch;
    TW_ASSERT_OK(tw_loader_gather(loader, (int64_t[]){2, 0, 2, 1}, 4, &batch));
    const tw_tensor *input = tw_batch_at(batch, 0);
    const tw_tensor *label = tw_batch_at(batch, 1);
    const float expected_inputs[] = {4, 5, 0, 1, 4, 5, 2, 3};
    const int64_t expected_labels[] = {9, 7, 9, 8};
    tw_test_assert_shape(input->shape, TW_SHAPE(4, 2));
    tw_test_assert_shape(label->shape, TW_SHAPE(4));
    ck_assert_mem_eq(input->data, expected_inputs, sizeof expected_inputs);
    ck_assert_mem_eq(label->data, expected_labels, sizeof expected_labels);
    ck_assert_uint_eq(((uintptr_t)input->data | (uintptr_t)label->data) & 63, 0);
}
END_TEST

START_TEST(one_feed_is_gathered_alone)
{
    tw_loader *loader = create_loader();
    const tw_tensor *label;
    TW_ASSERT_OK(tw_loader_gather_feed(loader, 1, (int64_t[]){1}, 1, &label));
    ck_assert_str_eq(label->name, "label");
    ck_assert_int_eq(*(const int64_t *)label->data, 8);

    const tw_batch *batch;
    TW_ASSERT_OK(tw_loader_gather(loader, (int64_t[]){1}, 1, &batch));
    ck_assert_str_eq(tw_batch_at(batch, 0)->name, "input");
}
END_TEST

START_TEST(only_the_largest_batch_allocates)
{
    tw_loader *loader = create_loader();
    const int64_t examples[] = {0, 1, 2};
    const tw_batch *batch;
    TW_ASSERT_OK(tw_loader_gather(loader, examples, 3, &batch));
    size_t allocations = tw_test_allocation_count();
    for (int64_t count = 0; count <= 3; count++) {
        TW_ASSERT_OK(tw_loader_gather(loader, examples, count, &batch));
        tw_test_assert_shape(tw_batch_at(batch, 0)->shape, TW_SHAPE(count, 2));
    }
    ck_assert_uint_eq(tw_test_allocation_count(), allocations);
}
END_TEST

START_TEST(examples_outside_the_data_are_refused)
{
    tw_loader *loader = create_loader();
    const tw_batch *batch;
    TW_ASSERT_FAILS(tw_loader_gather(loader, (int64_t[]){3}, 1, &batch), TW_INVALID_ARGUMENT,
                    "example 3, expected 0 to 2");
    TW_ASSERT_FAILS(tw_loader_gather(loader, (int64_t[]){-1}, 1, &batch), TW_INVALID_ARGUMENT,
                    "example -1");
    TW_ASSERT_FAILS(tw_loader_gather(loader, (int64_t[]){0}, INT64_MAX, &batch),
                    TW_INVALID_ARGUMENT, "a batch of");
}
END_TEST

START_TEST(whole_arrays_need_not_share_a_length)
{
    tw_test_add_array("input", tw_test_npy(TW_F64, TW_SHAPE(3, 1, 2), NULL));
    tw_test_add_array("count", tw_test_npy(TW_I32, TW_SCALAR_SHAPE, (double[]){5}));
    const tw_feed whole_feeds[] = {feeds[0], {.description = {"count", TW_I64, {0}, NULL}}};
    tw_loader *loader;
    TW_ASSERT_OK(tw_test_create_loader(&(tw_loader_config){.feeds = whole_feeds, .feed_count = 2},
                                       true, &loader));

    const tw_batch *batch;
    TW_ASSERT_OK(tw_loader_whole(loader, &batch));
    const float expected[] = {0, 1, 2, 3, 4, 5};
    tw_test_assert_shape(tw_batch_at(batch, 0)->shape, TW_SHAPE(3, 2));
    ck_assert_mem_eq(tw_batch_at(batch, 0)->data, expected, sizeof expected);
    tw_test_assert_shape(tw_batch_at(batch, 1)->shape, TW_SCALAR_SHAPE);
    ck_assert_int_eq(*(const int64_t *)tw_batch_at(batch, 1)->data, 5);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data loader");

    TCase *fitting = tw_test_case(suite, "fitting");
    tcase_add_test(fitting, examples_are_reshaped_to_fit);
    tcase_add_test(fitting, examples_are_never_scrambled);
    tcase_add_test(fitting, whole_arrays_fit_on_every_axis);

    TCase *matching = tw_test_data_case(suite, "matching");
    tcase_add_test(matching, missing_arrays_are_named_at_once);
    tcase_add_loop_test(matching, mismatches_name_the_file_and_the_array, 0,
                        TW_COUNT_OF(mismatches));
    tcase_add_test(matching, examples_need_an_input_and_some_elements);
    tcase_add_test(matching, unused_arrays_get_a_notice);

    TCase *gathering = tw_test_data_case(suite, "gathering");
    tcase_add_test(gathering, batches_hold_the_numbered_examples);
    tcase_add_test(gathering, one_feed_is_gathered_alone);
    tcase_add_test(gathering, only_the_largest_batch_allocates);
    tcase_add_test(gathering, examples_outside_the_data_are_refused);
    tcase_add_test(gathering, whole_arrays_need_not_share_a_length);
    return suite;
}
