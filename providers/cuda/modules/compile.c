#include "modules/compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "device.h"

#define LANGUAGE_OPTION "--std=c++17"
#define PROGRAM_NAME "program.cu"

/* The newest that NVRTC knows and that is no newer than the GPU's; 0 if there is none. */
static tw_code choose_architecture(const tw_cuda_nvrtc *nvrtc, int of_gpu, int *out_architecture,
                                   tw_message *out_error)
{
    *out_architecture = 0;
    int count = 0;
    TW_CUDA_TRY(TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetNumSupportedArchs, &count));
    int *known = calloc(count, sizeof *known);
    if (!known)
        return tw_cuda_out_of_memory(out_error);

    tw_code code = TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetSupportedArchs, known);
    for (int i = 0; i < count; i++)
        if (known[i] <= of_gpu && known[i] > *out_architecture)
            *out_architecture = known[i];
    free(known);
    return code;
}

tw_code tw_cuda_compiler_aim(tw_cuda_compiler *compiler, int architecture, tw_message *out_error)
{
    const tw_cuda_nvrtc *nvrtc = &compiler->nvrtc;
    int chosen;
    TW_CUDA_TRY(choose_architecture(nvrtc, architecture, &chosen, out_error));
    if (chosen == 0)
        return tw_cuda_fail(out_error, TW_UNAVAILABLE,
                            "the GPU's compute capability, %d.%d, is too old for NVRTC %d.%d (%s)",
                            architecture / 10, architecture % 10, nvrtc->major, nvrtc->minor,
                            nvrtc->path.text);

    compiler->emits_ptx = chosen != architecture;
    (void)snprintf(compiler->target_option, sizeof compiler->target_option,
                   "--gpu-architecture=%s_%d", compiler->emits_ptx ? "compute" : "sm", chosen);
    return TW_OK;
}

/* NVRTC does not tell its patch level, so its file stands for that. */
static bool print_release(FILE *key, const tw_cuda_nvrtc *nvrtc)
{
    struct stat file;
    if (stat(nvrtc->path.text, &file) != 0)
        file = (struct stat){0};
    return fprintf(key, "NVRTC %d.%d, %s, %jd bytes, modified at %jd\n", nvrtc->major, nvrtc->minor,
                   nvrtc->path.text, (intmax_t)file.st_size, (intmax_t)file.st_mtime) > 0;
}

/* With its length, so that the bounds between files count too. */
static bool print_file(FILE *key, const char *name, const char *text)
{
    return fprintf(key, "%s, %zu bytes\n%s", name, strlen(text), text) > 0;
}

char *tw_cuda_compiler_key(const tw_cuda_compiler *compiler, const tw_cuda_source *source)
{
    char *text = NULL;
    size_t length;
    FILE *key = open_memstream(&text, &length);
    if (!key)
        return NULL;

    bool is_whole = print_release(key, &compiler->nvrtc) &&
                    fprintf(key, "%s %s\n", compiler->target_option, LANGUAGE_OPTION) > 0 &&
                    print_file(key, PROGRAM_NAME, source->text);
    for (int i = 0; i < source->header_count && is_whole; i++)
        is_whole = print_file(key, source->header_names[i], source->header_texts[i]);
    if (fclose(key) == 0 && is_whole)
        return text;
    free(text);
    return NULL;
}

/* Puts as much of the compiler's log as fits into one line. */
static tw_code explain_failure(const tw_cuda_nvrtc *nvrtc, nvrtcProgram program, nvrtcResult result,
                               const char *file, tw_message *out_error)
{
    size_t size = 0;
    TW_CUDA_TRY(TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetProgramLogSize, program, &size));
    char *log = calloc(size + 1, 1);
    if (!log)
        return tw_cuda_out_of_memory(out_error);

    tw_code code = TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetProgramLog, program, log);
    if (code == TW_OK) {
        for (char *end = strchr(log, '\n'); end; end = strchr(end, '\n'))
            *end = ' ';
        code = tw_cuda_fail(out_error, tw_cuda_nvrtc_code(result),
                            "NVRTC %d.%d cannot compile %s (%s): %s", nvrtc->major, nvrtc->minor,
                            file, nvrtc->nvrtcGetErrorString(result), log);
    }
    free(log);
    return code;
}

static tw_code take_image(const tw_cuda_compiler *compiler, nvrtcProgram program,
                          tw_cuda_image *image, tw_message *out_error)
{
    const tw_cuda_nvrtc *nvrtc = &compiler->nvrtc;
    TW_CUDA_TRY(compiler->emits_ptx
                    ? TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetPTXSize, program, &image->size)
                    : TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetCUBINSize, program, &image->size));
    image->bytes = malloc(image->size);
    if (!image->bytes)
        return tw_cuda_out_of_memory(out_error);
    return compiler->emits_ptx
               ? TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetPTX, program, image->bytes)
               : TW_NVRTC_CALL(nvrtc, out_error, nvrtcGetCUBIN, program, image->bytes);
}

tw_code tw_cuda_compile(const tw_cuda_compiler *compiler, const tw_cuda_source *source,
                        tw_cuda_image *out_image, tw_message *out_error)
{
    *out_image = (tw_cuda_image){0};
    const tw_cuda_nvrtc *nvrtc = &compiler->nvrtc;
    nvrtcProgram program;
    TW_CUDA_TRY(TW_NVRTC_CALL(nvrtc, out_error, nvrtcCreateProgram, &program, source->text,
                              PROGRAM_NAME, source->header_count, source->header_texts,
                              source->header_names));

    const char *const options[] = {compiler->target_option, LANGUAGE_OPTION};
    nvrtcResult result = nvrtc->nvrtcCompileProgram(program, TW_CUDA_COUNT_OF(options), options);
    tw_code code = result == NVRTC_SUCCESS
                       ? take_image(compiler, program, out_image, out_error)
                       : explain_failure(nvrtc, program, result, source->file, out_error);

    result = nvrtc->nvrtcDestroyProgram(&program);
    if (code == TW_OK)
        code = tw_cuda_nvrtc_check(nvrtc, result, "nvrtcDestroyProgram", out_error);
    if (code != TW_OK) {
        free(out_image->bytes);
        *out_image = (tw_cuda_image){0};
    }
    return code;
}
