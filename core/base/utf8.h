/* Names and paths can hold any bytes, but the files that we write hold UTF-8. */
#ifndef TW_BASE_UTF8_H
#define TW_BASE_UTF8_H

#include "core/base/text.h"

/* The bytes of the character that text starts with, or 0 if they are not well-formed UTF-8. size is
 * at least 1, and may reach past the end of a terminated string. */
size_t tw_utf8_length(const char *text, size_t size);
bool tw_utf8_is_valid(const char *text, size_t size);

/* Which bytes are written as \xNN. */
typedef enum tw_escaping {
    TW_ESCAPE_INVALID,
    TW_ESCAPE_CONTROLS, /* as well, line breaks included */
} tw_escaping;

typedef struct tw_character {
    char text[sizeof "\\xNN"];
} tw_character;

/* Takes a character, or a byte to be escaped, off the start of *text, which must not be empty. */
tw_character tw_utf8_take(const char **text, tw_escaping escaping);

void tw_text_append_escaped(tw_text *text, const char *name, tw_escaping escaping);

#endif
