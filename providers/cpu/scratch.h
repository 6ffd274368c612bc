/* Laying out a launch's scratch. */
#ifndef TW_CPU_SCRATCH_H
#define TW_CPU_SCRATCH_H

#include <trainwright/provider.h>

/* Parts of this size that follow each other are all aligned, and share no cache line. */
static inline size_t tw_scratch_padded(size_t bytes)
{
    return (bytes + TW_DEVICE_ALIGNMENT - 1) / TW_DEVICE_ALIGNMENT * TW_DEVICE_ALIGNMENT;
}

/* Adds an aligned part to a scratch area of *total bytes, and returns where it starts. */
static inline size_t tw_scratch_reserve(size_t *total, size_t bytes)
{
    size_t start = *total;
    *total += tw_scratch_padded(bytes);
    return start;
}

#endif
