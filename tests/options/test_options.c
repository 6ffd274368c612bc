/* The option table, setting and getting values, and snapshots. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "core/options/option_table.h"
#include "tests/support/suite.h"

static tw_options *create_options(void)
{
    tw_options *options;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    return options;
}

START_TEST(table_rows_are_complete_and_distinct)
{
    const tw_option *option = &tw_option_table[_i];
    const tw_option_info *info = tw_option_at((size_t)_i);
    ck_assert_ptr_eq(tw_option_named(info->name), option);
    ck_assert_ptr_nonnull(info->group);
    ck_assert(info->commands != 0 || strstr(info->help, "C API"));
    ck_assert_int_eq(info->help[strlen(info->help) - 1], '.');
    ck_assert((info->type == TW_OPTION_FLAG) == (info->value_name == NULL));
    ck_assert((info->type == TW_OPTION_CHOICE) == (info->choices != NULL));
    ck_assert((info->type == TW_OPTION_INTEGER || info->type == TW_OPTION_REAL) ==
              (info->minimum < info->maximum));

    for (const tw_option *earlier = tw_option_table; earlier < option; earlier++) {
        ck_assert_uint_ne(earlier->offset, option->offset);
        if (strcmp(earlier->info.group, info->group) == 0)
            ck_assert_str_eq(earlier[1].info.group, info->group);
    }
}
END_TEST

START_TEST(names_are_found_or_the_nearest_is_suggested)
{
    const tw_option_info *info;
    TW_ASSERT_OK(tw_option_find("eval_batch-size", &info));
    ck_assert_str_eq(info->name, "eval-batch-size");
    TW_ASSERT_FAILS(tw_option_find("learning-rat", &info), TW_INVALID_ARGUMENT,
                    "unknown option 'learning-rat'; did you mean 'learning-rate'?");
    ck_assert_ptr_null(info);
    TW_ASSERT_FAILS(tw_option_find("epochsx", &info), TW_INVALID_ARGUMENT, "'epochs'");
    TW_ASSERT_FAILS(tw_option_find(NULL, &info), TW_INVALID_ARGUMENT, "name is NULL");
    ck_assert_ptr_null(tw_option_at(tw_option_count()));
}
END_TEST

START_TEST(defaults_are_as_documented)
{
    tw_options *options;
    TW_ASSERT_OK(tw_options_snapshot(tw_test_context(), NULL, &options));
    const tw_settings *settings = tw_options_settings(options);

    ck_assert(settings->optimizer == TW_ADAMW && settings->loss == TW_LOSS_IN_GRAPH);
    ck_assert(settings->learning_rate == 1e-3 && settings->weight_decay == 0);
    ck_assert(settings->momentum == 0 && !settings->nesterov);
    ck_assert(settings->beta1 == 0.9 && settings->beta2 == 0.999 && settings->epsilon == 1e-8);
    ck_assert(settings->batch_size == TW_NO_INTEGER && settings->eval_batch_size == TW_NO_INTEGER);
    ck_assert(settings->epochs == TW_NO_INTEGER && settings->steps == TW_NO_INTEGER);
    ck_assert(settings->class_axis == TW_NO_INTEGER && settings->seed == 0 && settings->shuffle);
    ck_assert(settings->threads == 0 && !settings->strict_placement);
    ck_assert_str_eq(settings->device, "auto");
    ck_assert(settings->train_data.count == 0 && !settings->normalize && !settings->save_model);

    ck_assert_str_eq(tw_options_get(options, "optimizer", 0), "adamw");
    ck_assert_ptr_null(tw_options_get(options, "optimizer", 1));
    ck_assert_ptr_null(tw_options_get(options, "steps", 0));
    ck_assert_ptr_null(tw_options_get(options, "no-such-option", 0));
    tw_options_destroy(options);
}
END_TEST

START_TEST(values_reach_their_fields)
{
    tw_options *options = create_options();
    const tw_settings *settings = tw_options_settings(options);
    TW_ASSERT_OK(tw_options_set(options, "loss", "bce"));
    TW_ASSERT_OK(tw_options_set(options, "learning_rate", "2.5e-4"));
    TW_ASSERT_OK(tw_options_set(options, "beta2", "0.9999999999999999"));
    TW_ASSERT_OK(tw_options_set(options, "seed", "9223372036854775807"));
    TW_ASSERT_OK(tw_options_set(options, "class-axis", "-1"));
    TW_ASSERT_OK(tw_options_set(options, "shuffle", "false"));
    TW_ASSERT_OK(tw_options_set(options, "normalize", "0.5,0.25"));

    ck_assert(settings->loss == TW_LOSS_BCE && settings->learning_rate == 2.5e-4);
    ck_assert(settings->beta2 == 0.9999999999999999 && settings->seed == INT64_MAX);
    ck_assert(settings->class_axis == -1 && !settings->shuffle);
    ck_assert_str_eq(settings->normalize, "0.5,0.25");
    tw_options_destroy(options);
}
END_TEST

START_TEST(lists_grow_and_null_restores_the_default)
{
    tw_options *options = create_options();
    char source[] = "a.npz";
    TW_ASSERT_OK(tw_options_set(options, "train-data", source));
    source[0] = 'b';
    TW_ASSERT_OK(tw_options_set(options, "train-data", source));
    TW_ASSERT_OK(tw_options_set(options, "beta1", "0.5"));
    const char *first = tw_options_get(options, "train-data", 0);
    ck_assert_str_eq(tw_options_get(options, "train-data", 1), "b.npz");
    ck_assert_ptr_null(tw_options_get(options, "train-data", 2));

    TW_ASSERT_OK(tw_options_set(options, "train-data", NULL));
    TW_ASSERT_OK(tw_options_set(options, "beta1", NULL));
    ck_assert_ptr_null(tw_options_get(options, "train-data", 0));
    ck_assert(tw_options_settings(options)->beta1 == 0.9);
    ck_assert_str_eq(first, "a.npz");
    tw_options_destroy(options);
}
END_TEST

static const struct {
    const char *name, *value, *message;
} bad_values[] = {
    {"learning-rate", "nan", "option 'learning-rate': found 'nan', expected a finite number"},
    {"learning-rate", "inf", "finite number"},
    {"learning-rate", "1e999", "finite number"},
    {"learning-rate", "1e-999", "too near zero"},
    {"learning-rate", "0.1x", "found '0.1x'"},
    {"learning-rate", "0,1", "found '0,1'"},
    {"learning-rate", " 1", "found ' 1'"},
    {"learning-rate", "-0.1", "found -0.1, expected at least 0"},
    {"beta1", "1", "found 1, expected 0 to below 1"},
    {"threads", "1025", "found 1025, expected 0 to 1024"},
    {"batch-size", "0", "expected at least 1"},
    {"batch-size", "2.5", "expected a whole number"},
    {"batch-size", "", "the value is empty"},
    {"seed", "9223372036854775808", "does not fit"},
    {"class-axis", "-9223372036854775808", "expected -11 to 11"},
    {"shuffle", "yes", "found 'yes', expected true or false"},
    {"optimizer", "sdg", "expected one of sgd, adam, adamw, lamb; did you mean 'sgd'?"},
    {"loss", "cross_entropy", "did you mean 'cross-entropy'?"},
    {"normalize", "0.5", "normalize"},
    {"train-data", "", "the value is empty"},
};

START_TEST(a_bad_value_is_refused_and_changes_nothing)
{
    tw_options *options = create_options();
    const tw_option *option = tw_option_named(bad_values[_i].name);
    unsigned char before[sizeof(tw_settings)];
    memcpy(before, tw_options_settings(options), sizeof before);

    TW_ASSERT_FAILS(tw_options_set(options, option->info.name, bad_values[_i].value),
                    TW_INVALID_ARGUMENT, bad_values[_i].message);
    ck_assert_mem_eq(before, tw_options_settings(options), sizeof before);
    ck_assert_pstr_eq(tw_options_get(options, option->info.name, 0), option->info.default_value);
    tw_options_destroy(options);
}
END_TEST

/* Compiles a locale whose decimal point is a comma, since few machines have one installed. */
static void enter_comma_locale(void)
{
    static const char source[] = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\n"
                                 "grouping -1\nEND LC_NUMERIC\n";
    static const char characters[] = "<code_set_name> ASCII\nCHARMAP\n<U0000>..<U007F> \\x00\n"
                                     "END CHARMAP\n";
    const char *command = tw_arena_format(
        tw_test_arena(), "localedef --quiet -c -f '%s' -i '%s' '%s'",
        tw_test_write_file("characters", characters, strlen(characters)),
        tw_test_write_file("source", source, strlen(source)), tw_test_path("comma"));
    /* Its status tells only of the categories that are left out. */
    ck_assert_int_ne(system(command), -1); /* NOLINT(cert-env33-c): the test's own text */
    ck_assert_int_eq(setenv("LOCPATH", tw_test_path(""), 1), 0);
    ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "comma"));
    ck_assert(strtod("0,5", NULL) == 0.5);
    ck_assert_int_eq(unsetenv("LOCPATH"), 0);
}

START_TEST(numbers_ignore_the_locale)
{
    static const char config[] = "{\"beta1\": 0.75}";
    enter_comma_locale();
    tw_options *options = create_options();
    TW_ASSERT_OK(tw_options_set(options, "learning-rate", "0.25"));
    TW_ASSERT_OK(tw_options_load(options, tw_test_write_file("a.json", config, strlen(config))));
    TW_ASSERT_FAILS(tw_options_set(options, "epsilon", "0,25"), TW_INVALID_ARGUMENT, "0,25");
    setlocale(LC_NUMERIC, "C");

    const tw_settings *settings = tw_options_settings(options);
    ck_assert(settings->learning_rate == 0.25 && settings->beta1 == 0.75);
    ck_assert(settings->beta2 == 0.999);
    tw_options_destroy(options);
}
END_TEST

static const struct {
    const char *optimizer, *name, *value;
    const char *message; /* NULL if the pair is sound */
} pairings[] = {
    {"adamw", "momentum", "0.9", "option 'momentum' has no effect with optimizer adamw"},
    {"adam", "nesterov", "true", "option 'nesterov' has no effect with optimizer adam"},
    {"sgd", "nesterov", "true", "has no effect without momentum"},
    {"sgd", "beta1", "0.9", "'beta1' has no effect with optimizer sgd"},
    {"sgd", "beta2", "0.9", "such as adam"},
    {"sgd", "epsilon", "1e-6", "'epsilon'"},
    {"sgd", "bias-correction", "false", "'bias-correction' has no effect with optimizer sgd"},
    {"adam", "decay-mode", "after-update", "such as adamw"},
    {"adamw", "max-trust-ratio", "5", "such as lamb"},
    {"lamb", "epsilon", "0", "option 'epsilon': found 0, but lamb needs more"},
    {"sgd", "lr-cycles", "2", "'lr-cycles' has no effect with lr-schedule constant"},
    {"sgd", "momentum", "0.9", NULL},
    {"adam", "nesterov", "false", NULL},
    {"adam", "beta2", "0.9", NULL},
    {"adamw", "epsilon", "1e-6", NULL},
};

START_TEST(a_snapshot_refuses_options_without_effect)
{
    tw_options *options = create_options();
    TW_ASSERT_OK(tw_options_set(options, pairings[_i].name, pairings[_i].value));
    TW_ASSERT_OK(tw_options_set(options, "optimizer", pairings[_i].optimizer));

    tw_options *snapshot;
    tw_status status = tw_options_snapshot(tw_test_context(), options, &snapshot);
    if (pairings[_i].message) {
        TW_ASSERT_FAILS(status, TW_INVALID_ARGUMENT, pairings[_i].message);
        ck_assert_ptr_null(snapshot);
    } else {
        TW_ASSERT_OK(status);
        ck_assert_str_eq(tw_options_get(snapshot, pairings[_i].name, 0), pairings[_i].value);
    }
    tw_options_destroy(snapshot);
    tw_options_destroy(options);
}
END_TEST

START_TEST(a_snapshot_outlives_its_source_and_its_context)
{
    tw_context *context;
    tw_options *options, *snapshot;
    TW_ASSERT_OK(tw_context_create(NULL, &context));
    TW_ASSERT_OK(tw_options_create(context, &options));
    TW_ASSERT_OK(tw_options_set(options, "test-data", "x=x.npy"));
    TW_ASSERT_OK(tw_options_set(options, "test-data", "y=y.npy"));
    TW_ASSERT_OK(tw_options_set(options, "steps", "7"));
    TW_ASSERT_OK(tw_options_snapshot(context, options, &snapshot));
    tw_context_destroy(context);
    TW_ASSERT_OK(tw_options_set(options, "steps", "8"));
    tw_options_destroy(options);

    const tw_settings *settings = tw_options_settings(snapshot);
    ck_assert(settings->steps == 7 && settings->test_data.count == 2);
    ck_assert_str_eq(settings->test_data.items[1], "y=y.npy");
    tw_options_destroy(snapshot);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("options");
    TCase *table = tw_test_case(suite, "table");
    tcase_add_loop_test(table, table_rows_are_complete_and_distinct, 0, (int)tw_option_count());
    tcase_add_test(table, names_are_found_or_the_nearest_is_suggested);
    tcase_add_test(table, defaults_are_as_documented);

    TCase *values = tw_test_case(suite, "values");
    tcase_add_test(values, values_reach_their_fields);
    tcase_add_test(values, lists_grow_and_null_restores_the_default);
    tcase_add_loop_test(values, a_bad_value_is_refused_and_changes_nothing, 0,
                        TW_COUNT_OF(bad_values));
    tcase_add_test(values, numbers_ignore_the_locale);

    TCase *snapshots = tw_test_case(suite, "snapshots");
    tcase_add_loop_test(snapshots, a_snapshot_refuses_options_without_effect, 0,
                        TW_COUNT_OF(pairings));
    tcase_add_test(snapshots, a_snapshot_outlives_its_source_and_its_context);
    return suite;
}
