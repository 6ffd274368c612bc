#include "core/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/base/format.h"

void tw_text_append(tw_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = tw_format_list(NULL, 0, format, arguments);
    va_end(arguments);

    if (length < 0 || !tw_arena_reserve(text->arena, &text->characters, &text->capacity,
                                        text->length + (size_t)length + 1, 1)) {
        text->failed = true;
        return;
    }
    va_start(arguments, format);
    tw_format_list(text->characters + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void tw_text_append_item(tw_text *text, const char *item)
{
    tw_text_append(text, "%s%s", text->length > 0 ? ", " : "", item);
}

const char *tw_text_get(const tw_text *text)
{
    return text->characters ? text->characters : "";
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein distance between the beginnings of two names. */
static size_t edit_distance(const char *a, const char *b)
{
    enum {
        COMPARED_LENGTH = 128
    };
    size_t a_length = strnlen(a, COMPARED_LENGTH);
    size_t b_length = strnlen(b, COMPARED_LENGTH);

    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + (same ? 0 : 1);
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

/* Whether letters are the initials of a name of several words, as "lr" of "learning-rate". */
static bool abbreviates(const char *letters, const char *name)
{
    size_t words = 0;
    for (; *name; words++) {
        if (letters[words] != *name)
            return false;
        name += strcspn(name, "-_");
        name += strspn(name, "-_");
    }
    return words > 1 && letters[words] == '\0';
}

void tw_suggestion_offer(tw_suggestion *suggestion, const char *name)
{
    const char *wanted = suggestion->wanted;
    size_t distance = abbreviates(wanted, name) ? 1 : edit_distance(wanted, name);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}

tw_status tw_name_check(const char *name, const char *const *names, size_t count)
{
    char choices[512] = "";
    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0)
            return NULL;
        size_t length = strlen(choices);
        snprintf(choices + length, sizeof choices - length, "%s%s", i > 0 ? ", " : "", names[i]);
        tw_suggestion_offer(&suggestion, names[i]);
    }
    return tw_fail(TW_INVALID_ARGUMENT, "found '%s', expected one of %s; did you mean '%s'?", name,
                   choices, suggestion.nearest);
}

tw_status tw_choice_find(const char *name, const char *const *choices, int *out_position)
{
    size_t count = 0;
    for (; choices[count]; count++) {
        if (strcmp(name, choices[count]) == 0) {
            *out_position = (int)count;
            return NULL;
        }
    }
    return tw_name_check(name, choices, count);
}
