#include "libraries/cublas.h"

#include "device.h"

enum {
    OLDEST_MAJOR = 12,
};

tw_code tw_cuda_cublas_load(const tw_cuda_driver *driver, const char *library_path,
                            tw_cuda_cublas *out_cublas, tw_message *out_error)
{
    static const char *const files[] = {"libcublasLt.so.13", "libcublasLt.so.12", NULL};
    const tw_cuda_library library = {
        .title = "cuBLASLt",
        .files = driver->toolkit_major >= 13 ? files : files + 1,
        .remedy = "install the CUDA toolkit, or cuBLAS with pip",
    };
    tw_cuda_cublas *functions = out_cublas;
    const tw_cuda_symbol symbols[] = {TW_CUDA_CUBLAS_FUNCTIONS(TW_CUDA_SYMBOL)};
    TW_CUDA_TRY(tw_cuda_library_load(&library, library_path, symbols, TW_CUDA_COUNT_OF(symbols),
                                     &out_cublas->path, out_error));

    size_t version = out_cublas->cublasLtGetVersion(); /* such as 120405 for 12.4.5 */
    out_cublas->major = (int)(version / 10000);
    out_cublas->minor = (int)(version / 100 % 100);
    if (out_cublas->major < OLDEST_MAJOR)
        return tw_cuda_fail(out_error, TW_UNAVAILABLE, "%s is cuBLASLt %d.%d; expected %d or later",
                            out_cublas->path.text, out_cublas->major, out_cublas->minor,
                            OLDEST_MAJOR);
    return TW_OK;
}

tw_code tw_cuda_cublas_check(const tw_cuda_cublas *cublas, cublasStatus_t status, const char *name,
                             tw_message *out_error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return TW_OK;
    tw_code code = status == CUBLAS_STATUS_ALLOC_FAILED ? TW_OUT_OF_MEMORY : TW_DEVICE_ERROR;
    return tw_cuda_fail(out_error, code, "%s failed with %s: %s", name,
                        cublas->cublasLtGetStatusName(status),
                        cublas->cublasLtGetStatusString(status));
}
