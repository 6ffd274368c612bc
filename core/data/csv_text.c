#include "core/data/csv_text.h"

#include <string.h>

#include "core/base/utf8.h"

enum {
    FIRST_NON_ASCII = 0x80,
    UTF8_TWO_BYTE_LEAD = 0xC0,
    UTF8_PAYLOAD_BITS = 6,
};

static const char NO_BREAK_SPACE[] = "\xC2\xA0";

void tw_csv_decoder_close(tw_csv_decoder *decoder)
{
    if (decoder->is_open)
        iconv_close(decoder->windows_1252);
}

static char *put_latin1(char *target, unsigned char byte)
{
    if (byte >= FIRST_NON_ASCII) {
        *target++ = (char)(UTF8_TWO_BYTE_LEAD | byte >> UTF8_PAYLOAD_BITS);
        byte = FIRST_NON_ASCII | byte % (1U << UTF8_PAYLOAD_BITS);
    }
    *target = (char)byte;
    return target + 1;
}

/* Bytes that the code page leaves undefined are Latin-1, so that different cells stay different. */
static size_t convert(tw_csv_decoder *decoder, const char *cell, size_t length, char *target)
{
    if (!decoder->has_tried) {
        decoder->has_tried = true;
        decoder->windows_1252 = iconv_open("UTF-8", "WINDOWS-1252");
        decoder->is_open = (intptr_t)decoder->windows_1252 != -1;
    }
    char *next = (char *)cell;
    char *end = target;
    while (length > 0) {
        size_t room = TW_CSV_TEXT_GROWTH * length;
        if (decoder->is_open)
            iconv(decoder->windows_1252, &next, &length, &end, &room);
        if (length > 0) {
            end = put_latin1(end, (unsigned char)*next++);
            length--;
        }
    }
    return (size_t)(end - target);
}

static bool is_padding(char character)
{
    return character == ' ' || character == '\t';
}

static size_t tidy_spaces(char *text, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        char character = text[i];
        if (character == NO_BREAK_SPACE[0] && text[i + 1] == NO_BREAK_SPACE[1]) {
            character = ' ';
            i++;
        }
        if (kept > 0 || !is_padding(character))
            text[kept++] = character;
    }
    while (kept > 0 && is_padding(text[kept - 1]))
        kept--;
    text[kept] = '\0';
    return kept;
}

size_t tw_csv_decode(tw_csv_decoder *decoder, const char *cell, size_t length, char *target)
{
    if (!tw_utf8_is_valid(cell, length))
        length = convert(decoder, cell, length, target);
    else if (length > 0)
        memcpy(target, cell, length);
    return tidy_spaces(target, length);
}
