#include "core/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

/* Whether a conversion that stopped at end read all of text, and skipped nothing before it. */
static bool read_whole(const char *text, const char *end)
{
    return end != text && *end == '\0' && !isspace((unsigned char)text[0]);
}

tw_status tw_parse_integer(const char *text, int64_t *out_integer)
{
    char *end;
    errno = 0;
    long long integer = strtoll(text, &end, 10);
    if (!read_whole(text, end))
        return tw_fail(TW_INVALID_ARGUMENT, "found '%s', expected a whole number", text);
    if (errno == ERANGE)
        return tw_fail(TW_INVALID_ARGUMENT, "%s does not fit a signed 64-bit integer", text);
    *out_integer = integer;
    return NULL;
}

tw_status tw_parse_real(const char *text, double *out_real)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return tw_out_of_memory();
    char *end;
    errno = 0;
    double real = strtod_l(text, &end, plain);
    bool out_of_range = errno == ERANGE;
    freelocale(plain);

    if (!read_whole(text, end) || !isfinite(real))
        return tw_fail(TW_INVALID_ARGUMENT, "found '%s', expected a finite number", text);
    if (out_of_range)
        return tw_fail(TW_INVALID_ARGUMENT, "%s is too near zero for a 64-bit float", text);
    *out_real = real;
    return NULL;
}
