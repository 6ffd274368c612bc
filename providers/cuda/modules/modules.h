/* The programs that one device has loaded. Each is compiled, or read from the disk cache, when a
 * kernel first asks for it, and stays until the device closes. The context must be current. */
#ifndef TW_CUDA_MODULES_H
#define TW_CUDA_MODULES_H

#include "routine.h"

typedef struct tw_cuda_modules tw_cuda_modules;

/* Loads NVRTC, and borrows the device. Failure leaves *out_modules NULL. */
tw_code tw_cuda_modules_create(tw_device *device, tw_cuda_modules **out_modules,
                               tw_message *out_error);
void tw_cuda_modules_destroy(tw_cuda_modules *modules);

/* The function that the launch names. */
tw_code tw_cuda_modules_find(tw_cuda_modules *modules, const tw_cuda_launch *launch,
                             CUfunction *out_function, tw_message *out_error);

#endif
