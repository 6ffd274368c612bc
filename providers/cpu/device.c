#include "device.h"

#include <stdarg.h>
#include <stdio.h>

tw_code tw_cpu_fail(tw_message *out_error, tw_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(out_error->text, sizeof out_error->text, format, arguments);
    va_end(arguments);
    return code;
}

bool tw_cpu_decline(tw_message *out_reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(out_reason->text, sizeof out_reason->text, format, arguments);
    va_end(arguments);
    return false;
}
