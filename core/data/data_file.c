#include "core/data/data_file.h"

#include "core/data/csv.h"
#include "core/data/gzip.h"
#include "core/data/record_folder.h"
#include "core/data/safetensors.h"
#include "core/data/tokens.h"

enum {
    MOST_EXPANDED_HEAP_MIB = 128
};

static const tw_data_format *const formats[] = {&tw_npy_format, &tw_npz_format,
                                                &tw_safetensors_format, &tw_idx_format};

tw_status tw_data_file_add_array(tw_data_file *file, const char *name, tw_array **out_array)
{
    if (tw_map_find_name(&file->arrays_by_name, name))
        return tw_fail(TW_INVALID_DATA, "the file has two arrays of this name");

    tw_array *array = tw_arena_allocate(&file->arena, 1, sizeof *array);
    if (!array || !TW_APPEND(&file->arena, &file->arrays, array) ||
        !tw_map_put_name(&file->arrays_by_name, &file->arena, name, array))
        return tw_out_of_memory();
    array->name = name;
    array->path = file->path;
    *out_array = array;
    return NULL;
}

tw_status tw_data_file_read_array(tw_data_file *file, const char *name, tw_reader *reader,
                                  const tw_array_encoding *encoding)
{
    tw_array *array;
    TW_TRY(tw_data_file_add_array(file, name, &array));
    TW_TRY(tw_array_read(array, reader, encoding));
    if (reader->decompress && array->elements.mapped_size == 0)
        file->expanded_heap_bytes += tw_shape_bytes(array->shape, array->dtype);
    if (file->expanded_heap_bytes <= (size_t)MOST_EXPANDED_HEAP_MIB << 20)
        return NULL;
    return tw_fail(TW_INVALID_DATA,
                   "the file's first %zu arrays expand to more than %d MiB of memory; stack the "
                   "examples into one array for each input, or save it without compression",
                   file->arrays.count, MOST_EXPANDED_HEAP_MIB);
}

static tw_status open_reader(const tw_data_file *file, tw_reader *out_reader)
{
    tw_mapping mapping = file->mapping;
    if (tw_gzip_recognize(mapping.bytes, mapping.size))
        return tw_gzip_open(file->arena.context, mapping.bytes, mapping.size, out_reader);
    *out_reader =
        (tw_reader){.context = file->arena.context, .next = mapping.bytes, .size = mapping.size};
    return NULL;
}

static void close_reader(tw_reader *reader)
{
    if (reader->decompress)
        tw_gzip_close(reader);
}

/* Gives NULL if the content is of no known format. */
static tw_status find_format(const tw_data_file *file, const tw_data_format **out_format)
{
    *out_format = NULL;
    tw_reader reader;
    TW_TRY(open_reader(file, &reader));
    unsigned char signature[TW_SIGNATURE_BYTES];
    size_t size;
    tw_status status = tw_reader_read_some(&reader, signature, sizeof signature, &size);
    close_reader(&reader);
    TW_TRY(status);

    for (size_t i = 0; i < TW_COUNT_OF(formats) && !*out_format; i++)
        if (formats[i]->recognize(signature, size))
            *out_format = formats[i];
    return NULL;
}

static tw_status check_naming(const tw_data_file *file, const tw_data_format *format)
{
    if (format->names_its_arrays && file->given_name)
        return tw_fail(TW_INVALID_ARGUMENT, "%s files name their own arrays, so leave out '%s='",
                       format->name, file->given_name);
    if (!format->names_its_arrays && !file->given_name)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s files do not name their array; write NAME=%s, where NAME is an input "
                       "of the model or 'label'",
                       format->name, file->path);
    return NULL;
}

static tw_status read_arrays(tw_data_file *file)
{
    if (file->mapping.size == 0)
        return tw_fail(TW_INVALID_DATA, "the file is empty");
    if (!file->given_name && tw_is_token_path(file->path))
        return tw_tokens_read(file);
    const tw_data_format *format;
    TW_TRY(find_format(file, &format));
    file->is_csv = !format && tw_csv_has_extension(file->path);
    if (file->is_csv)
        return NULL;
    if (!format)
        return tw_fail(TW_INVALID_DATA, "unknown format; expected a .npy, .npz, safetensors or IDX "
                                        "file, or a table whose name ends in .csv");
    TW_TRY(check_naming(file, format));

    tw_reader reader;
    TW_TRY(open_reader(file, &reader));
    tw_status status = format->read(file, &reader);
    close_reader(&reader);
    return file->given_name ? tw_annotate(status, "array '%s'", file->given_name) : status;
}

static tw_status load(tw_data_file *file, const char *given_name, const char *path)
{
    file->path = tw_arena_copy_text(&file->arena, path);
    file->given_name = given_name ? tw_arena_copy_text(&file->arena, given_name) : NULL;
    if (!file->path || (given_name && !file->given_name))
        return tw_out_of_memory();
    if (tw_record_folder_recognize(path))
        return tw_record_folder_read(file);
    TW_TRY(tw_mapping_open(path, &file->mapping));
    return tw_annotate(read_arrays(file), "%s", path);
}

tw_status tw_data_file_open(tw_context *context, const char *given_name, const char *path,
                            tw_data_file **out_file)
{
    *out_file = NULL;
    tw_data_file *file = tw_allocate(context, 1, sizeof *file);
    if (!file)
        return tw_out_of_memory();
    file->arena.context = context;

    tw_status status = load(file, given_name, path);
    if (status)
        tw_data_file_close(file);
    else
        *out_file = file;
    return status;
}

void tw_data_file_close(tw_data_file *file)
{
    if (!file)
        return;
    tw_context *context = file->arena.context;
    for (size_t i = 0; i < file->arrays.count; i++)
        tw_bytes_release(context, &file->arrays.items[i]->elements);
    tw_bytes_release(context, &file->samples);
    for (size_t i = 0; i < file->members.count; i++)
        tw_mapping_close(&file->members.items[i]);
    tw_mapping_close(&file->mapping);
    tw_arena_release(&file->arena);
    tw_free(context, file);
}
