#include "core/base/arena.h"

#include <stdalign.h>
#include <string.h>

#include "core/base/format.h"

#define BLOCK_BYTES ((size_t)32 * 1024)

/* A large request gets a block of its own, so that the current one is not abandoned. Under
 * AddressSanitizer every request does, so that overruns are seen. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define LARGEST_SHARED_BYTES 0
#else
#define LARGEST_SHARED_BYTES (BLOCK_BYTES / 4)
#endif

struct tw_arena_block {
    struct tw_arena_block *previous;
    max_align_t memory[];
};

void tw_arena_release(tw_arena *arena)
{
    while (arena->blocks) {
        struct tw_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        tw_free(arena->context, block);
    }
    arena->next = NULL;
    arena->remaining = 0;
}

static char *add_block(tw_arena *arena, size_t bytes)
{
    if (!arena->context)
        return NULL;
    struct tw_arena_block *block = tw_allocate(arena->context, 1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->previous = arena->blocks;
    arena->blocks = block;
    return (char *)block->memory;
}

void *tw_arena_allocate(tw_arena *arena, size_t count, size_t item_size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    if (bytes > LARGEST_SHARED_BYTES)
        return add_block(arena, bytes);

    const size_t alignment = alignof(max_align_t);
    bytes = (bytes + alignment - 1) / alignment * alignment;
    if (!arena->next || bytes > arena->remaining) {
        char *memory = add_block(arena, BLOCK_BYTES);
        if (!memory)
            return NULL;
        arena->next = memory;
        arena->remaining = BLOCK_BYTES;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->remaining -= bytes;
    return memory;
}

void *tw_arena_copy(tw_arena *arena, const void *source, size_t bytes)
{
    void *copy = tw_arena_allocate(arena, bytes, 1);
    if (copy && bytes > 0)
        memcpy(copy, source, bytes);
    return copy;
}

char *tw_arena_copy_text(tw_arena *arena, const char *text)
{
    return tw_arena_copy(arena, text, strlen(text) + 1);
}

char *tw_arena_format_list(tw_arena *arena, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = tw_format_list(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0)
        return NULL;

    char *text = tw_arena_allocate(arena, (size_t)length + 1, 1);
    if (text)
        tw_format_list(text, (size_t)length + 1, format, arguments);
    return text;
}

char *tw_arena_format(tw_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = tw_arena_format_list(arena, format, arguments);
    va_end(arguments);
    return text;
}

bool tw_arena_reserve(tw_arena *arena, void *items_address, size_t *capacity, size_t count,
                      size_t item_size)
{
    if (count <= *capacity)
        return true;

    size_t new_capacity = *capacity * 2 > count ? *capacity * 2 : count;
    void *new_items = tw_arena_allocate(arena, new_capacity, item_size);
    if (!new_items)
        return false;

    /* The pointer's real type is the caller's, so it is read and written as bytes. */
    void *items;
    memcpy(&items, items_address, sizeof items);
    if (*capacity > 0)
        memcpy(new_items, items, *capacity * item_size);
    memcpy(items_address, &new_items, sizeof new_items);
    *capacity = new_capacity;
    return true;
}
