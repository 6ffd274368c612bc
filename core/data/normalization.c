#include "core/data/normalization.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "core/data/loader.h"

static int64_t count_pairs(const char *text)
{
    int64_t count = 1;
    for (; *text; text++)
        count += *text == ':';
    return count;
}

/* Steps over a finite number and the terminator that must follow it. */
static bool parse_number(const char **text, char terminator, locale_t locale, double *out_number)
{
    char *end;
    *out_number = strtod_l(*text, &end, locale);
    if (end == *text || *end != terminator || !isfinite(*out_number))
        return false;
    *text = end + 1;
    return true;
}

/* pairs has room for all, or is NULL. */
static tw_status parse_pairs(const char *text, tw_channel_statistics *pairs)
{
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale)
        return tw_out_of_memory();

    int64_t count = count_pairs(text);
    const char *next = text;
    bool is_valid = true;
    for (int64_t i = 0; i < count && is_valid; i++) {
        tw_channel_statistics pair = {0};
        is_valid = parse_number(&next, ',', locale, &pair.mean) &&
                   parse_number(&next, i + 1 < count ? ':' : '\0', locale, &pair.deviation) &&
                   pair.deviation > 0;
        if (pairs)
            pairs[i] = pair;
    }
    freelocale(locale);

    if (is_valid)
        return NULL;
    return tw_fail(TW_INVALID_ARGUMENT,
                   "normalize is '%s', expected MEAN,STD with STD above 0, or such a pair for each "
                   "channel joined by ':'",
                   text);
}

tw_status tw_normalization_check(const char *text)
{
    return text ? parse_pairs(text, NULL) : NULL;
}

tw_status tw_normalization_parse(tw_arena *arena, const char *text,
                                 tw_normalization *out_normalization)
{
    if (!text)
        text = "0,1";
    int64_t count = count_pairs(text);
    tw_channel_statistics *pairs = tw_arena_allocate(arena, (size_t)count, sizeof *pairs);
    if (!pairs)
        return tw_out_of_memory();
    *out_normalization = (tw_normalization){pairs, count};
    return parse_pairs(text, pairs);
}
