#include "core/data/csv_number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    GROUP_DIGITS = 3
};

/* Spreadsheets in some languages write this in place of a hyphen. */
static const char MINUS_SIGN[] = "\xE2\x88\x92";

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

static bool has_minus_sign(const char *cell)
{
    return *cell == *MINUS_SIGN && strncmp(cell, MINUS_SIGN, strlen(MINUS_SIGN)) == 0;
}

static const char *skip_leading_sign(const char *cell)
{
    return has_minus_sign(cell) ? cell + strlen(MINUS_SIGN) : skip_sign(cell);
}

bool tw_csv_is_number(const char *cell)
{
    const char *next = skip_leading_sign(cell);
    size_t digits = count_digits(next);
    next += digits;
    if (*next == '.' || *next == ',') {
        size_t decimals = count_digits(next + 1);
        digits += decimals;
        next += 1 + decimals;
    }
    if ((*next == 'e' || *next == 'E') && count_digits(skip_sign(next + 1)) > 0) {
        next = skip_sign(next + 1);
        next += count_digits(next);
    }
    return digits > 0 && *next == '\0' && next - cell < TW_CSV_NUMBER_BYTES;
}

bool tw_csv_is_missing(const char *cell)
{
    static const char *const spellings[] = {"", "NA", "N/A", "#N/A", "NaN", "null", "?"};
    for (size_t i = 0; i < TW_COUNT_OF(spellings); i++)
        if (strcasecmp(cell, spellings[i]) == 0)
            return true;
    return false;
}

/* As 1,234 may, but not 0,234 or 1,23. */
static bool may_be_grouped(const char *number)
{
    const char *digits = skip_leading_sign(number);
    size_t leading = count_digits(digits);
    if (leading == 0 || leading > GROUP_DIGITS || digits[0] == '0')
        return false;
    const char *rest = digits + leading + 1;
    return count_digits(rest) == GROUP_DIGITS && rest[GROUP_DIGITS] == '\0';
}

static tw_status note_mark(tw_csv_numbers *numbers, char mark, const char *cell, int64_t line)
{
    if (!numbers->mark) {
        numbers->mark = mark;
        numbers->first_line = line;
        memcpy(numbers->first_text, cell, strlen(cell) + 1);
    }
    if (mark != numbers->mark)
        return tw_fail(TW_INVALID_DATA,
                       "found '%s', but line %" PRId64 " has '%s'; use one decimal mark "
                       "throughout, and no thousands separators",
                       cell, numbers->first_line, numbers->first_text);
    numbers->mark_is_certain |= !may_be_grouped(cell);
    return NULL;
}

tw_status tw_csv_number_read(tw_csv_numbers *numbers, const char *cell, int64_t line,
                             double *out_number)
{
    if (!tw_csv_is_number(cell))
        return tw_fail(TW_INVALID_DATA,
                       "found '%.80s', expected a finite number such as -1234.5, without units or "
                       "thousands separators; correct it, remove the row, or choose other columns",
                       cell);

    char plain[TW_CSV_NUMBER_BYTES];
    const char *digits = skip_leading_sign(cell);
    memcpy(plain, digits, strlen(digits) + 1);
    char *mark = strpbrk(plain, ".,");
    if (mark) {
        TW_TRY(note_mark(numbers, *mark, cell, line));
        *mark = '.';
    }
    double magnitude = strtod_l(plain, NULL, numbers->plain);
    *out_number = *cell == '-' || has_minus_sign(cell) ? -magnitude : magnitude;
    return NULL;
}

tw_status tw_csv_numbers_check(const tw_csv_numbers *numbers, char delimiter)
{
    /* Semicolons come from the countries in which a point separates thousands. */
    bool is_usual = numbers->mark == '.' && delimiter != ';';
    if (!numbers->mark || numbers->mark_is_certain || is_usual)
        return NULL;
    return tw_fail(TW_INVALID_DATA,
                   "line %" PRId64 ": the '%c' in '%s' may mark decimals or thousands, and no "
                   "other number tells; remove thousands separators, or add a decimal, as in %s0",
                   numbers->first_line, numbers->mark, numbers->first_text, numbers->first_text);
}
