#include "core/data/csv_classes.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MOST_LISTED_CLASSES = 20
};

tw_status tw_csv_classes_add(tw_csv_classes *classes, const char *name)
{
    if (tw_map_find_name(&classes->by_name, name))
        return NULL;
    char *copy = tw_arena_copy_text(classes->arena, name);
    if (!copy || !TW_APPEND(classes->arena, &classes->names, copy) ||
        !tw_map_put_name(&classes->by_name, classes->arena, copy, copy))
        return tw_out_of_memory();
    return NULL;
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static int compare_without_case(const void *first, const void *second)
{
    int order = strcasecmp(*(const char *const *)first, *(const char *const *)second);
    return order != 0 ? order : compare_names(first, second);
}

void tw_csv_classes_sort(tw_csv_classes *classes)
{
    qsort(classes->names.items, classes->names.count, sizeof *classes->names.items, compare_names);
}

tw_status tw_csv_classes_number(tw_csv_classes *classes)
{
    for (size_t i = 0; i < classes->names.count; i++) {
        const char **place = &classes->names.items[i];
        if (!tw_map_put_name(&classes->by_name, classes->arena, *place, place))
            return tw_out_of_memory();
    }
    return NULL;
}

/* NULL unless exactly one class differs from name in letter case alone. */
static const char **find_in_other_case(const tw_csv_classes *classes, const char *name)
{
    const char **found = NULL;
    for (size_t i = 0; i < classes->names.count; i++) {
        if (strcasecmp(classes->names.items[i], name) != 0)
            continue;
        if (found)
            return NULL;
        found = &classes->names.items[i];
    }
    return found;
}

/* Whether text holds one of U+0300 to U+033F, with which macOS spells accents in file names. */
static bool has_combining_accent(const char *text)
{
    const char first_byte = '\xCC';
    return strchr(text, first_byte) != NULL;
}

static tw_status refuse_unknown(const tw_csv_classes *classes, const char *name)
{
    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < classes->names.count; i++)
        tw_suggestion_offer(&suggestion, classes->names.items[i]);
    bool may_look_alike = suggestion.nearest &&
                          has_combining_accent(name) != has_combining_accent(suggestion.nearest);
    return tw_fail(TW_INVALID_DATA,
                   "'%.80s' is none of the %zu classes of the model's training data; the nearest "
                   "is '%s'%s; correct it, or train for other classes with --num-classes",
                   name, classes->names.count, suggestion.nearest,
                   may_look_alike ? ", and only one of the two writes accents as separate "
                                    "characters (Unicode NFD)"
                                  : "");
}

tw_status tw_csv_classes_find(tw_csv_classes *classes, const char *name, double *out_number)
{
    const char **place = tw_map_find_name(&classes->by_name, name);
    if (!place) {
        place = find_in_other_case(classes, name);
        if (!place)
            return refuse_unknown(classes, name);
        const char *spelling = tw_arena_copy_text(classes->arena, name);
        if (!spelling || !tw_map_put_name(&classes->by_name, classes->arena, spelling, place))
            return tw_out_of_memory();
    }
    *out_number = (double)(place - classes->names.items);
    return NULL;
}

/* Classes that look alike may then be spelt in two ways. */
static void warn_of_accents(const tw_csv_classes *classes, const char *path)
{
    const char first_byte_of_accented_letters = '\xC3';
    const char *separate = NULL;
    const char *joined = NULL;
    for (size_t i = 0; i < classes->names.count; i++) {
        const char *name = classes->names.items[i];
        if (has_combining_accent(name))
            separate = name;
        else if (strchr(name, first_byte_of_accented_letters))
            joined = name;
    }
    if (separate && joined)
        tw_log(classes->arena->context, TW_LOG_WARNING,
               "%s: '%s' writes accents as separate characters (Unicode NFD) and '%s' does not, "
               "so labels that look alike may be separate classes",
               path, separate, joined);
}

static tw_status warn_of_case(const tw_csv_classes *classes, const char *path)
{
    size_t count = classes->names.count;
    const char **names = tw_arena_copy(classes->arena, classes->names.items, count * sizeof *names);
    if (!names)
        return tw_out_of_memory();
    qsort(names, count, sizeof *names, compare_without_case);
    for (size_t i = 1; i < count; i++)
        if (strcasecmp(names[i - 1], names[i]) == 0)
            tw_log(classes->arena->context, TW_LOG_WARNING,
                   "%s: '%s' and '%s' are separate classes; spell them alike if they are one", path,
                   names[i - 1], names[i]);
    return NULL;
}

tw_status tw_csv_classes_report(const tw_csv_classes *classes, const char *path)
{
    size_t count = classes->names.count;
    tw_text list = {.arena = classes->arena};
    for (size_t i = 0; i < count && i < MOST_LISTED_CLASSES; i++)
        tw_text_append(&list, "%s%zu '%s'", i > 0 ? ", " : "", i, classes->names.items[i]);
    if (list.failed)
        return tw_out_of_memory();
    tw_log(classes->arena->context, TW_LOG_NOTICE,
           "%s: the labels are text, so the %zu classes are numbered in sorted order: %s%s", path,
           count, tw_text_get(&list), count > MOST_LISTED_CLASSES ? ", ..." : "");
    warn_of_accents(classes, path);
    return warn_of_case(classes, path);
}
