/* snprintf with a decimal point, whatever locale the host application has set. */
#ifndef TW_BASE_FORMAT_H
#define TW_BASE_FORMAT_H

#include "core/base/status.h"

int tw_format(char *buffer, size_t size, const char *format, ...) TW_PRINTF(3, 4);
int tw_format_list(char *buffer, size_t size, const char *format, va_list arguments)
    TW_PRINTF(3, 0);

#endif
