#include "core/data/dataset.h"

#include <string.h>
#include <unistd.h>

#include "core/data/data_file.h"

struct tw_dataset {
    tw_arena arena;
    TW_VECTOR(tw_data_file *) files;
};

tw_status tw_dataset_create(tw_context *context, tw_dataset **out_dataset)
{
    TW_REQUIRE(out_dataset);
    *out_dataset = NULL;
    TW_REQUIRE(context);

    *out_dataset = tw_allocate(context, 1, sizeof **out_dataset);
    if (!*out_dataset)
        return tw_out_of_memory();
    (*out_dataset)->arena.context = tw_context_retain(context);
    return NULL;
}

void tw_dataset_destroy(tw_dataset *dataset)
{
    if (!dataset)
        return;
    for (size_t i = 0; i < dataset->files.count; i++)
        tw_data_file_close(dataset->files.items[i]);
    tw_context *context = dataset->arena.context;
    tw_arena_release(&dataset->arena);
    tw_free(context, dataset);
    tw_context_destroy(context);
}

const tw_array *tw_dataset_at(const tw_dataset *dataset, size_t index)
{
    for (size_t i = 0; i < dataset->files.count; i++) {
        const tw_data_file *file = dataset->files.items[i];
        if (index < file->arrays.count)
            return file->arrays.items[index];
        index -= file->arrays.count;
    }
    return NULL;
}

const tw_array *tw_dataset_find(const tw_dataset *dataset, const char *name)
{
    const tw_array *array = NULL;
    for (size_t i = 0; i < dataset->files.count && !array; i++)
        array = tw_map_find_name(&dataset->files.items[i]->arrays_by_name, name);
    return array;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* The '=' between NAME and FILE, or NULL if the source is a path. Either may contain '=' itself,
 * so the longest path that exists decides. */
static const char *find_separator(const char *source)
{
    if (exists(source))
        return NULL;
    const char *first = strchr(source, '=');
    for (const char *sign = first; sign; sign = strchr(sign + 1, '='))
        if (exists(sign + 1))
            return sign;
    return first;
}

static tw_status open_source(tw_context *context, const char *source, tw_data_file **out_file)
{
    const char *separator = find_separator(source);
    const char *path = separator ? separator + 1 : source;
    if (separator == source || *path == '\0')
        return tw_fail(TW_INVALID_ARGUMENT,
                       "found the data source '%s', expected FILE.npz or NAME=FILE", source);
    if (!separator)
        return tw_data_file_open(context, NULL, path, out_file);

    size_t name_length = (size_t)(separator - source);
    char *name = tw_allocate(context, name_length + 1, 1);
    if (!name)
        return tw_out_of_memory();
    memcpy(name, source, name_length);
    tw_status status = tw_data_file_open(context, name, path, out_file);
    tw_free(context, name);

    /* The user may have meant all of the source as a path. */
    if (tw_status_code(status) == TW_NOT_FOUND)
        return tw_annotate(status, "data source '%s'", source);
    return status;
}

static tw_status add_file(tw_dataset *dataset, tw_data_file *file)
{
    for (size_t i = 0; i < file->arrays.count; i++) {
        const tw_array *earlier = tw_dataset_find(dataset, file->arrays.items[i]->name);
        if (earlier)
            return tw_fail(TW_INVALID_DATA,
                           "both %s and %s give an array '%s'; each name can have only one source",
                           earlier->path, file->path, earlier->name);
    }
    return TW_APPEND(&dataset->arena, &dataset->files, file) ? NULL : tw_out_of_memory();
}

tw_status tw_dataset_add(tw_dataset *dataset, const char *source)
{
    TW_REQUIRE(dataset);
    TW_REQUIRE(source);

    tw_data_file *file = NULL;
    tw_status status = open_source(dataset->arena.context, source, &file);
    if (file)
        status = add_file(dataset, file);
    if (status)
        tw_data_file_close(file);
    return status;
}
