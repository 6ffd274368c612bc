#include "core/data/record_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/data/record.h"

#define RECORD_SUFFIX ".pb"

typedef TW_VECTOR(const char *) path_list;

/* What the first sample has under one name, and every other must have too. */
typedef struct feature {
    tw_tensor description;
    size_t sample_count; /* that have had it so far */
    tw_array *array;
    const tw_record_part *samples;
} feature;

typedef struct folder_reader {
    tw_data_file *file;
    tw_spool samples; /* a tw_record_part for each */
    size_t sample_count;
    TW_VECTOR(feature *) features;
    tw_map features_by_name;
    tw_arena scratch;
} folder_reader;

bool tw_record_folder_recognize(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* ---- Finding the files ---- */

static bool names_records(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return name[0] != '.' && suffix && strcasecmp(suffix, RECORD_SUFFIX) == 0;
}

static tw_status collect_paths(tw_data_file *file, DIR *folder, path_list *paths)
{
    const char *slash = file->path[strlen(file->path) - 1] == '/' ? "" : "/";
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder); /* NOLINT(concurrency-mt-unsafe) */
        if (!entry)
            return errno ? tw_fail_system(TW_IO_ERROR, errno, "cannot list %s", file->path) : NULL;
        if (!names_records(entry->d_name))
            continue;
        const char *path =
            tw_arena_format(&file->arena, "%s%s%s", file->path, slash, entry->d_name);
        if (!path || (!tw_record_folder_recognize(path) && !TW_APPEND(&file->arena, paths, path)))
            return tw_out_of_memory();
    }
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static tw_status list_files(tw_data_file *file, path_list *paths)
{
    DIR *folder = opendir(file->path);
    if (!folder)
        return tw_fail_system(tw_path_error_code(errno), errno, "cannot list %s", file->path);
    tw_status status = collect_paths(file, folder, paths);
    closedir(folder);
    TW_TRY(status);

    if (paths->count == 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s is a folder without " RECORD_SUFFIX " files; give a data file, or the "
                       "folder that holds the records themselves",
                       file->path);
    qsort(paths->items, paths->count, sizeof *paths->items, compare_paths);
    return NULL;
}

/* ---- Checking and indexing the samples ---- */

static tw_status add_feature(folder_reader *reader, const tw_tensor *tensor, feature **out_feature)
{
    if (reader->sample_count > 0)
        return tw_fail(TW_INVALID_DATA, "found '%s', which the folder's first sample lacks",
                       tensor->name);
    if (tensor->shape.rank == TW_MAX_RANK)
        return tw_fail(TW_UNSUPPORTED, "'%s' has %d axes, which leaves none for the examples",
                       tensor->name, TW_MAX_RANK);

    tw_arena *arena = &reader->file->arena;
    const char *name = tw_arena_copy_text(arena, tensor->name);
    feature *added = tw_arena_allocate(arena, 1, sizeof *added);
    if (!name || !added || !TW_APPEND(arena, &reader->features, added) ||
        !tw_map_put_name(&reader->features_by_name, arena, name, added))
        return tw_out_of_memory();
    added->description = (tw_tensor){.name = name, .dtype = tensor->dtype, .shape = tensor->shape};
    *out_feature = added;
    return tw_data_file_add_array(reader->file, name, &added->array);
}

static tw_status read_feature(folder_reader *reader, tw_record_part *sample)
{
    tw_record_part bytes;
    tw_tensor tensor;
    TW_TRY(tw_record_take(sample, &bytes));
    TW_TRY(tw_record_decode(bytes, &reader->scratch, &tensor));
    feature *known = tw_map_find_name(&reader->features_by_name, tensor.name);
    if (!known)
        TW_TRY(add_feature(reader, &tensor, &known));

    const tw_tensor *expected = &known->description;
    if (known->sample_count++ > reader->sample_count)
        return tw_fail(TW_INVALID_DATA, "the sample has '%s' twice", tensor.name);
    if (tensor.dtype != expected->dtype || !tw_shape_equal(tensor.shape, expected->shape))
        return tw_fail(TW_INVALID_DATA, "'%s' is %s %s, expected %s %s as in the first sample",
                       tensor.name, tw_dtype_name(tensor.dtype), tw_shape_format(tensor.shape).text,
                       tw_dtype_name(expected->dtype), tw_shape_format(expected->shape).text);
    return NULL;
}

static tw_status read_sample(folder_reader *reader, tw_record_part *rest_of_file)
{
    tw_record_part sample;
    TW_TRY(tw_record_take(rest_of_file, &sample));
    if (sample.size == 0)
        return tw_fail(TW_INVALID_DATA, "it has no features");
    tw_record_part rest = sample;
    for (size_t i = 0; rest.size > 0; i++)
        TW_TRY(tw_annotate(read_feature(reader, &rest), "feature %zu", i));
    tw_arena_release(&reader->scratch);

    for (size_t i = 0; i < reader->features.count; i++)
        if (reader->features.items[i]->sample_count == reader->sample_count)
            return tw_fail(TW_INVALID_DATA, "it lacks '%s', which the folder's first sample has",
                           reader->features.items[i]->description.name);
    reader->sample_count++;
    return tw_spool_write(&reader->samples, &sample, sizeof sample);
}

static tw_status read_file(folder_reader *reader, const char *path)
{
    tw_data_file *file = reader->file;
    if (!TW_APPEND(&file->arena, &file->members, (tw_mapping){0}))
        return tw_out_of_memory();
    tw_mapping *mapping = &file->members.items[file->members.count - 1];
    TW_TRY(tw_mapping_open(path, mapping));
    if (mapping->size == 0)
        return tw_fail(TW_INVALID_DATA, "%s: the file is empty", path);

    tw_record_part rest = {mapping->bytes, mapping->size};
    for (size_t i = 0; rest.size > 0; i++)
        TW_TRY(tw_annotate(read_sample(reader, &rest), "%s: sample %zu", path, i));
    tw_mapping_evict(mapping, mapping->bytes, mapping->size);
    return NULL;
}

/* ---- The arrays ---- */

static tw_status find_example(const tw_array *array, int64_t example, tw_arena *scratch,
                              const void **out_elements)
{
    const feature *self = array->index;
    return tw_record_find(self->samples[example], self->description.name, scratch, out_elements);
}

static tw_status describe_array(feature *self, const tw_bytes *samples)
{
    self->samples = (const void *)samples->start;
    tw_shape example = self->description.shape;
    tw_array *array = self->array;
    array->dtype = self->description.dtype;
    array->shape = (tw_shape){example.rank + 1, {(int64_t)self->sample_count}};
    memcpy(array->shape.dims + 1, example.dims, (size_t)example.rank * sizeof *example.dims);
    array->find_example = find_example;
    array->index = self;
    if (!tw_shape_is_valid(array->shape))
        return tw_fail(TW_INVALID_DATA, "%s: array '%s' has the oversized shape %s", array->path,
                       array->name, tw_shape_format(array->shape).text);
    return NULL;
}

static tw_status read_files(folder_reader *reader)
{
    path_list paths = {0};
    TW_TRY(list_files(reader->file, &paths));
    for (size_t i = 0; i < paths.count; i++)
        TW_TRY(read_file(reader, paths.items[i]));
    return NULL;
}

tw_status tw_record_folder_read(tw_data_file *file)
{
    if (file->given_name)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s is a folder, whose records name their own arrays; give a file, or leave "
                       "out '%s='",
                       file->path, file->given_name);
    folder_reader reader = {
        .file = file,
        .samples.context = file->arena.context,
        .scratch.context = file->arena.context,
    };
    tw_status status = read_files(&reader);
    tw_arena_release(&reader.scratch);
    TW_TRY(tw_spool_finish(&reader.samples, status, &file->samples));
    for (size_t i = 0; i < reader.features.count; i++)
        TW_TRY(describe_array(reader.features.items[i], &file->samples));
    return NULL;
}
