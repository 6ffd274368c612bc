#include "memory.h"

#include <stdlib.h>
#include <string.h>

tw_code tw_cpu_allocate(tw_device *device, size_t bytes, void **out_memory, tw_message *out_error)
{
    (void)device;
    if (posix_memalign(out_memory, TW_DEVICE_ALIGNMENT, bytes) == 0)
        return TW_OK;
    *out_memory = NULL;
    return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory",
                       bytes);
}

void tw_cpu_deallocate(tw_device *device, void *memory)
{
    (void)device;
    free(memory);
}

tw_code tw_cpu_transfer(tw_device *device, void *target, const void *source, size_t bytes,
                        tw_stream *stream, tw_message *out_error)
{
    (void)device, (void)stream, (void)out_error;
    if (bytes > 0)
        memcpy(target, source, bytes);
    return TW_OK;
}
