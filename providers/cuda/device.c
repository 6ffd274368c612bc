#include "device.h"

#include <stdlib.h>

#include "blas/blas.h"
#include "dnn/dnn.h"
#include "modules/modules.h"

/* A device, with the table of functions that it points to. */
typedef struct device_with_driver {
    tw_device device;
    tw_cuda_driver driver;
} device_with_driver;

static tw_code attach_gpu(tw_device *device, size_t index, tw_message *out_error)
{
    const tw_cuda_driver *driver = device->driver;
    TW_CUDA_TRY(
        tw_cuda_driver_find_gpu(driver, index, &device->gpu, &device->architecture, out_error));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGetAttribute, &device->multiprocessors,
                             CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device->gpu));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGetAttribute,
                             &device->threads_per_multiprocessor,
                             CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device->gpu));

    CUcontext context;
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDevicePrimaryCtxRetain, &context, device->gpu));
    device->context = context;
    return TW_OK;
}

tw_code tw_cuda_open_device(size_t index, const tw_device_config *config, tw_device **out_device,
                            tw_message *out_error)
{
    *out_device = NULL;
    device_with_driver *both = calloc(1, sizeof *both);
    if (!both)
        return tw_cuda_out_of_memory(out_error);
    tw_device *device = &both->device;
    device->driver = &both->driver;

    tw_code code = tw_cuda_settings_read(config, &device->settings, out_error);
    if (code == TW_OK)
        code = tw_cuda_driver_load(device->settings.library_path, &both->driver, out_error);
    if (code == TW_OK)
        code = attach_gpu(device, index, out_error);
    if (code == TW_OK)
        code = tw_cuda_modules_create(device, &device->modules, out_error);
    if (code == TW_OK)
        *out_device = device;
    else
        tw_cuda_close_device(device);
    return code;
}

void tw_cuda_close_device(tw_device *device)
{
    if (!device)
        return;
    if (device->context) {
        tw_cuda_enter_anyway(device);
        tw_cuda_dnn_destroy(device->dnn);
        tw_cuda_blas_close(device);
        tw_cuda_modules_destroy(device->modules);
        tw_cuda_leave(device, TW_OK);
        TW_CUDA_CLEAN_UP(device, cuDevicePrimaryCtxRelease, device->gpu);
    }
    tw_cuda_settings_release(&device->settings);
    free(device);
}

/* They take f16 from Volta on, and bf16 and TF32 from Ampere on. */
bool tw_cuda_has_tensor_cores(const tw_device *device, tw_dtype dtype)
{
    if (dtype == TW_F16)
        return device->architecture >= 70;
    bool is_tf32 = dtype == TW_F32 && device->settings.allows_tf32;
    return (is_tf32 || dtype == TW_BF16) && device->architecture >= 80;
}

/* ---- The context ---- */

tw_code tw_cuda_enter(tw_device *device, tw_message *out_error)
{
    TW_CUDA_TRY(TW_CUDA_CALL(device->driver, out_error, cuCtxPushCurrent, device->context));
    device->has_pushed_context = true;
    return TW_OK;
}

void tw_cuda_enter_anyway(tw_device *device)
{
    CUresult result = device->driver->cuCtxPushCurrent(device->context);
    device->has_pushed_context = result == CUDA_SUCCESS;
    tw_cuda_note_late_result(device, result, "cuCtxPushCurrent");
}

tw_code tw_cuda_leave(tw_device *device, tw_code code)
{
    CUcontext popped;
    if (device->has_pushed_context)
        TW_CUDA_CLEAN_UP(device, cuCtxPopCurrent, &popped);
    device->has_pushed_context = false;
    return code;
}

void tw_cuda_note_late_result(tw_device *device, CUresult result, const char *name)
{
    if (device->late_result == CUDA_SUCCESS) {
        device->late_result = result;
        device->late_call = name;
    }
}
