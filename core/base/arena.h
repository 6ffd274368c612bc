/* Memory that is freed all at once, and growable arrays in it. */
#ifndef TW_BASE_ARENA_H
#define TW_BASE_ARENA_H

#include "core/base/context.h"

/* Start one as {.context = context}. It borrows the context. One without a context is always out
 * of memory. */
typedef struct tw_arena {
    tw_context *context;
    struct tw_arena_block *blocks;
    char *next;
    size_t remaining;
} tw_arena;

/* Frees everything. The arena is then empty and can be used again. */
void tw_arena_release(tw_arena *arena);

/* These return NULL when memory runs out. Memory is zeroed and aligned for any type. */
TW_MUST_USE void *tw_arena_allocate(tw_arena *arena, size_t count, size_t item_size);
TW_MUST_USE void *tw_arena_copy(tw_arena *arena, const void *source, size_t bytes);
TW_MUST_USE char *tw_arena_copy_text(tw_arena *arena, const char *text);
TW_MUST_USE char *tw_arena_format(tw_arena *arena, const char *format, ...) TW_PRINTF(2, 3);
TW_MUST_USE char *tw_arena_format_list(tw_arena *arena, const char *format, va_list arguments)
    TW_PRINTF(2, 0);

/* A growable array, empty when zeroed. Growing moves the items. */
#define TW_VECTOR(type)                                       \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

/* Appends an item, or gives false when memory runs out. vector is evaluated several times. */
#define TW_APPEND(arena, vector, ...)                                                    \
    (tw_arena_reserve(arena, &(vector)->items, &(vector)->capacity, (vector)->count + 1, \
                      sizeof *(vector)->items) &&                                        \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, true))

/* Grows the array that items_address points to until it has room for count items. */
TW_MUST_USE bool tw_arena_reserve(tw_arena *arena, void *items_address, size_t *capacity,
                                  size_t count, size_t item_size);

#endif
