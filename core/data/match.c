#include "core/data/match.h"

#include <string.h>

#include "core/base/text.h"
#include "core/data/dataset.h"

/* Each suggestion looks at every array and feed. */
enum {
    MOST_SUGGESTIONS = 8
};

static bool is_used(const tw_array *array, const tw_loader_config *config)
{
    for (size_t i = 0; i < config->feed_count; i++)
        if (strcmp(config->feeds[i].description.name, array->name) == 0)
            return true;
    return false;
}

/* As in "'x', 'y' in a.npz and 'z' in b.npy". */
static void list_arrays(tw_text *text, const tw_dataset *dataset)
{
    const tw_array *array = tw_dataset_at(dataset, 0);
    if (!array)
        tw_text_append(text, "no arrays");
    for (size_t i = 1; array; i++) {
        const tw_array *next = tw_dataset_at(dataset, i);
        if (next && strcmp(next->path, array->path) == 0)
            tw_text_append(text, "'%s', ", array->name);
        else
            tw_text_append(text, "'%s' in %s%s", array->name, array->path, next ? " and " : "");
        array = next;
    }
}

/* An array that another feed takes is no candidate. */
static void suggest_array(tw_text *text, const char *missing, const tw_dataset *dataset,
                          const tw_loader_config *config)
{
    tw_suggestion suggestion = {.wanted = missing};
    const tw_array *array;
    for (size_t i = 0; (array = tw_dataset_at(dataset, i)); i++)
        if (!is_used(array, config))
            tw_suggestion_offer(&suggestion, array->name);
    if (suggestion.nearest)
        tw_text_append(text, "; the nearest to '%s' is '%s'", missing, suggestion.nearest);
}

tw_status tw_match_require_arrays(tw_arena *arena, const tw_dataset *dataset,
                                  const tw_loader_config *config)
{
    tw_text missing = {.arena = arena};
    tw_text suggestions = {.arena = arena};
    size_t missing_count = 0;
    for (size_t i = 0; i < config->feed_count; i++) {
        const char *name = config->feeds[i].description.name;
        if (tw_dataset_find(dataset, name))
            continue;
        tw_text_append(&missing, "%s'%s'", missing_count > 0 ? ", " : "", name);
        if (missing_count < MOST_SUGGESTIONS)
            suggest_array(&suggestions, name, dataset, config);
        missing_count++;
    }
    if (missing_count == 0)
        return NULL;

    tw_text present = {.arena = arena};
    list_arrays(&present, dataset);
    if (missing.failed || suggestions.failed || present.failed)
        return tw_out_of_memory();
    return tw_fail(TW_INVALID_DATA,
                   "no array for the input%s %s: the data has %s%s; name each array after its "
                   "input, or add one as NAME=FILE",
                   missing_count > 1 ? "s" : "", tw_text_get(&missing), tw_text_get(&present),
                   tw_text_get(&suggestions));
}

void tw_match_report_unused(tw_context *context, const tw_dataset *dataset,
                            const tw_loader_config *config)
{
    const tw_array *array;
    for (size_t i = 0; (array = tw_dataset_at(dataset, i)); i++)
        if (!is_used(array, config))
            tw_log(context, TW_LOG_NOTICE, "%s: array '%s' is unused, since no input has its name",
                   array->path, array->name);
}
