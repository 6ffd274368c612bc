/* One open GPU, and what all of the CUDA provider's files share. */
#ifndef TW_CUDA_DEVICE_H
#define TW_CUDA_DEVICE_H

#include <trainwright/provider.h>

#include "libraries/driver.h"
#include "messages.h"
#include "settings.h"

#define TW_CUDA_WARP 32 /* threads */

struct tw_device {
    const tw_cuda_driver *driver;
    CUdevice gpu;
    CUcontext context; /* the primary one, which is current during prepare, launch and release */
    tw_cuda_settings settings;
    int architecture; /* such as 90 for compute capability 9.0 */
    int multiprocessors;
    int threads_per_multiprocessor;

    struct tw_cuda_modules *modules;
    struct tw_cuda_blas *blas; /* NULL until a kernel needs it */
    struct tw_cuda_dnn *dnn;   /* likewise */

    bool has_pushed_context;
    /* The first failure of a call that could report none, which the next synchronize reports. */
    CUresult late_result;
    const char *late_call;
};

tw_code tw_cuda_open_device(size_t index, const tw_device_config *config, tw_device **out_device,
                            tw_message *out_error);
void tw_cuda_close_device(tw_device *device);

/* Whether the tensor cores take the type as the settings stand. */
bool tw_cuda_has_tensor_cores(const tw_device *device, tw_dtype dtype);

/* ---- The context ----
 * Threads change between calls, and the application may have a context of its own. So each entry
 * of the provider makes the device's context current, and puts the other back. */

tw_code tw_cuda_enter(tw_device *device, tw_message *out_error);
/* For an entry that must do its work in any case. A failure becomes the late one. */
void tw_cuda_enter_anyway(tw_device *device);
/* Returns code, so that it can wrap an entry's last call. */
tw_code tw_cuda_leave(tw_device *device, tw_code code);

void tw_cuda_note_late_result(tw_device *device, CUresult result, const char *name);
/* Calls a function of the driver where no failure can be returned. */
#define TW_CUDA_CLEAN_UP(device, name, ...) \
    tw_cuda_note_late_result(device, (device)->driver->name(__VA_ARGS__), #name)

#endif
