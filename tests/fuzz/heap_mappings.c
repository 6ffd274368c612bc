/* AddressSanitizer does not see a read past the end of a mapped file. So the fuzzer is linked with
 * these in place of the core's functions, and each mapping is a heap block of the file's size. */
#include <stdlib.h>
#include <string.h>

#include "core/base/file.h"
#include "tests/fuzz/fuzz.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
tw_status __real_tw_mapping_open(const char *path, tw_mapping *out_mapping);
void __real_tw_mapping_close(tw_mapping *mapping);
tw_status __wrap_tw_mapping_open(const char *path, tw_mapping *out_mapping);
void __wrap_tw_mapping_close(tw_mapping *mapping);
void __wrap_tw_mapping_evict(const tw_mapping *mapping, const void *start, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

tw_status __wrap_tw_mapping_open(const char *path, tw_mapping *out_mapping)
{
    TW_TRY(__real_tw_mapping_open(path, out_mapping));
    if (out_mapping->size == 0)
        return NULL;
    tw_mapping mapped = *out_mapping;
    unsigned char *copy = malloc(mapped.size);
    TW_FUZZ_CHECK(copy);
    out_mapping->bytes = memcpy(copy, mapped.bytes, mapped.size);
    __real_tw_mapping_close(&mapped);
    return NULL;
}

void __wrap_tw_mapping_close(tw_mapping *mapping)
{
    if (mapping->size > 0)
        free((void *)mapping->bytes);
    *mapping = (tw_mapping){0};
}

/* Evicting pages of the heap would clear them. */
void __wrap_tw_mapping_evict(const tw_mapping *mapping, const void *start, size_t size)
{
    (void)mapping;
    (void)start;
    (void)size;
}
