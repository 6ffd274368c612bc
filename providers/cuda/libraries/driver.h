/* The CUDA driver, libcuda. */
#ifndef TW_CUDA_DRIVER_H
#define TW_CUDA_DRIVER_H

#include <cuda.h>

#include "libraries/library.h"

#define TW_CUDA_DRIVER_FUNCTIONS(X) \
    X(cuInit)                       \
    X(cuDriverGetVersion)           \
    X(cuGetErrorName)               \
    X(cuGetErrorString)             \
    X(cuDeviceGetCount)             \
    X(cuDeviceGet)                  \
    X(cuDeviceGetName)              \
    X(cuDeviceGetAttribute)         \
    X(cuDeviceTotalMem)             \
    X(cuDevicePrimaryCtxRetain)     \
    X(cuDevicePrimaryCtxRelease)    \
    X(cuCtxPushCurrent)             \
    X(cuCtxPopCurrent)              \
    X(cuCtxGetStreamPriorityRange)  \
    X(cuMemGetInfo)                 \
    X(cuMemAlloc)                   \
    X(cuMemFree)                    \
    X(cuMemHostAlloc)               \
    X(cuMemFreeHost)                \
    X(cuMemcpyHtoDAsync)            \
    X(cuMemcpyDtoHAsync)            \
    X(cuMemcpyDtoDAsync)            \
    X(cuStreamCreate)               \
    X(cuStreamCreateWithPriority)   \
    X(cuStreamDestroy)              \
    X(cuStreamQuery)                \
    X(cuStreamSynchronize)          \
    X(cuStreamWaitEvent)            \
    X(cuEventCreate)                \
    X(cuEventDestroy)               \
    X(cuEventRecord)                \
    X(cuEventQuery)                 \
    X(cuEventSynchronize)           \
    X(cuStreamBeginCapture)         \
    X(cuStreamEndCapture)           \
    X(cuGraphInstantiateWithFlags)  \
    X(cuGraphDestroy)               \
    X(cuGraphLaunch)                \
    X(cuGraphExecDestroy)           \
    X(cuModuleLoadData)             \
    X(cuModuleUnload)               \
    X(cuModuleGetFunction)          \
    X(cuLaunchKernel)

typedef struct tw_cuda_driver {
    TW_CUDA_DRIVER_FUNCTIONS(TW_CUDA_FIELD)
    int version;       /* the newest CUDA that it runs, such as 12040 for 12.4 */
    int toolkit_major; /* 12 or 13: the newest libraries that suit both it and every GPU */
    int gpu_count;
    tw_cuda_path path;
} tw_cuda_driver;

/* Loads and starts the driver. TW_NOT_FOUND if there is none or it finds no GPU, and TW_UNAVAILABLE
 * if it is too old or does not start. */
tw_code tw_cuda_driver_load(const char *library_path, tw_cuda_driver *out_driver,
                            tw_message *out_error);

/* The architecture is such as 90 for compute capability 9.0. */
tw_code tw_cuda_driver_find_gpu(const tw_cuda_driver *driver, size_t index, CUdevice *out_gpu,
                                int *out_architecture, tw_message *out_error);

/* Turns the result of the function called name into a code, and writes the cause of a failure. */
tw_code tw_cuda_driver_check(const tw_cuda_driver *driver, CUresult result, const char *name,
                             tw_message *out_error);

/* Calls a function of the driver, and gives a tw_code. */
#define TW_CUDA_CALL(driver, out_error, name, ...) \
    tw_cuda_driver_check(driver, (driver)->name(__VA_ARGS__), #name, out_error)

#endif
