#include "modules/modules.h"

#include <stdlib.h>
#include <string.h>

#include "modules/disk_cache.h"

typedef struct loaded_function {
    struct loaded_function *next;
    CUfunction handle;
    char name[];
} loaded_function;

typedef struct loaded_program {
    struct loaded_program *next;
    char *file;
    char *preface;
    CUmodule module;
    loaded_function *functions;
} loaded_program;

struct tw_cuda_modules {
    tw_device *device;
    tw_cuda_compiler compiler;
    loaded_program *programs;
};

tw_code tw_cuda_modules_create(tw_device *device, tw_cuda_modules **out_modules,
                               tw_message *out_error)
{
    *out_modules = NULL;
    tw_cuda_compiler compiler;
    TW_CUDA_TRY(tw_cuda_nvrtc_load(device->driver, device->settings.library_path, &compiler.nvrtc,
                                   out_error));
    TW_CUDA_TRY(tw_cuda_compiler_aim(&compiler, device->architecture, out_error));

    *out_modules = malloc(sizeof **out_modules);
    if (!*out_modules)
        return tw_cuda_out_of_memory(out_error);
    **out_modules = (tw_cuda_modules){.device = device, .compiler = compiler};
    return TW_OK;
}

static void destroy_program(tw_device *device, loaded_program *program)
{
    while (program->functions) {
        loaded_function *function = program->functions;
        program->functions = function->next;
        free(function);
    }
    if (program->module)
        TW_CUDA_CLEAN_UP(device, cuModuleUnload, program->module);
    free(program->file);
    free(program->preface);
    free(program);
}

void tw_cuda_modules_destroy(tw_cuda_modules *modules)
{
    if (!modules)
        return;
    while (modules->programs) {
        loaded_program *program = modules->programs;
        modules->programs = program->next;
        destroy_program(modules->device, program);
    }
    free(modules);
}

/* Frees the image. Failure leaves *out_module alone. */
static CUresult load_image(const tw_cuda_driver *driver, tw_cuda_image image, CUmodule *out_module)
{
    CUmodule module;
    CUresult result = driver->cuModuleLoadData(&module, image.bytes);
    if (result == CUDA_SUCCESS)
        *out_module = module;
    free(image.bytes);
    return result;
}

static tw_code load_source(const tw_cuda_modules *modules, const tw_cuda_source *source,
                           const char *key, CUmodule *out_module, tw_message *out_error)
{
    const tw_cuda_driver *driver = modules->device->driver;
    const char *folder = modules->device->settings.cache_folder;

    /* An entry that the driver refuses is replaced like one that is missing. */
    CUresult result = CUDA_ERROR_INVALID_IMAGE;
    tw_cuda_image image;
    if (folder && tw_cuda_disk_cache_read(folder, key, &image))
        result = load_image(driver, image, out_module);
    if (result == CUDA_ERROR_INVALID_IMAGE) {
        TW_CUDA_TRY(tw_cuda_compile(&modules->compiler, source, &image, out_error));
        if (folder)
            tw_cuda_disk_cache_write(folder, key, &image);
        result = load_image(driver, image, out_module);
    }
    return tw_cuda_driver_check(driver, result, "cuModuleLoadData", out_error);
}

static tw_code load_program(const tw_cuda_modules *modules, loaded_program *program,
                            tw_message *out_error)
{
    tw_cuda_source source;
    tw_code code = tw_cuda_source_assemble(program->file, program->preface, &source, out_error);
    if (code == TW_OK) {
        char *key = tw_cuda_compiler_key(&modules->compiler, &source);
        code = key ? load_source(modules, &source, key, &program->module, out_error)
                   : tw_cuda_out_of_memory(out_error);
        free(key);
    }
    tw_cuda_source_release(&source);
    return code;
}

/* These two return NULL after a failure, whose code goes into out_code. */
static loaded_program *find_program(tw_cuda_modules *modules, const char *file, const char *preface,
                                    tw_code *out_code, tw_message *out_error)
{
    for (loaded_program *known = modules->programs; known; known = known->next)
        if (strcmp(known->file, file) == 0 && strcmp(known->preface, preface) == 0)
            return known;

    loaded_program *program = malloc(sizeof *program);
    if (!program) {
        *out_code = tw_cuda_out_of_memory(out_error);
        return NULL;
    }
    *program = (loaded_program){
        .next = modules->programs, .file = strdup(file), .preface = strdup(preface)};
    *out_code = program->file && program->preface ? load_program(modules, program, out_error)
                                                  : tw_cuda_out_of_memory(out_error);
    if (*out_code != TW_OK) {
        destroy_program(modules->device, program);
        return NULL;
    }
    modules->programs = program;
    return program;
}

static loaded_function *find_function(const tw_cuda_driver *driver, loaded_program *program,
                                      const char *name, tw_code *out_code, tw_message *out_error)
{
    for (loaded_function *known = program->functions; known; known = known->next)
        if (strcmp(known->name, name) == 0)
            return known;

    CUfunction handle;
    *out_code =
        TW_CUDA_CALL(driver, out_error, cuModuleGetFunction, &handle, program->module, name);
    if (*out_code != TW_OK) {
        tw_cuda_append(out_error, ", for %s of %s", name, program->file);
        return NULL;
    }
    size_t name_bytes = strlen(name) + 1;
    loaded_function *function = malloc(sizeof *function + name_bytes);
    if (!function) {
        *out_code = tw_cuda_out_of_memory(out_error);
        return NULL;
    }
    *function = (loaded_function){.next = program->functions, .handle = handle};
    memcpy(function->name, name, name_bytes);
    program->functions = function;
    return function;
}

tw_code tw_cuda_modules_find(tw_cuda_modules *modules, const tw_cuda_launch *launch,
                             CUfunction *out_function, tw_message *out_error)
{
    const tw_cuda_driver *driver = modules->device->driver;
    const char *preface = launch->preface ? launch->preface : "";
    tw_code code = TW_OK;
    loaded_program *program = find_program(modules, launch->file, preface, &code, out_error);
    if (!program)
        return code;
    loaded_function *function = find_function(driver, program, launch->function, &code, out_error);
    if (!function)
        return code;
    *out_function = function->handle;
    return TW_OK;
}
