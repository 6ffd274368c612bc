/* The built-in device, which runs the ops' evaluators: slow, simple, and the oracle for others. */
#ifndef TW_DEVICE_REFERENCE_H
#define TW_DEVICE_REFERENCE_H

#include <trainwright/provider.h>

/* Its one kernel has no op name, and takes every primitive. */
extern const tw_provider tw_reference_provider;

#endif
