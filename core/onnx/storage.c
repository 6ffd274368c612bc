#include "core/onnx/storage.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct tw_data_file {
    tw_mapping mapping;
    dev_t device; /* with inode, tells the file whatever its path has become */
    ino_t inode;
} data_file;

void tw_storage_close(tw_model_storage *storage)
{
    tw_mapping_close(&storage->file);
    for (size_t i = 0; i < storage->data_files.count; i++)
        tw_mapping_close(&storage->data_files.items[i]->mapping);
}

bool tw_tensor_is_external(const Onnx__TensorProto *proto)
{
    return proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

int tw_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* "" if the tensor has no such entry. */
static const char *external_entry(const Onnx__TensorProto *proto, const char *key)
{
    const char *value = tw_onnx_metadata(proto->external_data, proto->n_external_data, key);
    return value ? value : "";
}

/* Judges by the text alone, so that the error does not depend on what exists elsewhere. */
static bool leaves_folder(const char *location)
{
    if (location[0] == '/')
        return true;
    size_t depth = 0;
    while (*location != '\0') {
        size_t length = strcspn(location, "/");
        if (length == 2 && strncmp(location, "..", 2) == 0) {
            if (depth == 0)
                return true;
            depth--;
        } else if (length != 1 || location[0] != '.') {
            depth++;
        }
        location += length;
        location += strspn(location, "/");
    }
    return false;
}

/* Gives, in arena, the absolute path without links of name in the folder of neighbour. */
static tw_status resolve_beside(tw_arena *arena, const char *neighbour, const char *name,
                                const char **out_path)
{
    *out_path = tw_arena_format(arena, "%.*s%s", tw_folder_length(neighbour), neighbour, name);
    if (!*out_path)
        return tw_out_of_memory();

    char resolved[PATH_MAX];
    if (realpath(*out_path, resolved)) {
        *out_path = tw_arena_copy_text(arena, resolved);
        return *out_path ? NULL : tw_out_of_memory();
    }
    if (errno == ENOENT)
        return tw_fail(TW_NOT_FOUND, "its data file %s is missing; copy it along with the model",
                       *out_path);
    return tw_fail_system(TW_INVALID_ARGUMENT, errno, "cannot read %s", *out_path);
}

static bool lies_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == strlen("/"));
}

static bool lies_beside(const char *path, const char *neighbour)
{
    int length = tw_folder_length(path);
    return length == tw_folder_length(neighbour) && strncmp(path, neighbour, (size_t)length) == 0;
}

/* A model must not be able to make us read, and then save, any file of its author's choice. */
static tw_status resolve_location(const char *model_path, tw_arena *arena, const char *location,
                                  const char **out_path)
{
    if (location[0] == '\0' || leaves_folder(location))
        return tw_fail(TW_INVALID_MODEL,
                       "its data's location is '%s', expected a relative path within the model's "
                       "folder",
                       location);

    const char *folder;
    const char *model_target;
    TW_TRY(resolve_beside(arena, model_path, ".", &folder));
    TW_TRY(resolve_beside(arena, "", model_path, &model_target));
    TW_TRY(resolve_beside(arena, model_path, location, out_path));
    if (lies_under(*out_path, folder) || lies_beside(*out_path, model_target))
        return NULL;
    return tw_fail(TW_INVALID_MODEL,
                   "its data's location '%s' is a link out of the model's folder, to %s; put the "
                   "file itself there",
                   location, *out_path);
}

static tw_status map_data_file(tw_model_storage *storage, tw_arena *arena, const char *path,
                               data_file **out_file)
{
    data_file *file = tw_arena_allocate(arena, 1, sizeof *file);
    if (!file || !TW_APPEND(arena, &storage->data_files, file) ||
        !tw_map_put_name(&storage->by_real_path, arena, path, file))
        return tw_out_of_memory();
    TW_TRY(tw_mapping_open(path, &file->mapping));

    struct stat info;
    if (stat(path, &info) != 0)
        return tw_fail_system(TW_IO_ERROR, errno, "cannot read %s", path);
    storage->data_file_bytes += (double)file->mapping.size;
    file->device = info.st_dev;
    file->inode = info.st_ino;
    *out_file = file;
    return NULL;
}

tw_status tw_storage_open_data(tw_model_storage *storage, tw_arena *arena,
                               const Onnx__TensorProto *proto)
{
    const char *location = external_entry(proto, "location");
    if (!storage->path)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "its data is in the file '%s', which a model from memory cannot find; load "
                       "the model from its path",
                       location);
    if (tw_map_find_name(&storage->by_location, location))
        return NULL;

    const char *path = NULL;
    TW_TRY(resolve_location(storage->path, arena, location, &path));
    data_file *file = tw_map_find_name(&storage->by_real_path, path);
    if (!file)
        TW_TRY(map_data_file(storage, arena, path, &file));
    if (!tw_map_put_name(&storage->by_location, arena, location, file))
        return tw_out_of_memory();
    return NULL;
}

const tw_mapping *tw_storage_mapping(const tw_model_storage *storage,
                                     const Onnx__TensorProto *proto)
{
    if (!tw_tensor_is_external(proto))
        return &storage->file;
    data_file *file = tw_map_find_name(&storage->by_location, external_entry(proto, "location"));
    return &file->mapping;
}

/* An absent entry reads as 0. */
static tw_status read_byte_count(const Onnx__TensorProto *proto, const char *key, size_t *out_count)
{
    const char *text = external_entry(proto, key);
    errno = 0;
    *out_count = strtoull(text, NULL, 10);
    if (errno == ERANGE || text[strspn(text, "0123456789")] != '\0')
        return tw_fail(TW_INVALID_MODEL, "its data's %s is '%s', expected a number of bytes", key,
                       text);
    return NULL;
}

tw_status tw_storage_find_data(const tw_model_storage *storage, const Onnx__TensorProto *proto,
                               size_t usual_size, ProtobufCBinaryData *out_data)
{
    size_t offset;
    size_t length;
    TW_TRY(read_byte_count(proto, "offset", &offset));
    TW_TRY(read_byte_count(proto, "length", &length));

    const tw_mapping *mapping = tw_storage_mapping(storage, proto);
    size_t rest = offset < mapping->size ? mapping->size - offset : 0;
    if (length == 0)
        length = usual_size == SIZE_MAX ? rest : usual_size;
    if (offset > mapping->size || length > rest)
        return tw_fail(TW_INVALID_MODEL,
                       "its %zu bytes at offset %zu pass the end of %s, which has %zu; that file "
                       "is cut off or belongs to another model",
                       length, offset, external_entry(proto, "location"), mapping->size);
    *out_data = (ProtobufCBinaryData){length, (uint8_t *)mapping->bytes + offset};
    return NULL;
}

tw_status tw_storage_claim(tw_model_storage *storage, const Onnx__TensorProto *proto,
                           size_t usual_size)
{
    const int most_times = 64;
    const int spare_mebibytes = 256;
    ProtobufCBinaryData data = {0};
    TW_TRY(tw_storage_find_data(storage, proto, usual_size, &data));
    storage->claimed_bytes += (double)data.len;
    if (storage->claimed_bytes <= most_times * storage->data_file_bytes + (spare_mebibytes << 20))
        return NULL;
    return tw_fail(
        TW_UNSUPPORTED,
        "the external tensors add up to more than %d MiB and %d times their files, which "
        "is the limit; let the nodes share one tensor",
        spare_mebibytes, most_times);
}

bool tw_storage_uses(const tw_model_storage *storage, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return false;
    for (size_t i = 0; i < storage->data_files.count; i++) {
        const data_file *file = storage->data_files.items[i];
        if (file->device == info.st_dev && file->inode == info.st_ino)
            return true;
    }
    return false;
}
