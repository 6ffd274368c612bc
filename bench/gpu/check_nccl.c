/* One rank of the conformance cases of collectives, on the GPU of its number. They run on the CUDA
 * provider's memory and stream, and then on the host's memory.
 *
 *   check-nccl ID_FILE RANK RANKS PLUGIN_FOLDER */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collectives/cases/collective_cases.h"
#include "id_file.h"

enum {
    ID_FILE = 1,
    RANK,
    RANKS,
    PLUGIN_FOLDER,
    ARGUMENT_COUNT
};

static const double TIMEOUT_SECONDS = 60;

static tw_message message;
static const tw_provider *provider;
static tw_stream *stream;

static void require(bool condition, const char *cause)
{
    if (condition)
        return;
    fprintf(stderr, "check-nccl: %s\n", cause);
    exit(EXIT_FAILURE);
}

static void check(tw_code code)
{
    require(code == TW_OK, message.text);
}

/* out_entry is the address of a function pointer. */
static void load(const char *folder, const char *plugin, const char *symbol, void *out_entry)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/libtrainwright-%s.so", folder, plugin);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *address = library ? dlsym(library, symbol) : NULL;
    require(address, dlerror());
    memcpy(out_entry, &address, sizeof address);
}

/* ---- The GPU's memory ---- */

static void *allocate(void *device, size_t bytes)
{
    void *memory;
    check(provider->allocate(device, bytes, &memory, &message));
    return memory;
}

static void release(void *device, void *memory)
{
    provider->deallocate(device, memory);
}

static void upload(void *device, void *target, const void *source, size_t bytes)
{
    check(provider->upload(device, target, source, bytes, stream, &message));
}

static void download(void *device, void *target, const void *source, size_t bytes)
{
    check(provider->download(device, target, source, bytes, stream, &message));
    check(provider->synchronize(device, stream, &message));
}

static tw_device *open_gpu(const char *folder, size_t index)
{
    __typeof__(tw_provider_entry) *entry;
    load(folder, "provider-cuda", "tw_provider_entry", &entry);
    provider = entry(TW_PROVIDER_ABI_MAJOR);
    const char **values = calloc(provider->option_count, sizeof *values);
    require(values, "out of memory");
    for (size_t i = 0; i < provider->option_count; i++)
        values[i] = provider->options[i].default_value;

    tw_device *device;
    tw_device_config config = {.struct_size = sizeof config, .option_values = values};
    check(provider->open_device(index, &config, &device, &message));
    check(provider->create_stream(device, &stream, &message));
    free(values);
    return device;
}

/* ---- The plugin ---- */

static tw_test_subject open_subject(char **arguments, int32_t rank, int32_t size)
{
    __typeof__(tw_collectives_entry) *entry;
    load(arguments[PLUGIN_FOLDER], "collectives-nccl", "tw_collectives_entry", &entry);
    tw_test_subject subject = {.plugin = entry(TW_COLLECTIVES_ABI_MAJOR)};
    char id[TW_WORLD_ID_BYTES];
    if (rank == 0) {
        check(subject.plugin->make_id(id, &message));
        tw_id_file_write(arguments[ID_FILE], id);
    } else {
        tw_id_file_read(arguments[ID_FILE], id);
    }

    tw_communicator_config config = {
        .struct_size = sizeof config,
        .rendezvous = TW_BY_ID,
        .handle = id,
        .rank = rank,
        .size = size,
        .device_index = (size_t)rank,
        .timeout_seconds = TIMEOUT_SECONDS,
    };
    check(subject.plugin->open(&config, &subject.communicator, &subject.rank, &subject.size,
                               &message));
    return subject;
}

int main(int count, char **arguments)
{
    require(count == ARGUMENT_COUNT, "usage: check-nccl ID_FILE RANK RANKS PLUGIN_FOLDER");
    int32_t rank = (int32_t)strtol(arguments[RANK], NULL, 10);
    int32_t size = (int32_t)strtol(arguments[RANKS], NULL, 10);
    tw_device *device = open_gpu(arguments[PLUGIN_FOLDER], (size_t)rank);
    tw_test_subject on_host = open_subject(arguments, rank, size), on_gpu = on_host;
    on_gpu.device = &(tw_test_device_memory){device, stream, allocate, release, upload, download};
    require(tw_test_check_collectives(&on_gpu, &message), message.text);
    require(tw_test_check_collectives(&on_host, &message), message.text);

    on_host.plugin->close(on_host.communicator);
    provider->destroy_stream(device, stream);
    provider->close_device(device);
    check(on_host.plugin->probe(&message));
    printf("all cases pass on %s\n", message.text);
    return EXIT_SUCCESS;
}
