/* Reading parameter groups, and the rates that they and the schedules give. */
#include <string.h>

#include "core/step/optimizer.h"
#include "tests/support/faults.h"

static tw_status snapshot_of(tw_context *context, const char *json, tw_options **out_snapshot)
{
    *out_snapshot = NULL;
    tw_options *options;
    TW_TRY(tw_options_create(context, &options));
    tw_status status = tw_options_load(options, tw_test_write_file("a.json", json, strlen(json)));
    if (!status)
        status = tw_options_snapshot(context, options, out_snapshot);
    tw_options_destroy(options);
    return status;
}

static const char two_groups[] =
    "{\"parameter-group\": [\n"
    "  {\"match\": [\"a[0]\", \"b=}\"], \"learning_rate\": 0.5, \"bias-correction\": true},\n"
    "  \"weight-decay=0,match=c\"],\n"
    " \"optimizer\": \"lamb\", \"weight-decay\": 0.25, \"lr-schedule\": \"linear\"}";

START_TEST(groups_inherit_what_they_leave_out)
{
    tw_options *options;
    TW_ASSERT_OK(snapshot_of(tw_test_context(), two_groups, &options));
    ck_assert_str_eq(tw_options_get(options, "parameter-group", 0),
                     "match=a[0],match=b=},learning_rate=0.5,bias-correction=true");

    const tw_settings *general = tw_options_settings(options);
    ck_assert(general->groups.count == 3 && general->groups.items[0].settings == general);
    const tw_settings *first = general->groups.items[1].settings;
    const tw_settings *second = general->groups.items[2].settings;
    ck_assert(first->bias_correction && first->weight_decay == 0.25 && first->epsilon == 1e-6);
    ck_assert(!second->bias_correction && second->weight_decay == 0);

    const tw_group_pattern *patterns = general->parameters.group_patterns.items;
    ck_assert_str_eq(patterns[1].pattern, "b=}");
    ck_assert(patterns[0].group == 1 && patterns[1].group == 1 && patterns[2].group == 2);
    tw_options_destroy(options);
}
END_TEST

START_TEST(lamb_has_defaults_of_its_own)
{
    tw_options *options;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    ck_assert_str_eq(tw_options_get(options, "epsilon", 0), "1e-8");
    TW_ASSERT_OK(tw_options_set(options, "optimizer", "lamb"));
    ck_assert_str_eq(tw_options_get(options, "epsilon", 0), "1e-6");
    ck_assert_str_eq(tw_options_get(options, "bias-correction", 0), "false");
    tw_options_destroy(options);
}
END_TEST

START_TEST(the_base_rate_serves_groups_without_their_own)
{
    tw_options *options;
    TW_ASSERT_OK(snapshot_of(tw_test_context(), two_groups, &options));
    tw_optimizer optimizer = tw_optimizer_for(tw_options_settings(options), NULL);
    double rates[3];
    TW_ASSERT_OK(tw_optimizer_rates(&optimizer, 8, 3, 4, rates));
    ck_assert(rates[0] == 2 && rates[1] == 0.125 && rates[2] == 2);
    tw_options_destroy(options);
}
END_TEST

static const struct {
    const char *json;
    double rate_past_the_end;
    const char *message; /* without a total; NULL if none is needed */
} schedules[] = {
    {"{}", 1, NULL},
    {"{\"warmup-ratio\": 0.5}", 1, "option 'warmup-ratio' needs the total number of updates"},
    {"{\"lr-schedule\": \"linear\"}", 0, "option 'lr-schedule' needs the total"},
    {"{\"lr-schedule\": \"poly\", \"learning-rate\": 1, \"lr-end\": 0.25, \"lr-power\": 0.5}", 0.25,
     "set the option steps"},
};

START_TEST(a_schedule_needs_a_total_and_may_run_past_it)
{
    tw_options *options;
    TW_ASSERT_OK(snapshot_of(tw_test_context(), schedules[_i].json, &options));
    tw_optimizer optimizer = tw_optimizer_for(tw_options_settings(options), NULL);
    double rate;
    TW_ASSERT_OK(tw_optimizer_rates(&optimizer, 1, 15, 10, &rate));
    ck_assert_double_eq(rate, schedules[_i].rate_past_the_end);

    tw_status status = tw_optimizer_rates(&optimizer, 1, 0, TW_NO_INTEGER, &rate);
    if (schedules[_i].message)
        TW_ASSERT_FAILS(status, TW_INVALID_ARGUMENT, schedules[_i].message);
    else
        TW_ASSERT_OK(status);
    tw_options_destroy(options);
}
END_TEST

#define GROUP(json) "{\"parameter-group\": " json "}"

static const struct {
    const char *json, *message;
} bad_files[] = {
    {GROUP("\"bias\""), "parameter-group 'bias': found 'bias', expected KEY=VALUE"},
    {GROUP("\"match=\""), "expected KEY=VALUE"},
    {GROUP("\"beta1=0.5\""), "it names no parameters; add match=GLOB"},
    {GROUP("\"match=a,beta1=1\""), "option 'beta1': found 1, expected 0 to below 1"},
    {GROUP("\"match=a,momentum=1\""), "'momentum' has no effect with optimizer adamw"},
    {GROUP("\"match=a,max-grad-norm=1\""), "'max-grad-norm' is the same for all parameters"},
    {GROUP("\"mach=a\""), "unknown key 'mach'; did you mean 'match'?"},
    {GROUP("{\"match\": \"a\", \"weight-decey\": 0}"), "did you mean 'weight-decay'?"},
    {GROUP("[{}]"), "option 'parameter-group': the value is empty"},
    {GROUP("[\"match=a\", 1]"), "item 2 is not a string or an object"},
    {GROUP("[{\"match\": null}]"),
     "a.json:1: option 'parameter-group': item 1: key 'match': found"},
    {GROUP("[{\"match\": [[\"a\"]]}]"), "expected a string, a number, true or false"},
    {GROUP("[{\"match\": \"a,beta1=0\"}]"), "write ? for a comma in a pattern"},
    {"{\"freeze\": [{}]}", "option 'freeze': item 1 is not a string"},
    {"{\"optimizer\": \"lamb\", \"min-trust-ratio\": 2, \"max-trust-ratio\": 1}",
     "found 1, expected at least min-trust-ratio, 2"},
    {"{\"lr-schedule\": \"poly\", \"lr-end\": 0.001}", "expected less than learning-rate, 0.001"},
};

START_TEST(bad_groups_and_bounds_are_refused)
{
    tw_options *options;
    TW_ASSERT_FAILS(snapshot_of(tw_test_context(), bad_files[_i].json, &options),
                    TW_INVALID_ARGUMENT, bad_files[_i].message);
}
END_TEST

static tw_status read_groups(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_options *options;
    tw_status status = snapshot_of(context, two_groups, &options);
    tw_options_destroy(options);
    return status;
}

START_TEST(every_allocation_may_fail)
{
    tw_test_sweep sweep = {.persistent = true, .message = "out of memory"};
    ck_assert_uint_gt(tw_test_sweep_allocations_with(sweep, read_groups, NULL), 4);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("groups");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_test(all, groups_inherit_what_they_leave_out);
    tcase_add_test(all, lamb_has_defaults_of_its_own);
    tcase_add_test(all, the_base_rate_serves_groups_without_their_own);
    tcase_add_loop_test(all, a_schedule_needs_a_total_and_may_run_past_it, 0,
                        TW_COUNT_OF(schedules));
    tcase_add_loop_test(all, bad_groups_and_bounds_are_refused, 0, TW_COUNT_OF(bad_files));
    tcase_add_test(all, every_allocation_may_fail);
    return suite;
}
