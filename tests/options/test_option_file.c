/* Options from JSON configuration files. */
#include <string.h>

#include "core/options/options.h"
#include "tests/support/faults.h"

static const char *write_config(const char *text)
{
    return tw_test_write_file("run.json", text, strlen(text));
}

/* Options that hold earlier values, for a file to replace or to leave alone. */
static tw_options *create_used_options(void)
{
    tw_options *options;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    TW_ASSERT_OK(tw_options_set(options, "epochs", "5"));
    TW_ASSERT_OK(tw_options_set(options, "train-data", "old.npz"));
    return options;
}

START_TEST(every_kind_of_value_loads_with_all_its_digits)
{
    const char *path = write_config("\xEF\xBB\xBF {\r\n"
                                    "  \"train_data\": [\"x=\\u00e9.npy\", \"y=}.npy\"],\r\n"
                                    "  \"test-data\" : \"test.npz\" ,\r\n"
                                    "  \"loss\": \"nll\", \"shuffle\": false, \"epochs\": null,\r\n"
                                    "  \"steps\": \"12\", \"seed\": 9223372036854775807,\r\n"
                                    "  \"learning-rate\":0.12345678901234567}\r\n");
    tw_options *options = create_used_options();
    TW_ASSERT_OK(tw_options_load(options, path));

    const tw_settings *settings = tw_options_settings(options);
    ck_assert(settings->train_data.count == 2 && settings->test_data.count == 1);
    ck_assert_str_eq(settings->train_data.items[0], "x=\xC3\xA9.npy");
    ck_assert_str_eq(settings->train_data.items[1], "y=}.npy");
    ck_assert_str_eq(settings->test_data.items[0], "test.npz");
    ck_assert(settings->loss == TW_LOSS_NLL && !settings->shuffle);
    ck_assert(settings->epochs == TW_NO_INTEGER && settings->steps == 12);
    ck_assert(settings->seed == INT64_MAX && settings->learning_rate == 0.12345678901234567);
    tw_options_destroy(options);
}
END_TEST

START_TEST(setting_config_loads_the_file)
{
    tw_options *options = create_used_options();
    TW_ASSERT_OK(tw_options_set(options, "config", write_config("{}")));
    TW_ASSERT_OK(tw_options_set(options, "config", write_config("{\"seed\": 3}")));
    const tw_settings *settings = tw_options_settings(options);
    ck_assert(settings->seed == 3 && settings->epochs == 5);
    ck_assert_str_eq(settings->config, tw_test_path("run.json"));

    TW_ASSERT_FAILS(tw_options_load(options, tw_test_path("absent.json")), TW_NOT_FOUND,
                    "absent.json");
    tw_options_destroy(options);
}
END_TEST

#define SOUND_START "{\"epochs\": 9, \"train-data\": [\n\"new.npz\"],\n"

static const struct {
    const char *text, *message;
} bad_files[] = {
    {"", "run.json: the file is empty"},
    {"\xEF\xBB\xBF", "run.json:1: invalid JSON"},
    {"[1]", "run.json:1: expected one JSON object"},
    {"{} {}", "run.json:1: invalid JSON"},
    {SOUND_START "}", "run.json:3: invalid JSON"},
    {SOUND_START "\"seed\": 1", "run.json:3: invalid JSON"},
    {SOUND_START "\"seed\": NaN}", "run.json:3: invalid JSON"},
    {SOUND_START "\"device\": \"a\\u0000b\"}", "run.json:3: invalid JSON"},
    {SOUND_START "\n\"sede\": 1}", "run.json:4: unknown option 'sede'; did you mean 'seed'?"},
    {SOUND_START "\"epochs\": 9}", "run.json:3: option 'epochs' appears twice"},
    {SOUND_START "\"train_data\": []}", "option 'train-data' appears twice"},
    {SOUND_START "\"config\": \"run.json\"}", "run.json:3: a configuration file cannot name"},
    {SOUND_START "\"beta1\": 1.0}", "run.json:3: option 'beta1': found 1.0, expected 0 to below 1"},
    {SOUND_START "\"steps\": 2.5}", "found '2.5', expected a whole number"},
    {SOUND_START "\"seed\": 99999999999999999999}", "run.json:3: option 'seed': 9999"},
    {SOUND_START "\"steps\": true}", "found true, expected a number"},
    {SOUND_START "\"steps\": [1]}", "found an array, expected a number"},
    {SOUND_START "\"shuffle\": 0}", "found 0, expected true or false"},
    {SOUND_START "\"device\": {}}", "found an object, expected a string"},
    {SOUND_START "\"input\": [\"a\", 2]}", "option 'input': item 2 is not a string"},
};

static void assert_unchanged(const tw_options *options)
{
    const tw_settings *settings = tw_options_settings(options);
    ck_assert(settings->epochs == 5 && settings->train_data.count == 1 && !settings->config);
    ck_assert_str_eq(settings->train_data.items[0], "old.npz");
    ck_assert_str_eq(tw_options_get(options, "epochs", 0), "5");
}

START_TEST(a_bad_file_is_refused_and_changes_nothing)
{
    tw_options *options = create_used_options();
    TW_ASSERT_FAILS(tw_options_load(options, write_config(bad_files[_i].text)), TW_INVALID_ARGUMENT,
                    bad_files[_i].message);
    assert_unchanged(options);
    tw_options_destroy(options);
}
END_TEST

static tw_status load_and_snapshot(tw_context *context, void *user_data)
{
    const char *const *path = user_data;
    tw_options *options, *snapshot = NULL;
    TW_TRY(tw_options_create(context, &options));
    tw_status status = tw_options_load(options, *path);
    ck_assert_int_eq(tw_options_settings(options)->epochs, status ? TW_NO_INTEGER : 9);
    if (!status)
        status = tw_options_snapshot(context, options, &snapshot);
    tw_options_destroy(snapshot);
    tw_options_destroy(options);
    return status;
}

START_TEST(every_allocation_may_fail)
{
    const char *path = write_config(SOUND_START "\"loss\": \"mse\"}");
    tw_test_sweep sweep = {.persistent = true, .message = "out of memory"};
    ck_assert_uint_gt(tw_test_sweep_allocations_with(sweep, load_and_snapshot, &path), 4);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("option_file");
    TCase *files = tw_test_case(suite, "files");
    tcase_add_test(files, every_kind_of_value_loads_with_all_its_digits);
    tcase_add_test(files, setting_config_loads_the_file);
    tcase_add_loop_test(files, a_bad_file_is_refused_and_changes_nothing, 0,
                        TW_COUNT_OF(bad_files));
    tcase_add_test(files, every_allocation_may_fail);
    return suite;
}
