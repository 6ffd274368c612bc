/* The devices of one trainer, in order of preference. */
#ifndef TW_DEVICE_DEVICES_H
#define TW_DEVICE_DEVICES_H

#include "core/base/arena.h"
#include "core/device/target.h"

typedef struct tw_devices {
    tw_arena arena;
    TW_VECTOR(tw_target *) targets;
    /* The user named this many. The rest take the nodes that those decline. */
    size_t named_count;
} tw_devices;

/* Opens the devices in a list such as "cuda:1,cpu" or "auto". Unless placement is strict, cpu and
 * reference follow them. Borrows context. Close the devices even after a failure. */
TW_MUST_USE tw_status tw_devices_open(tw_devices *devices, tw_context *context, const char *list,
                                      bool strict, int threads);
/* Accepts a zeroed struct. */
void tw_devices_close(tw_devices *devices);

#endif
