/* Folders of .pb records: memory, renaming, and every cut or changed byte. */
#include <string.h>

#include "tests/data/files.h"
#include "tests/support/faults.h"

/* Two samples. In each, the i64 [2] 'x' is a list, packed or not, and the u8 [1] 'y' raw_data. */
static const char records[] = "\x1e\0\0\0"
                              "\x0c\0\0\0\x08\2\x10\7\x3a\3\5\xac\2\x42\1x"
                              "\x0a\0\0\0\x08\1\x10\2\x42\1y\x4a\1\1"
                              "\x1d\0\0\0"
                              "\x0a\0\0\0\x08\1\x10\2\x42\1y\x4a\1\2"
                              "\x0b\0\0\0\x08\2\x10\7\x38\6\x38\7\x42\1x";

enum {
    FIRST_SAMPLE_BYTES = 0x22,
    RECORD_BYTES = sizeof records - 1
};

static const tw_feed feeds[] = {
    {{"tokens", TW_I32, {2, {TW_FREE, 2}}, NULL}, false},
    {{"y", TW_I64, {.rank = TW_FREE}, NULL}, true},
};

static tw_status open_loader(tw_context *context, tw_loader **out_loader)
{
    *out_loader = NULL;
    tw_loader_config config = {.feeds = feeds, .feed_count = TW_COUNT_OF(feeds)};
    tw_dataset *dataset;
    tw_status status = tw_dataset_create(context, &dataset);
    if (!status)
        status = tw_dataset_add(dataset, tw_test_path(""));
    if (!status)
        status = tw_dataset_rename(dataset, "x", "tokens");
    if (!status)
        status = tw_loader_create(context, dataset, &config, out_loader);
    tw_dataset_destroy(dataset);
    return status;
}

static tw_status gather_last(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_loader *loader;
    TW_TRY(open_loader(context, &loader));
    int64_t last = tw_loader_example_count(loader) - 1;
    const tw_batch *batch;
    tw_status status = tw_loader_gather(loader, &last, 1, &batch);
    tw_loader_destroy(loader);
    return status;
}

START_TEST(a_loader_outlives_its_data_set)
{
    tw_test_write_file("0.pb", records, RECORD_BYTES);
    tw_loader *loader;
    TW_ASSERT_OK(open_loader(tw_test_context(), &loader));
    const tw_batch *batch;
    TW_ASSERT_OK(tw_loader_gather(loader, (int64_t[]){1, 0}, 2, &batch));

    const int32_t tokens[] = {6, 7, 5, 300};
    const int64_t labels[] = {2, 1};
    ck_assert_mem_eq(tw_batch_find(batch, "tokens")->data, tokens, sizeof tokens);
    ck_assert_mem_eq(tw_batch_find(batch, "y")->data, labels, sizeof labels);
    tw_test_assert_shape(tw_batch_find(batch, "y")->shape, TW_SHAPE(2));
    tw_loader_destroy(loader);
}
END_TEST

START_TEST(a_failed_renaming_changes_nothing)
{
    tw_dataset *dataset = tw_test_dataset();
    TW_ASSERT_FAILS(tw_dataset_rename(dataset, "x", "z"), TW_NOT_FOUND, "nor any other");
    tw_test_write_file("0.pb", records, RECORD_BYTES);
    TW_ASSERT_OK(tw_dataset_add(dataset, tw_test_path("")));
    TW_ASSERT_FAILS(tw_dataset_rename(dataset, "xs", "z"), TW_NOT_FOUND, "the nearest is 'x'");
    TW_ASSERT_FAILS(tw_dataset_rename(dataset, "x", "y"), TW_INVALID_ARGUMENT, "already gives");
    TW_ASSERT_OK(tw_dataset_rename(dataset, "x", "x"));

    const tw_array *array = tw_dataset_find(dataset, "x");
    TW_ASSERT_OK(tw_dataset_rename(dataset, "x", "z"));
    ck_assert_ptr_eq(tw_dataset_find(dataset, "z"), array);
    ck_assert_ptr_null(tw_dataset_find(dataset, "x"));
}
END_TEST

START_TEST(any_allocation_may_fail)
{
    tw_test_write_file("0.pb", records, RECORD_BYTES);
    tw_test_write_file("1.pb", records, FIRST_SAMPLE_BYTES);
    tw_test_sweep_allocations_with((tw_test_sweep){.persistent = _i}, gather_last, NULL);
}
END_TEST

START_TEST(every_cut_within_a_sample_is_found)
{
    for (size_t size = 1; size < RECORD_BYTES; size++) {
        tw_test_write_file("0.pb", records, size);
        tw_status status = gather_last(tw_test_context(), NULL);
        if (size == FIRST_SAMPLE_BYTES)
            TW_ASSERT_OK(status);
        else
            TW_ASSERT_FAILS(status, TW_INVALID_DATA,
                            size < FIRST_SAMPLE_BYTES ? "0.pb: sample 0" : "0.pb: sample 1");
    }
}
END_TEST

START_TEST(a_changed_byte_is_other_data_or_an_error)
{
    static const unsigned char values[] = {0, 1, 0x4a, 0x7f, 0xff};
    for (size_t i = 0; i < RECORD_BYTES; i++) {
        unsigned char changed[RECORD_BYTES];
        memcpy(changed, records, RECORD_BYTES);
        changed[i] = values[_i];
        tw_test_write_file("0.pb", changed, RECORD_BYTES);
        tw_status status = gather_last(tw_test_context(), NULL);
        tw_code code = tw_status_code(status);
        ck_assert_msg(code == TW_OK || code == TW_INVALID_DATA || code == TW_UNSUPPORTED,
                      "byte %zu: %s", i, tw_status_message(status));
        tw_status_destroy(status);
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data records");
    TCase *folders = tw_test_data_case(suite, "folders");
    tcase_add_test(folders, a_loader_outlives_its_data_set);
    tcase_add_test(folders, a_failed_renaming_changes_nothing);
    tcase_add_loop_test(folders, any_allocation_may_fail, 0, 2);
    tcase_add_test(folders, every_cut_within_a_sample_is_found);
    tcase_add_loop_test(folders, a_changed_byte_is_other_data_or_an_error, 0, 5);
    return suite;
}
