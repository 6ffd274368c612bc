/* Numbers of bytes as people write them. */
#ifndef TW_BASE_SIZE_H
#define TW_BASE_SIZE_H

#include "core/base/status.h"

/* Reads a positive size such as 4096, 512MiB or 1.5GB, in any letter case. Rounds down. */
TW_MUST_USE tw_status tw_size_parse(const char *text, int64_t *out_bytes);
/* Fails as tw_size_parse would. */
TW_MUST_USE tw_status tw_size_check(const char *text);

typedef struct tw_size_text {
    char text[32];
} tw_size_text;

/* Such as "1.5 GiB". */
tw_size_text tw_size_format(int64_t bytes);

#endif
