#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(int exit_status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("trainwright-bert: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(exit_status);
}

void check(tw_status status)
{
    switch (tw_status_code(status)) {
    case TW_OK:
        return;
    case TW_INVALID_ARGUMENT:
    case TW_INVALID_MODEL:
    case TW_INVALID_DATA:
    case TW_UNSUPPORTED:
    case TW_NOT_FOUND:
        fail(EXIT_BAD_INPUT, "%s", tw_status_message(status));
    default:
        fail(EXIT_FAILURE, "%s", tw_status_message(status));
    }
}

static void print_log(void *user_data, tw_log_level level, const char *message)
{
    const char *kind = level == TW_LOG_WARNING ? "warning" : "notice";
    fprintf(user_data, "trainwright-bert: %s: %s\n", kind, message);
}

void show_notices(tw_context *context, bool are_shown)
{
    tw_context_set_log_handler(context, are_shown ? print_log : NULL, stderr);
}

void *allocate(size_t count, size_t item_size)
{
    void *memory = calloc(count, item_size);
    if (!memory)
        fail(EXIT_FAILURE, "out of memory");
    return memory;
}
