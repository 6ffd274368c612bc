#include "core/options/groups.h"

#include <string.h>

#include "core/options/option_rules.h"
#include "core/options/pairs.h"

#define PATTERN_KEY "match"

static tw_status refuse_key(const char *key)
{
    if (tw_option_named(key))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "option '%s' is the same for all parameters; give it outside the group",
                       key);
    tw_suggestion suggestion = {.wanted = key};
    tw_suggestion_offer(&suggestion, PATTERN_KEY);
    for (size_t i = 0; i < tw_option_count(); i++)
        if (tw_option_table[i].per_group)
            tw_suggestion_offer(&suggestion, tw_option_table[i].info.name);
    return tw_fail(TW_INVALID_ARGUMENT, "unknown key '%s'; did you mean '%s'?", key,
                   suggestion.nearest);
}

static tw_status override_option(tw_option_values *own, tw_pair pair, tw_parameter_group *group)
{
    const tw_option *option = tw_option_named(pair.key);
    if (!option || !option->per_group)
        return refuse_key(pair.key);
    if (option->offset == offsetof(tw_settings, learning_rate))
        group->has_own_rate = true;
    return tw_option_values_assign(own, option, pair.value);
}

/* For the group that is about to be added. */
static tw_status add_pattern(tw_option_values *general, const char *pattern)
{
    tw_settings *settings = &general->settings;
    tw_group_pattern member = {pattern, settings->groups.count};
    if (!TW_APPEND(general->arena, &settings->parameters.group_patterns, member))
        return tw_out_of_memory();
    return NULL;
}

static tw_status add_group(tw_option_values *general, tw_parameter_group group)
{
    return TW_APPEND(general->arena, &general->settings.groups, group) ? NULL : tw_out_of_memory();
}

static tw_status read_group(tw_option_values *general, const char *text)
{
    tw_pairs pairs;
    TW_TRY(tw_pairs_split(text, general->arena, &pairs));
    tw_option_values *own = tw_arena_allocate(general->arena, 1, sizeof *own);
    if (!own)
        return tw_out_of_memory();
    TW_TRY(tw_option_values_draft(general, own));

    tw_parameter_group group = {.settings = &own->settings};
    bool has_pattern = false;
    for (size_t i = 0; i < pairs.count; i++) {
        tw_pair pair = pairs.items[i];
        bool is_pattern = strcmp(pair.key, PATTERN_KEY) == 0;
        TW_TRY(is_pattern ? add_pattern(general, pair.value) : override_option(own, pair, &group));
        has_pattern |= is_pattern;
    }
    if (!has_pattern)
        return tw_fail(TW_INVALID_ARGUMENT, "it names no parameters; add " PATTERN_KEY "=GLOB");
    TW_TRY(tw_check_optimizer_options(own));
    return add_group(general, group);
}

tw_status tw_groups_read(tw_option_values *values)
{
    TW_TRY(add_group(values, (tw_parameter_group){.settings = &values->settings}));
    const tw_text_list *texts = &values->settings.parameter_group;
    for (size_t i = 0; i < texts->count; i++) {
        const char *text = texts->items[i];
        TW_TRY(tw_annotate(read_group(values, text), "parameter-group '%s'", text));
    }
    return NULL;
}
