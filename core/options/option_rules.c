#include "core/options/option_rules.h"

#include <string.h>

/* A flag that was left in its default position asks for nothing, so it suits any choice. */
static bool is_asked_for(const tw_option_values *values, const tw_option *option)
{
    const char *given = tw_option_values_given(values, option, 0);
    if (given && option->info.type == TW_OPTION_FLAG)
        return strcmp(given, option->info.default_value) != 0;
    return given != NULL;
}

/* suitable has a bit for each choice of the chooser that option bears on, or is 0 for all. */
static tw_status require_effect(const tw_option_values *values, const tw_option *option,
                                uint32_t suitable, const char *chooser, int choice)
{
    if (!suitable || suitable & UINT32_C(1) << choice || !is_asked_for(values, option))
        return NULL;
    const char *const *names = tw_option_named(chooser)->info.choices;
    return tw_fail(TW_INVALID_ARGUMENT,
                   "option '%s' has no effect with %s %s; leave it out, or choose another %s, "
                   "such as %s",
                   option->info.name, chooser, names[choice], chooser,
                   names[__builtin_ctz(suitable)]);
}

tw_status tw_check_optimizer_options(const tw_option_values *values)
{
    const tw_settings *settings = &values->settings;
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option *option = &tw_option_table[i];
        TW_TRY(
            require_effect(values, option, option->optimizers, "optimizer", settings->optimizer));
    }
    if (settings->nesterov && settings->momentum == 0)
        return tw_fail(TW_INVALID_ARGUMENT, "option 'nesterov' has no effect without momentum; "
                                            "leave it out, or set momentum above 0");
    if (settings->optimizer == TW_LAMB && settings->epsilon == 0)
        return tw_fail(TW_INVALID_ARGUMENT, "option 'epsilon': found 0, but lamb needs more");
    if (settings->max_trust_ratio != 0 && settings->max_trust_ratio < settings->min_trust_ratio)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "option 'max-trust-ratio': found %g, expected at least min-trust-ratio, %g",
                       settings->max_trust_ratio, settings->min_trust_ratio);
    return NULL;
}

tw_status tw_check_schedule_options(const tw_option_values *values)
{
    const tw_settings *settings = &values->settings;
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option *option = &tw_option_table[i];
        TW_TRY(require_effect(values, option, option->schedules, "lr-schedule",
                              settings->lr_schedule));
    }
    if (settings->lr_schedule == TW_SCHEDULE_POLY && settings->lr_end >= settings->learning_rate)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "option 'lr-end': found %g, expected less than learning-rate, %g",
                       settings->lr_end, settings->learning_rate);
    return NULL;
}
