#include "core/base/context.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct tw_context {
    atomic_size_t references;
    tw_allocator allocator;
    tw_log_handler log_handler;
    void *log_user_data;
};

static void *system_allocate(void *user_data, size_t bytes)
{
    (void)user_data;
    return malloc(bytes);
}

static void system_deallocate(void *user_data, void *memory)
{
    (void)user_data;
    free(memory);
}

static const tw_allocator system_allocator = {
    .struct_size = sizeof(tw_allocator),
    .allocate = system_allocate,
    .deallocate = system_deallocate,
};

tw_status tw_context_create(const tw_allocator *allocator, tw_context **out_context)
{
    TW_REQUIRE(out_context);
    *out_context = NULL;
    if (!allocator)
        allocator = &system_allocator;
    if (allocator->struct_size < sizeof *allocator || !allocator->allocate ||
        !allocator->deallocate)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "an allocator needs its struct_size and both functions");

    tw_context *context = allocator->allocate(allocator->user_data, sizeof *context);
    if (!context)
        return tw_out_of_memory();
    *context = (tw_context){.allocator = *allocator};
    atomic_init(&context->references, 1);
    *out_context = context;
    return NULL;
}

tw_context *tw_context_retain(tw_context *context)
{
    atomic_fetch_add(&context->references, 1);
    return context;
}

void tw_context_destroy(tw_context *context)
{
    if (context && atomic_fetch_sub(&context->references, 1) == 1)
        tw_free(context, context);
}

void tw_context_set_log_handler(tw_context *context, tw_log_handler handler, void *user_data)
{
    if (!context)
        return;
    context->log_handler = handler;
    context->log_user_data = user_data;
}

void *tw_allocate_uninitialized(tw_context *context, size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    return context->allocator.allocate(context->allocator.user_data, bytes ? bytes : 1);
}

void *tw_allocate(tw_context *context, size_t count, size_t item_size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes))
        return NULL;
    void *memory = tw_allocate_uninitialized(context, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void tw_free(tw_context *context, void *memory)
{
    if (memory)
        context->allocator.deallocate(context->allocator.user_data, memory);
}

void tw_log(tw_context *context, tw_log_level level, const char *format, ...)
{
    if (!context->log_handler)
        return;

    /* An error is the formatted string of any length that a notice needs. */
    va_list arguments;
    va_start(arguments, format);
    tw_status text = tw_fail_list(TW_OK, format, arguments);
    va_end(arguments);
    context->log_handler(context->log_user_data, level, tw_status_message(text));
    tw_status_destroy(text);
}
