/* GPU launches, as steps of a routine. */
#include <stdlib.h>
#include <string.h>

#include "layouts.h"
#include "modules/modules.h"
#include "routine.h"

enum {
    USUAL_BLOCK_THREADS = 256,
    /* A grid is this many times what the GPU holds at once. A kernel with many registers holds
     * fewer blocks, and then the last wave, which leaves the GPU partly idle, is a small share. */
    WAVES = 4,
};

typedef struct prepared_launch {
    const tw_cuda_driver *driver;
    char *name;
    CUfunction function;
    unsigned grid[3], block[3];

    size_t place_count;
    void **pointers; /* filled anew in each launch; the driver copies them */
    void *arguments;
    void **parameters; /* the address of each of the function's parameters, in those two */
} prepared_launch;

static void destroy_launch(void *state)
{
    prepared_launch *launch = state;
    if (!launch)
        return;
    free(launch->name);
    free(launch->pointers);
    free(launch->arguments);
    free(launch->parameters);
    free(launch);
}

static tw_code run_launch(void *state, void *const *addresses, CUstream stream,
                          tw_message *out_error)
{
    prepared_launch *launch = state;
    memcpy(launch->pointers, addresses, launch->place_count * sizeof *addresses);
    const unsigned *grid = launch->grid;
    const unsigned *block = launch->block;
    tw_code code =
        TW_CUDA_CALL(launch->driver, out_error, cuLaunchKernel, launch->function, grid[0], grid[1],
                     grid[2], block[0], block[1], block[2], 0, stream, launch->parameters, NULL);
    if (code != TW_OK)
        tw_cuda_append(out_error, ", for %s on %u x %u x %u blocks", launch->name, grid[0], grid[1],
                       grid[2]);
    return code;
}

static bool lay_out_parameters(prepared_launch *prepared, const tw_cuda_launch *launch)
{
    bool has_array = launch->pointer_array_length > 0;
    size_t pointer_count = has_array ? launch->pointer_array_length : launch->place_count;
    size_t pointer_parameters = has_array ? 1 : pointer_count;
    /* One more of each, since an allocation of nothing may be NULL. */
    prepared->pointers = calloc(pointer_count + 1, sizeof(void *));
    prepared->arguments = malloc(launch->argument_bytes + 1);
    prepared->parameters = calloc(pointer_parameters + 1, sizeof(void *));
    if (!prepared->pointers || !prepared->arguments || !prepared->parameters)
        return false;

    for (size_t i = 0; i < pointer_parameters; i++)
        prepared->parameters[i] = &prepared->pointers[i];
    if (launch->argument_bytes > 0) {
        memcpy(prepared->arguments, launch->arguments, launch->argument_bytes);
        prepared->parameters[pointer_parameters] = prepared->arguments;
    }
    return true;
}

static tw_code prepare_launch(tw_device *device, const tw_cuda_launch *launch,
                              prepared_launch *prepared, tw_message *out_error)
{
    if (launch->pointer_array_length > 0 && launch->place_count > launch->pointer_array_length)
        return tw_cuda_fail(out_error, TW_INTERNAL, "%s takes %zu pointers, and is given %zu",
                            launch->function, launch->pointer_array_length, launch->place_count);

    *prepared = (prepared_launch){.driver = device->driver,
                                  .name = strdup(launch->function),
                                  .place_count = launch->place_count};
    for (int axis = 0; axis < 3; axis++) {
        prepared->grid[axis] = launch->grid[axis] > 0 ? launch->grid[axis] : 1;
        prepared->block[axis] = launch->block[axis] > 0 ? launch->block[axis] : 1;
    }
    if (!prepared->name || !lay_out_parameters(prepared, launch))
        return tw_cuda_out_of_memory(out_error);
    return tw_cuda_modules_find(device->modules, launch, &prepared->function, out_error);
}

void tw_cuda_add_launch(tw_cuda_builder *builder, const tw_cuda_launch *launch)
{
    if (builder->code != TW_OK || launch->grid[0] == 0)
        return;
    prepared_launch *prepared = calloc(1, sizeof *prepared);
    builder->code = prepared ? prepare_launch(builder->device, launch, prepared, builder->error)
                             : tw_cuda_out_of_memory(builder->error);
    tw_cuda_add_call(builder, &(tw_cuda_call){.run = run_launch,
                                              .destroy = destroy_launch,
                                              .state = prepared,
                                              .places = launch->places,
                                              .place_count = launch->place_count});
}

unsigned tw_cuda_block_count(const tw_cuda_builder *builder, int64_t items, int64_t per_block)
{
    const tw_device *device = builder->device;
    int64_t resident_threads =
        (int64_t)device->multiprocessors * device->threads_per_multiprocessor;
    int64_t most = WAVES * tw_cuda_divide_up(resident_threads, USUAL_BLOCK_THREADS);
    int64_t needed = tw_cuda_divide_up(items, per_block);
    return (unsigned)(needed < most ? needed : most);
}

const char *tw_cuda_preface_for(tw_dtype dtype)
{
    static const char *const prefaces[] = {
        [TW_F32] = "typedef f32 T;",   [TW_F64] = "typedef f64 T;", [TW_F16] = "typedef f16 T;",
        [TW_BF16] = "typedef bf16 T;", [TW_I8] = "typedef i8 T;",   [TW_I16] = "typedef i16 T;",
        [TW_I32] = "typedef i32 T;",   [TW_I64] = "typedef i64 T;", [TW_U8] = "typedef u8 T;",
        [TW_U16] = "typedef u16 T;",   [TW_U32] = "typedef u32 T;", [TW_U64] = "typedef u64 T;",
        [TW_BOOL] = "typedef bool T;",
    };
    return (size_t)dtype < TW_CUDA_COUNT_OF(prefaces) ? prefaces[dtype] : NULL;
}
