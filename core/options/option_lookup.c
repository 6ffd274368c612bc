/* Finding rows of the option table. */
#include "core/base/text.h"
#include "core/options/option_table.h"

const tw_option_info *tw_option_at(size_t index)
{
    return index < tw_option_count() ? &tw_option_table[index].info : NULL;
}

static bool spells(const char *given, const char *name)
{
    for (; *given && *name; given++, name++) {
        if ((*given == '_' ? '-' : *given) != *name)
            return false;
    }
    return *given == *name;
}

const tw_option *tw_option_named(const char *name)
{
    for (size_t i = 0; i < tw_option_count(); i++) {
        if (spells(name, tw_option_table[i].info.name))
            return &tw_option_table[i];
    }
    return NULL;
}

tw_status tw_option_lookup(const char *name, const tw_option **out_option)
{
    *out_option = tw_option_named(name);
    if (*out_option)
        return NULL;

    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < tw_option_count(); i++)
        tw_suggestion_offer(&suggestion, tw_option_table[i].info.name);
    return tw_fail(TW_INVALID_ARGUMENT, "unknown option '%s'; did you mean '%s'?", name,
                   suggestion.nearest);
}

tw_status tw_option_find(const char *name, const tw_option_info **out_info)
{
    TW_REQUIRE(out_info);
    *out_info = NULL;
    TW_REQUIRE(name);

    const tw_option *option;
    TW_TRY(tw_option_lookup(name, &option));
    *out_info = &option->info;
    return NULL;
}
