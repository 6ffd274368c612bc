/* Host memory and notices. All of the library's allocations go through a context. */
#ifndef TW_BASE_CONTEXT_H
#define TW_BASE_CONTEXT_H

#include "core/base/status.h"

/* Takes a reference, which tw_context_destroy gives back. Public handles hold one each. */
tw_context *tw_context_retain(tw_context *context);

/* Zeroed memory for count items. NULL on failure or overflow, but not for a count of 0. */
TW_MUST_USE void *tw_allocate(tw_context *context, size_t count, size_t item_size);
/* For large buffers that are about to be filled. */
TW_MUST_USE void *tw_allocate_uninitialized(tw_context *context, size_t bytes);
/* Accepts NULL. */
void tw_free(tw_context *context, void *memory);

void tw_log(tw_context *context, tw_log_level level, const char *format, ...) TW_PRINTF(3, 4);

#endif
