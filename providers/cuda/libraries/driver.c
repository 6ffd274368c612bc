#include "libraries/driver.h"

#include "messages.h"

enum {
    OLDEST_VERSION = 12000,
    OLDEST_ARCHITECTURE_OF_CUDA_13 = 75,
};

tw_code tw_cuda_driver_check(const tw_cuda_driver *driver, CUresult result, const char *name,
                             tw_message *out_error)
{
    if (result == CUDA_SUCCESS)
        return TW_OK;
    tw_code code = result == CUDA_ERROR_OUT_OF_MEMORY ? TW_OUT_OF_MEMORY : TW_DEVICE_ERROR;
    const char *error, *meaning;
    if (driver->cuGetErrorName(result, &error) != CUDA_SUCCESS ||
        driver->cuGetErrorString(result, &meaning) != CUDA_SUCCESS)
        return tw_cuda_fail(out_error, code, "%s failed with error %d", name, (int)result);
    return tw_cuda_fail(out_error, code, "%s failed with %s (%s)", name, error, meaning);
}

tw_code tw_cuda_driver_find_gpu(const tw_cuda_driver *driver, size_t index, CUdevice *out_gpu,
                                int *out_architecture, tw_message *out_error)
{
    if (index >= (size_t)driver->gpu_count)
        return tw_cuda_fail(out_error, TW_NOT_FOUND, "there is no GPU %zu; the driver finds %d",
                            index, driver->gpu_count);
    int major, minor;
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGet, out_gpu, (int)index));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGetAttribute, &major,
                             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, *out_gpu));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGetAttribute, &minor,
                             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, *out_gpu));
    *out_architecture = major * 10 + minor;
    return TW_OK;
}

static tw_code choose_toolkit(tw_cuda_driver *driver, tw_message *out_error)
{
    driver->toolkit_major = driver->version >= 13000 ? 13 : 12;
    for (int index = 0; index < driver->gpu_count; index++) {
        CUdevice gpu;
        int architecture = 0;
        TW_CUDA_TRY(tw_cuda_driver_find_gpu(driver, index, &gpu, &architecture, out_error));
        if (architecture < OLDEST_ARCHITECTURE_OF_CUDA_13)
            driver->toolkit_major = 12;
    }
    return TW_OK;
}

static tw_code start(tw_cuda_driver *driver, tw_message *out_error)
{
    CUresult result = driver->cuDriverGetVersion(&driver->version);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return tw_cuda_fail(out_error, TW_NOT_FOUND,
                            "the toolkit's stub, which serves only for linking, is found in place "
                            "of the NVIDIA driver; take its folder off the search path");
    TW_CUDA_TRY(tw_cuda_driver_check(driver, result, "cuDriverGetVersion", out_error));
    if (driver->version < OLDEST_VERSION)
        return tw_cuda_fail(out_error, TW_UNAVAILABLE,
                            "the NVIDIA driver runs CUDA %d.%d, but 12.0 or later is needed",
                            driver->version / 1000, driver->version % 1000 / 10);

    result = driver->cuInit(0);
    if (result != CUDA_ERROR_NO_DEVICE) {
        TW_CUDA_TRY(tw_cuda_driver_check(driver, result, "cuInit", out_error));
        TW_CUDA_TRY(TW_CUDA_CALL(driver, out_error, cuDeviceGetCount, &driver->gpu_count));
    }
    if (driver->gpu_count == 0)
        return tw_cuda_fail(out_error, TW_NOT_FOUND,
                            "the NVIDIA driver finds no GPU; see what nvidia-smi and "
                            "CUDA_VISIBLE_DEVICES say");
    return choose_toolkit(driver, out_error);
}

tw_code tw_cuda_driver_load(const char *library_path, tw_cuda_driver *out_driver,
                            tw_message *out_error)
{
    static const char *const files[] = {"libcuda.so.1", NULL};
    static const tw_cuda_library library = {
        .title = "the NVIDIA driver",
        .files = files,
        .remedy = "install release 525 or later, or give the container access to the GPU",
        .comes_with_gpu = true,
    };
    *out_driver = (tw_cuda_driver){0};
    tw_cuda_driver *functions = out_driver;
    const tw_cuda_symbol symbols[] = {TW_CUDA_DRIVER_FUNCTIONS(TW_CUDA_SYMBOL)};
    TW_CUDA_TRY(tw_cuda_library_load(&library, library_path, symbols, TW_CUDA_COUNT_OF(symbols),
                                     &out_driver->path, out_error));
    tw_code code = start(out_driver, out_error);
    if (code == TW_OK)
        return TW_OK;
    tw_cuda_append(out_error, " (the driver is %s)", out_driver->path.text);
    return code == TW_NOT_FOUND ? TW_NOT_FOUND : TW_UNAVAILABLE;
}
