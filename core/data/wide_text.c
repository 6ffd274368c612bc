#include "core/data/wide_text.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum {
    PIECE_BYTES = 1 << 14
};

/* The mark of UTF-32LE starts with that of UTF-16LE. */
static const struct {
    const char *name, *mark;
    size_t mark_size;
} ENCODINGS[] = {
    {"UTF-32LE", "\xFF\xFE\0\0", 4},
    {"UTF-32BE", "\0\0\xFE\xFF", 4},
    {"UTF-16LE", "\xFF\xFE", 2},
    {"UTF-16BE", "\xFE\xFF", 2},
};

static const char *find_encoding(const tw_mapping *text)
{
    for (size_t i = 0; i < TW_COUNT_OF(ENCODINGS); i++)
        if (text->size >= ENCODINGS[i].mark_size &&
            memcmp(text->bytes, ENCODINGS[i].mark, ENCODINGS[i].mark_size) == 0)
            return ENCODINGS[i].name;
    return NULL;
}

static tw_status convert(iconv_t converter, const char *encoding, const tw_mapping *text,
                         tw_spool *spool)
{
    char *next = (char *)text->bytes;
    size_t line = 1;
    for (size_t left = text->size; left > 0;) {
        char piece[PIECE_BYTES];
        char *end = piece;
        size_t room = sizeof piece;
        bool is_sound = iconv(converter, &next, &left, &end, &room) != (size_t)-1 || errno == E2BIG;
        for (const char *character = piece; character < end; character++)
            line += *character == '\n';
        if (!is_sound)
            return tw_fail(TW_INVALID_DATA,
                           "line %zu: the %s text is damaged or cut short; save it again, as UTF-8",
                           line, encoding);
        TW_TRY(tw_spool_write(spool, piece, (size_t)(end - piece)));
    }
    return NULL;
}

tw_status tw_wide_text_decode(tw_context *context, tw_mapping *text, tw_bytes *out_copy)
{
    *out_copy = (tw_bytes){0};
    const char *encoding = find_encoding(text);
    if (!encoding)
        return NULL;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return errno == ENOMEM
                   ? tw_out_of_memory()
                   : tw_fail(TW_INVALID_DATA, "this system cannot convert %s; save it as UTF-8",
                             encoding);

    tw_spool spool = {.context = context};
    tw_status status = convert(converter, encoding, text, &spool);
    iconv_close(converter);
    size_t size = spool.size;
    TW_TRY(tw_spool_finish(&spool, status, out_copy));
    *text = (tw_mapping){out_copy->start, size};
    return NULL;
}
