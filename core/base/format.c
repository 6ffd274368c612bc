#include "core/base/format.h"

#include <locale.h>
#include <stdio.h>

int tw_format_list(char *buffer, size_t size, const char *format, va_list arguments)
{
    /* glibc and musl allocate nothing for this locale. Were it null, nothing would be switched. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t callers = uselocale(plain);
    int length = vsnprintf(buffer, size, format, arguments);
    uselocale(callers);
    if (plain)
        freelocale(plain);
    return length;
}

int tw_format(char *buffer, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = tw_format_list(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}
