#include "core/base/utf8.h"

#include <stdio.h>
#include <string.h>

enum {
    LONGEST_CHARACTER = 4,
    FIRST_CONTINUATION = 0x80,
    LAST_CONTINUATION = 0xBF,
    DELETE = 0x7F,
    C1_LEAD = 0xC2, /* with a second byte below C1_END, a control character from U+0080 on */
    C1_END = 0xA0,
};

/* Unicode's well-formed sequences, which leave out overlong forms and surrogates. */
static const struct form {
    unsigned char first_lead, last_lead, lowest_second, highest_second, length;
} FORMS[] = {
    {0xC2, 0xDF, 0x80, 0xBF, 2}, {0xE0, 0xE0, 0xA0, 0xBF, 3}, {0xE1, 0xEC, 0x80, 0xBF, 3},
    {0xED, 0xED, 0x80, 0x9F, 3}, {0xEE, 0xEF, 0x80, 0xBF, 3}, {0xF0, 0xF0, 0x90, 0xBF, 4},
    {0xF1, 0xF3, 0x80, 0xBF, 4}, {0xF4, 0xF4, 0x80, 0x8F, 4},
};

static bool has_form(const unsigned char *bytes, size_t size, const struct form *form)
{
    if (bytes[0] < form->first_lead || bytes[0] > form->last_lead || size < form->length)
        return false;
    for (size_t i = 1; i < form->length; i++)
        if (bytes[i] < FIRST_CONTINUATION || bytes[i] > LAST_CONTINUATION)
            return false;
    return bytes[1] >= form->lowest_second && bytes[1] <= form->highest_second;
}

size_t tw_utf8_length(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < FIRST_CONTINUATION)
        return 1;
    for (size_t i = 0; i < TW_COUNT_OF(FORMS); i++)
        if (has_form(bytes, size, &FORMS[i]))
            return FORMS[i].length;
    return 0;
}

bool tw_utf8_is_valid(const char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t length = tw_utf8_length(text + done, size - done);
        if (length == 0)
            return false;
        done += length;
    }
    return true;
}

static bool is_control(const unsigned char *bytes)
{
    return bytes[0] < ' ' || bytes[0] == DELETE || (bytes[0] == C1_LEAD && bytes[1] < C1_END);
}

/* The bytes of the next character, or 0 if the next byte has to be escaped. */
static size_t plain_length(const char *text, tw_escaping escaping)
{
    if (escaping == TW_ESCAPE_CONTROLS && is_control((const unsigned char *)text))
        return 0;
    return tw_utf8_length(text, LONGEST_CHARACTER);
}

tw_character tw_utf8_take(const char **text, tw_escaping escaping)
{
    tw_character character = {0};
    size_t length = plain_length(*text, escaping);
    if (length > 0)
        memcpy(character.text, *text, length);
    else
        snprintf(character.text, sizeof character.text, "\\x%02x", (unsigned char)**text);
    *text += length > 0 ? length : 1;
    return character;
}

void tw_text_append_escaped(tw_text *text, const char *name, tw_escaping escaping)
{
    while (*name != '\0') {
        const char *start = name;
        for (size_t length; *name != '\0' && (length = plain_length(name, escaping)) > 0;)
            name += length;
        tw_text_append(text, "%.*s", (int)(name - start), start);
        if (*name != '\0')
            tw_text_append(text, "%s", tw_utf8_take(&name, escaping).text);
    }
}
