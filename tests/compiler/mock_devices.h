/* Mock devices. Each is the reference device under another name, with some kernels taken away,
 * and with the others taking dense inputs only. */
#ifndef TW_TESTS_MOCK_DEVICES_H
#define TW_TESTS_MOCK_DEVICES_H

#include "core/device/devices.h"

#define TW_MOCK_COUNT 3

struct tw_device {
    const char *missing; /* names of ops, with spaces between them */
    /* If not 0, it also declines a third of all nodes, by their ops, attributes and this. */
    uint64_t seed;
    const char *claims; /* a composite that it takes but cannot run, or NULL */
};

extern tw_device tw_mocks[TW_MOCK_COUNT];

/* The user names them all. The last two are devices of one provider. */
void tw_open_mocks(tw_devices *devices, const char *const *missing, size_t count);

void tw_open_with_fallback(tw_devices *devices, const char *missing);

#endif
