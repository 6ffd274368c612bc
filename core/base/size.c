#include "core/base/size.h"

#include <string.h>
#include <strings.h>

#include "core/base/format.h"
#include "core/base/number.h"

typedef struct unit {
    const char *name;
    double bytes;
} unit;

static const unit binary_units[] = {
    {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
};
static const unit decimal_units[] = {
    {"", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12},
};

/* 0 for an unknown one. */
static double bytes_in_unit(const char *name)
{
    for (size_t i = 0; i < TW_COUNT_OF(binary_units); i++) {
        if (strcasecmp(name, binary_units[i].name) == 0)
            return binary_units[i].bytes;
        if (strcasecmp(name, decimal_units[i].name) == 0)
            return decimal_units[i].bytes;
    }
    return 0;
}

tw_status tw_size_parse(const char *text, int64_t *out_bytes)
{
    char digits[32];
    size_t length = strspn(text, "0123456789.");
    double scale = bytes_in_unit(text + length + (text[length] == ' '));
    if (length == 0 || length >= sizeof digits || scale == 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "found '%s', expected a size such as 4096, 512MiB or 1.5GB", text);
    memcpy(digits, text, length);
    digits[length] = '\0';

    double count;
    TW_TRY(tw_parse_real(digits, &count));
    double bytes = count * scale;
    if (bytes < 1 || bytes >= 0x1p63)
        return tw_fail(TW_INVALID_ARGUMENT, "found %s, expected from 1 to below 2^63 bytes", text);
    *out_bytes = (int64_t)bytes;
    return NULL;
}

tw_status tw_size_check(const char *text)
{
    int64_t bytes;
    return tw_size_parse(text, &bytes);
}

tw_size_text tw_size_format(int64_t bytes)
{
    size_t index = TW_COUNT_OF(binary_units) - 1;
    while (index > 0 && (double)bytes < binary_units[index].bytes)
        index--;
    tw_size_text result;
    tw_format(result.text, sizeof result.text, "%.*f %s", index > 0 ? 1 : 0,
              (double)bytes / binary_units[index].bytes, binary_units[index].name);
    return result;
}
