/* The device's memory, which is the host's. These are entries of the provider's table. */
#ifndef TW_CPU_MEMORY_H
#define TW_CPU_MEMORY_H

#include "device.h"

tw_code tw_cpu_allocate(tw_device *device, size_t bytes, void **out_memory, tw_message *out_error);
void tw_cpu_deallocate(tw_device *device, void *memory);
tw_code tw_cpu_transfer(tw_device *device, void *target, const void *source, size_t bytes,
                        tw_stream *stream, tw_message *out_error);

#endif
