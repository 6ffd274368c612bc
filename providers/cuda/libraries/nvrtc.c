#include "libraries/nvrtc.h"

#include <stdio.h>

#include "device.h"

tw_code tw_cuda_nvrtc_code(nvrtcResult result)
{
    if (result == NVRTC_SUCCESS)
        return TW_OK;
    return result == NVRTC_ERROR_OUT_OF_MEMORY ? TW_OUT_OF_MEMORY : TW_DEVICE_ERROR;
}

tw_code tw_cuda_nvrtc_check(const tw_cuda_nvrtc *nvrtc, nvrtcResult result, const char *name,
                            tw_message *out_error)
{
    if (result == NVRTC_SUCCESS)
        return TW_OK;
    return tw_cuda_fail(out_error, tw_cuda_nvrtc_code(result), "%s failed with %s", name,
                        nvrtc->nvrtcGetErrorString(result));
}

tw_code tw_cuda_nvrtc_load(const tw_cuda_driver *driver, const char *library_path,
                           tw_cuda_nvrtc *out_nvrtc, tw_message *out_error)
{
    static const char *const files[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
    const tw_cuda_library library = {
        .title = "NVRTC",
        .files = driver->toolkit_major >= 13 ? files : files + 1,
        .remedy = "install the CUDA toolkit, or name pip's nvidia/ folder in cuda.library-path",
    };
    tw_cuda_nvrtc *functions = out_nvrtc;
    const tw_cuda_symbol symbols[] = {TW_CUDA_NVRTC_FUNCTIONS(TW_CUDA_SYMBOL)};
    TW_CUDA_TRY(tw_cuda_library_load(&library, library_path, symbols, TW_CUDA_COUNT_OF(symbols),
                                     &out_nvrtc->path, out_error));
    TW_CUDA_TRY(
        TW_NVRTC_CALL(out_nvrtc, out_error, nvrtcVersion, &out_nvrtc->major, &out_nvrtc->minor));

    /* A driver runs the cubins of every release up to the last of its own major version. */
    if (out_nvrtc->major < 12 || out_nvrtc->major > driver->toolkit_major)
        return tw_cuda_fail(out_error, TW_UNAVAILABLE,
                            "%s is NVRTC %d.%d, but this driver and GPU need %s",
                            out_nvrtc->path.text, out_nvrtc->major, out_nvrtc->minor,
                            driver->toolkit_major >= 13 ? "12 or 13" : "12");

    char builtins[64];
    (void)snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", out_nvrtc->major,
                   out_nvrtc->minor);
    return tw_cuda_library_load_part(&library, &out_nvrtc->path, builtins, out_error);
}
