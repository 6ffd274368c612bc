#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "parallel.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    /* Smaller copies, such as most batches, are over before other threads could join in. */
    COPIED_PIECE_BYTES = 1 << 20
};

/* Huge pages spare the TLB, and take 512 times fewer faults to fill. The part of a block that fills
 * no whole one keeps small pages, so that no more memory becomes resident than was asked for. */
tw_code tw_cpu_allocate(tw_device *device, size_t bytes, void **out_memory, tw_message *out_error)
{
    (void)device;
    size_t huge_bytes = bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    size_t alignment = huge_bytes > 0 ? HUGE_PAGE_BYTES : TW_DEVICE_ALIGNMENT;
    if (posix_memalign(out_memory, alignment, bytes) != 0) {
        *out_memory = NULL;
        return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory",
                           bytes);
    }
    /* A system without huge pages refuses, which does no harm. */
    if (huge_bytes > 0)
        madvise(*out_memory, huge_bytes, MADV_HUGEPAGE);
    return TW_OK;
}

void tw_cpu_deallocate(tw_device *device, void *memory)
{
    (void)device;
    free(memory);
}

typedef struct transfer {
    char *target;
    const char *source;
    int64_t bytes;
} transfer;

static void copy_pieces(const tw_cpu_share *share)
{
    const transfer *copy = share->plan;
    tw_cpu_range range = tw_cpu_share_range(share, COPIED_PIECE_BYTES, copy->bytes);
    memcpy(copy->target + range.begin, copy->source + range.begin,
           (size_t)(range.end - range.begin));
}

/* Threads share a large copy, and with it the faults of the fresh pages that it fills. */
tw_code tw_cpu_transfer(tw_device *device, void *target, const void *source, size_t bytes,
                        tw_stream *stream, tw_message *out_error)
{
    (void)stream, (void)out_error;
    transfer copy = {target, source, (int64_t)bytes};
    int64_t pieces = tw_cpu_pieces(copy.bytes, COPIED_PIECE_BYTES);
    tw_cpu_work work =
        tw_cpu_work_plan(device->threads, pieces, COPIED_PIECE_BYTES / sizeof(float));
    tw_cpu_work_run(work, copy_pieces, &copy, NULL, NULL);
    return TW_OK;
}
