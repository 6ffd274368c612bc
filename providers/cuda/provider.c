/* The CUDA provider's table: one device for each GPU that the driver shows. */
#include <pthread.h>

#include "buffers.h"
#include "device.h"
#include "dnn/dnn.h"
#include "kernel_table.h"
#include "libraries/cublas.h"
#include "libraries/cudnn.h"
#include "libraries/nvrtc.h"
#include "streams.h"

static tw_code probe(const tw_device_config *config, size_t *out_device_count,
                     tw_message *out_detail)
{
    const char *library_path = tw_cuda_library_path(config);
    tw_cuda_driver driver;
    tw_cuda_nvrtc nvrtc;
    tw_cuda_cublas cublas;
    TW_CUDA_TRY(tw_cuda_driver_load(library_path, &driver, out_detail));
    TW_CUDA_TRY(tw_cuda_nvrtc_load(&driver, library_path, &nvrtc, out_detail));
    TW_CUDA_TRY(tw_cuda_cublas_load(&driver, library_path, &cublas, out_detail));

    *out_device_count = driver.gpu_count;
    out_detail->text[0] = '\0';
    tw_cuda_append(out_detail, "driver for CUDA %d.%d (%s)", driver.version / 1000,
                   driver.version % 1000 / 10, driver.path.text);
    tw_cuda_append(out_detail, ", NVRTC %d.%d (%s)", nvrtc.major, nvrtc.minor, nvrtc.path.text);
    tw_cuda_append(out_detail, ", cuBLASLt %d.%d (%s)", cublas.major, cublas.minor,
                   cublas.path.text);
    return TW_OK;
}

static tw_code describe_gpu(const tw_cuda_driver *driver, size_t index, tw_message *out_text)
{
    CUdevice gpu;
    int architecture;
    char name[256];
    size_t bytes;
    TW_CUDA_TRY(tw_cuda_driver_find_gpu(driver, index, &gpu, &architecture, out_text));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_text, cuDeviceGetName, name, sizeof name, gpu));
    TW_CUDA_TRY(TW_CUDA_CALL(driver, out_text, cuDeviceTotalMem, &bytes, gpu));
    out_text->text[0] = '\0';
    tw_cuda_append(out_text, "%s, %.1f GiB, compute capability %d.%d", name,
                   (double)bytes / (1 << 30), architecture / 10, architecture % 10);
    return TW_OK;
}

/* Models that need no cuDNN train without it, so probe does not ask for it. */
static void describe_cudnn(const char *library_path, tw_message *text)
{
    tw_cuda_cudnn cudnn;
    tw_message error;
    if (tw_cuda_cudnn_load(library_path, &cudnn, &error) == TW_OK)
        tw_cuda_append(text, "; cuDNN %zu.%zu.%zu (%s)", cudnn.version / 10000,
                       cudnn.version / 100 % 100, cudnn.version % 100, cudnn.path.text);
    else
        tw_cuda_append(text, "; %s", error.text);
}

/* The cause of a failure takes the description's place. */
static void describe_device(size_t index, const tw_device_config *config,
                            tw_message *out_description)
{
    tw_cuda_driver driver;
    const char *library_path = tw_cuda_library_path(config);
    if (tw_cuda_driver_load(library_path, &driver, out_description) == TW_OK &&
        describe_gpu(&driver, index, out_description) == TW_OK)
        describe_cudnn(library_path, out_description);
}

static bool has_fast_arithmetic(tw_device *device, tw_dtype dtype)
{
    return dtype != TW_F32 && tw_cuda_has_tensor_cores(device, dtype);
}

static tw_provider provider = {
    .struct_size = sizeof provider,
    .abi_major = TW_PROVIDER_ABI_MAJOR,
    .name = "cuda",
    .probe = probe,
    .describe_device = describe_device,
    .open_device = tw_cuda_open_device,
    .close_device = tw_cuda_close_device,
    .allocate = tw_cuda_allocate,
    .deallocate = tw_cuda_deallocate,
    .upload = tw_cuda_upload,
    .download = tw_cuda_download,
    .create_stream = tw_cuda_create_stream,
    .destroy_stream = tw_cuda_destroy_stream,
    .synchronize = tw_cuda_synchronize,
    .kernels = tw_cuda_kernels,
    .traits = TW_TRAIT_COSTLY_LAUNCHES,
    .options = tw_cuda_options,
    .option_count = TW_CUDA_OPTION_COUNT,
    .has_fast_arithmetic = has_fast_arithmetic,
    .prefers_channels_last = tw_cuda_prefers_channels_last,
    .create_event = tw_cuda_create_event,
    .destroy_event = tw_cuda_destroy_event,
    .signal_event = tw_cuda_signal_event,
    .wait_for_event = tw_cuda_wait_for_event,
    .synchronize_event = tw_cuda_synchronize_event,
    .allocate_host = tw_cuda_allocate_host,
    .deallocate_host = tw_cuda_deallocate_host,
    .begin_recording = tw_cuda_begin_recording,
    .end_recording = tw_cuda_end_recording,
    .replay = tw_cuda_replay,
    .destroy_recording = tw_cuda_destroy_recording,
};

/* Another file's constant cannot be part of an initializer. */
static void count_kernels(void)
{
    provider.kernel_count = tw_cuda_kernel_count;
}

const tw_provider *tw_provider_entry(uint32_t core_abi_major)
{
    (void)core_abi_major;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, count_kernels) == 0 ? &provider : NULL;
}
