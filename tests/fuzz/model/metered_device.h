/* A valid model can ask for any amount of work in little memory, such as the sum of a broadcast. */
#ifndef TW_TESTS_FUZZ_MODEL_METERED_DEVICE_H
#define TW_TESTS_FUZZ_MODEL_METERED_DEVICE_H

#include "core/device/target.h"

/* Makes a reference device that has prepared nothing yet fail its launches, with TW_DEVICE_ERROR,
 * once they have done some milliseconds of work. One device at a time can be metered. */
void tw_fuzz_meter_device(tw_target *target);

#endif
