/* Errors come from malloc and not from a context, since they outlive whatever failed. */
#define TW_DEFINES_STATUS
#include "core/base/status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/format.h"

struct tw_error {
    tw_code code;
    const char *message; /* follows the struct in the same allocation */
    bool is_shared;
};

static struct tw_error out_of_memory = {.code = TW_OUT_OF_MEMORY, .message = "out of memory"};

/* The message is the formatted text, followed by ": cause" unless cause is NULL. */
TW_PRINTF(3, 0)
static tw_status create_error(tw_code code, const char *cause, const char *format,
                              va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = tw_format_list(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0)
        return &out_of_memory;

    size_t size = (size_t)length + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
    struct tw_error *error = malloc(sizeof *error + size);
    if (!error)
        return &out_of_memory;

    char *message = (char *)(error + 1);
    tw_format_list(message, size, format, arguments);
    if (cause)
        snprintf(message + length, size - (size_t)length, ": %s", cause);
    *error = (struct tw_error){.code = code, .message = message};
    return error;
}

tw_status tw_fail_list(tw_code code, const char *format, va_list arguments)
{
    return create_error(code, NULL, format, arguments);
}

tw_status tw_fail(tw_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_status status = create_error(code, NULL, format, arguments);
    va_end(arguments);
    return status;
}

tw_status tw_fail_system(tw_code code, int error_number, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(error_number, buffer, sizeof buffer);

    va_list arguments;
    va_start(arguments, format);
    tw_status status = create_error(code, cause, format, arguments);
    va_end(arguments);
    return status;
}

tw_status tw_out_of_memory(void)
{
    return &out_of_memory;
}

tw_status tw_annotate(tw_status status, const char *format, ...)
{
    if (!status)
        return NULL;

    va_list arguments;
    va_start(arguments, format);
    tw_status annotated = create_error(status->code, status->message, format, arguments);
    va_end(arguments);

    /* Without memory for the context, the original says more than "out of memory" would. */
    if (annotated == &out_of_memory)
        return status;
    annotated->is_shared = status->is_shared;
    tw_status_destroy(status);
    return annotated;
}

tw_status tw_mark_shared(tw_status status)
{
    if (status == &out_of_memory)
        status = tw_fail(out_of_memory.code, "%s", out_of_memory.message);
    if (status && status != &out_of_memory)
        status->is_shared = true;
    return status;
}

bool tw_status_is_shared(tw_status status)
{
    return status && status->is_shared;
}

tw_status tw_first_error(tw_status first, tw_status second)
{
    if (!first)
        return second;
    tw_status_destroy(second);
    return first;
}

tw_code tw_status_code(tw_status status)
{
    return status ? status->code : TW_OK;
}

const char *tw_status_message(tw_status status)
{
    return status ? status->message : "";
}

void tw_status_destroy(tw_status status)
{
    if (status != &out_of_memory)
        free(status);
}
