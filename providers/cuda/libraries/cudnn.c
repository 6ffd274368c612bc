#include "libraries/cudnn.h"

#include "device.h"

#define MAJOR_VERSION 9

static const tw_cuda_library library = {
    .title = "cuDNN",
    .files = (const char *const[]){"libcudnn.so.9", NULL},
    .remedy = "install cuDNN 9, or name pip's nvidia/ folder in cuda.library-path",
};

/* libcudnn.so.9 only forwards to these. Each follows those that it depends on. */
static const char *const parts[] = {
    "libcudnn_graph.so.9",
    "libcudnn_ops.so.9",
    "libcudnn_cnn.so.9",
    "libcudnn_engines_precompiled.so.9",
    "libcudnn_engines_runtime_compiled.so.9",
    "libcudnn_heuristic.so.9",
    NULL,
};

tw_code tw_cuda_cudnn_load(const char *library_path, tw_cuda_cudnn *out_cudnn,
                           tw_message *out_error)
{
    tw_cuda_cudnn *functions = out_cudnn;
    const tw_cuda_symbol symbols[] = {TW_CUDA_CUDNN_FUNCTIONS(TW_CUDA_SYMBOL)};
    TW_CUDA_TRY(tw_cuda_library_load(&library, library_path, symbols, TW_CUDA_COUNT_OF(symbols),
                                     &out_cudnn->path, out_error));
    for (const char *const *part = parts; *part; part++)
        TW_CUDA_TRY(tw_cuda_library_load_part(&library, &out_cudnn->path, *part, out_error));

    out_cudnn->version = out_cudnn->cudnnGetVersion();
    if (out_cudnn->version / 10000 != MAJOR_VERSION)
        return tw_cuda_fail(out_error, TW_UNAVAILABLE, "%s is not cuDNN %d, but version %zu: %s",
                            out_cudnn->path.text, MAJOR_VERSION, out_cudnn->version,
                            library.remedy);
    return TW_OK;
}

/* Whether the status blames the installation, and not the call. */
static bool is_broken(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
           status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER ||
           status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART ||
           status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
           status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

bool tw_cuda_cudnn_is_refusal(cudnnStatus_t status)
{
    const unsigned category = CUDNN_STATUS_CATEGORY(status);
    return (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) &&
           !is_broken(status);
}

static tw_code code_of(cudnnStatus_t status)
{
    if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        return TW_OUT_OF_MEMORY;
    return is_broken(status) ? TW_UNAVAILABLE : TW_DEVICE_ERROR;
}

tw_code tw_cuda_cudnn_check(const tw_cuda_cudnn *cudnn, cudnnStatus_t status, const char *action,
                            tw_message *out_error)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return TW_OK;
    return tw_cuda_fail(out_error, code_of(status), "cuDNN (%s) could not %s: %s", cudnn->path.text,
                        action, cudnn->cudnnGetErrorString(status));
}
