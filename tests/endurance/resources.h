/* What the process holds. */
#ifndef TW_TESTS_ENDURANCE_RESOURCES_H
#define TW_TESTS_ENDURANCE_RESOURCES_H

#include <stdbool.h>
#include <stddef.h>

/* AddressSanitizer is slow and holds freed memory back, so only the heap in use stays flat. */
#ifdef __SANITIZE_ADDRESS__
#define TW_IS_SANITIZED true
#else
#define TW_IS_SANITIZED false
#endif

typedef struct tw_resources {
    size_t heap_bytes;
    size_t resident_bytes; /* without files' pages, which the system may take back at any time */
    size_t descriptors, threads;
    size_t mappings;
    size_t mapped_files; /* in the working folder */
} tw_resources;

tw_resources tw_resources_measure(void);

#endif
