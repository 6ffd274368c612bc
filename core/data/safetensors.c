#include "core/data/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/json_parser.h"
#include "core/base/utf8.h"

static const char METADATA_KEY[] = "__metadata__";

enum {
    LENGTH_BYTES = sizeof(uint64_t),
    DATA_ALIGNMENT = 8
};

static const char *const type_names[] = {
    [TW_BOOL] = "BOOL", [TW_U8] = "U8",   [TW_I8] = "I8",     [TW_U16] = "U16", [TW_I16] = "I16",
    [TW_U32] = "U32",   [TW_I32] = "I32", [TW_U64] = "U64",   [TW_I64] = "I64", [TW_F16] = "F16",
    [TW_F32] = "F32",   [TW_F64] = "F64", [TW_BF16] = "BF16",
};

/* ---- Reading ---- */

typedef struct entry {
    const char *name;
    tw_array_encoding encoding;
    json_int_t begin, end;
} entry;

static bool recognize(const unsigned char *signature, size_t size)
{
    uint64_t length;
    if (size <= sizeof length)
        return false;
    memcpy(&length, signature, sizeof length);
    return length <= UINT32_MAX && signature[sizeof length] == '{';
}

static tw_status parse_type(const char *name, tw_dtype *out_dtype)
{
    for (size_t i = 0; i < TW_COUNT_OF(type_names); i++) {
        if (type_names[i] && strcmp(type_names[i], name) == 0) {
            *out_dtype = (tw_dtype)i;
            return NULL;
        }
    }
    return tw_fail(TW_UNSUPPORTED,
                   "found the type %s, expected BOOL, an integer, F16, BF16, F32 or F64", name);
}

static tw_status parse_shape(const json_t *sizes, tw_shape *out_shape)
{
    if (!json_is_array(sizes) || json_array_size(sizes) > TW_MAX_RANK)
        return tw_fail(TW_INVALID_DATA, "expected a shape of up to %d axes", TW_MAX_RANK);
    out_shape->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < out_shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        out_shape->dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    if (!tw_shape_is_valid(*out_shape))
        return tw_fail(TW_INVALID_DATA, "the shape %s is impossible",
                       tw_shape_format(*out_shape).text);
    return NULL;
}

static tw_status parse_entry(json_t *description, entry *tensor)
{
    const char *type;
    json_t *shape;
    json_error_t error;
    if (json_unpack_ex(description, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape",
                       &shape, "data_offsets", &tensor->begin, &tensor->end) != 0)
        return json_error_code(&error) == json_error_out_of_memory
                   ? tw_out_of_memory()
                   : tw_fail(TW_INVALID_DATA, "malformed description: %s", error.text);
    TW_TRY(parse_type(type, &tensor->encoding.dtype));
    TW_TRY(parse_shape(shape, &tensor->encoding.shape));

    size_t bytes = tw_shape_bytes(tensor->encoding.shape, tensor->encoding.dtype);
    if (tensor->begin < 0 || tensor->end < tensor->begin ||
        (size_t)(tensor->end - tensor->begin) != bytes)
        return tw_fail(TW_INVALID_DATA, "found the offsets %lld to %lld, expected %zu bytes",
                       tensor->begin, tensor->end, bytes);
    return NULL;
}

static int compare_places(const void *first, const void *second)
{
    const entry *a = first;
    const entry *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static tw_status read_entry(tw_data_file *file, tw_reader *reader, const entry *tensor,
                            json_int_t position)
{
    if (tensor->begin != position)
        return tw_fail(TW_INVALID_DATA,
                       "starts at offset %lld, expected %lld, with no gap or overlap",
                       tensor->begin, position);
    return tw_data_file_read_array(file, tensor->name, reader, &tensor->encoding);
}

/* The format allows only text, so anything else is passed over. */
static tw_status read_metadata(tw_data_file *file, json_t *entries)
{
    for (void *item = json_object_iter(entries); item;
         item = json_object_iter_next(entries, item)) {
        const char *text = json_string_value(json_object_iter_value(item));
        if (!text)
            continue;
        const char *key = tw_arena_copy_text(&file->arena, json_object_iter_key(item));
        char *value = tw_arena_copy_text(&file->arena, text);
        if (!key || !value || !tw_map_put_name(&file->metadata, &file->arena, key, value))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status read_tensors(tw_data_file *file, tw_reader *reader, json_t *header)
{
    TW_TRY(read_metadata(file, json_object_get(header, METADATA_KEY)));
    json_object_del(header, METADATA_KEY);
    size_t count = json_object_size(header);
    entry *tensors = tw_arena_allocate(&file->arena, count, sizeof *tensors);
    if (!tensors)
        return tw_out_of_memory();

    entry *next = tensors;
    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        next->name = tw_arena_copy_text(&file->arena, json_object_iter_key(item));
        if (!next->name)
            return tw_out_of_memory();
        tw_status status = parse_entry(json_object_iter_value(item), next);
        TW_TRY(tw_annotate(status, "tensor '%s'", next->name));
        next++;
    }

    qsort(tensors, count, sizeof *tensors, compare_places);
    for (size_t i = 0; i < count; i++) {
        tw_status status = read_entry(file, reader, &tensors[i], i > 0 ? tensors[i - 1].end : 0);
        TW_TRY(tw_annotate(status, "tensor '%s'", tensors[i].name));
    }
    return tw_reader_finish(reader);
}

static tw_status read_file(tw_data_file *file, tw_reader *reader)
{
    uint64_t length = 0;
    tw_bytes text;
    TW_TRY(tw_reader_read(reader, "header's length", &length, sizeof length));
    TW_TRY(tw_reader_take_header(reader, length, &text));
    json_error_t error;
    json_t *header;
    tw_status status = tw_json_parse(text.start, length, JSON_REJECT_DUPLICATES, &header, &error);
    tw_free(reader->context, text.owned);
    TW_TRY(status);
    if (!header)
        return tw_fail(TW_INVALID_DATA, "the header is not valid JSON: %s", error.text);

    status = read_tensors(file, reader, header);
    json_decref(header);
    return status;
}

const tw_data_format tw_safetensors_format = {
    .name = "safetensors", .names_its_arrays = true, .recognize = recognize, .read = read_file};

static tw_status load(tw_data_file *file, const char *path)
{
    file->path = tw_arena_copy_text(&file->arena, path);
    if (!file->path)
        return tw_out_of_memory();
    TW_TRY(tw_mapping_open(path, &file->mapping));
    if (!recognize(file->mapping.bytes, file->mapping.size))
        return tw_fail(TW_INVALID_DATA, "%s: the content is not in safetensors format", path);
    tw_reader reader = {
        .context = file->arena.context, .next = file->mapping.bytes, .size = file->mapping.size};
    return tw_annotate(read_file(file, &reader), "%s", path);
}

tw_status tw_safetensors_open(tw_context *context, const char *path, tw_data_file **out_file)
{
    *out_file = tw_allocate(context, 1, sizeof **out_file);
    if (!*out_file)
        return tw_out_of_memory();
    (*out_file)->arena.context = context;
    tw_status status = load(*out_file, path);
    if (status) {
        tw_data_file_close(*out_file);
        *out_file = NULL;
    }
    return status;
}

/* ---- Writing ---- */

/* NULL when memory runs out. */
static json_t *describe(const tw_tensor *tensor, json_int_t begin, json_int_t end)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (json_array_append_new(shape, json_integer(tensor->shape.dims[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->dtype], "shape", shape,
                     "data_offsets", begin, end);
}

tw_status tw_safetensors_check_name(const char *name)
{
    if (tw_utf8_is_valid(name, strlen(name)) && strcmp(name, METADATA_KEY) != 0)
        return NULL;
    return tw_fail(TW_UNSUPPORTED,
                   "safetensors cannot hold the name '%s'; expected UTF-8 other than %s", name,
                   METADATA_KEY);
}

static tw_status describe_all(const tw_tensor *tensors, size_t count, json_t *header)
{
    json_int_t begin = 0;
    for (const tw_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        json_int_t end = begin + (json_int_t)tw_shape_bytes(tensor->shape, tensor->dtype);
        TW_TRY(tw_safetensors_check_name(tensor->name));
        if (json_object_set_new(header, tensor->name, describe(tensor, begin, end)) != 0)
            return tw_out_of_memory();
        begin = end;
    }
    return NULL;
}

static tw_status encode(const json_t *header, tw_arena *arena, const void **out_bytes,
                        size_t *out_size)
{
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t padded = (length + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    char *bytes = length > 0 ? tw_arena_allocate(arena, LENGTH_BYTES + padded, 1) : NULL;
    if (!bytes || json_dumpb(header, bytes + LENGTH_BYTES, length, JSON_COMPACT) != length)
        return tw_out_of_memory();
    memcpy(bytes, &padded, LENGTH_BYTES);
    memset(bytes + LENGTH_BYTES + length, ' ', padded - length);
    *out_bytes = bytes;
    *out_size = LENGTH_BYTES + padded;
    return NULL;
}

tw_status tw_safetensors_header(const tw_tensor *tensors, size_t count, json_t *metadata,
                                tw_arena *arena, const void **out_bytes, size_t *out_size)
{
    json_t *header = json_object();
    tw_status status = header ? describe_all(tensors, count, header) : tw_out_of_memory();
    if (!status && json_object_size(metadata) > 0 &&
        json_object_set(header, METADATA_KEY, metadata) != 0)
        status = tw_out_of_memory();
    if (!status)
        status = encode(header, arena, out_bytes, out_size);
    json_decref(header);
    return status;
}
