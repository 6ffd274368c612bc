#include "core/onnx/write.h"

#include <sys/stat.h>
#include <unistd.h>

#include "core/onnx/data_names.h"
#include "core/onnx/elements.h"
#include "core/onnx/inference.h"
#include "core/onnx/storage.h"

/* Protocol Buffers stop at INT32_MAX bytes, and some of ONNX's tools a little earlier. */
#define LARGEST_SELF_CONTAINED ((size_t)2000 * 1000 * 1000)

/* External tensors start on pages, so that they can be mapped. Those smaller than a page stay in
 * the model, where shape inference can read them. */
enum {
    PAGE_BYTES = 4096
};

typedef struct writer {
    const tw_model *source;
    const char *path;
    tw_arena arena;
    tw_parts parts; /* of the copy that is changed and written */
    Onnx__ModelProto *copy;

    const char *data_path; /* NULL until a tensor has been moved out */
    tw_output *data;
    size_t data_size;
} writer;

typedef struct output_buffer {
    ProtobufCBuffer base;
    tw_output *output;
} output_buffer;

static void clear_data(Onnx__TensorProto *tensor)
{
    tensor->has_raw_data = false;
    tensor->has_data_location = false;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT;
    tensor->n_external_data = 0;
    tensor->n_float_data = 0;
    tensor->n_double_data = 0;
    tensor->n_int32_data = 0;
    tensor->n_int64_data = 0;
    tensor->n_uint64_data = 0;
}

static void set_data(Onnx__TensorProto *tensor, ProtobufCBinaryData bytes)
{
    clear_data(tensor);
    tensor->has_raw_data = true;
    tensor->raw_data = bytes;
}

static ProtobufCBinaryData dense_bytes(const tw_tensor *description, const void *elements)
{
    return (ProtobufCBinaryData){tw_shape_bytes(description->shape, description->dtype),
                                 (uint8_t *)elements};
}

/* The tensor's data as raw_data would hold it. Empty for a list of an unsupported type. */
static tw_status read_bytes(writer *save, const Onnx__TensorProto *proto,
                            ProtobufCBinaryData *out_bytes)
{
    tw_tensor tensor;
    TW_TRY(tw_decode_tensor(save->source, proto, &save->arena, &tensor));
    if (tensor.dtype != TW_NO_DTYPE)
        *out_bytes = dense_bytes(&tensor, tensor.data);
    else if (tw_tensor_is_external(proto))
        return tw_storage_find_data(save->source->storage, proto, SIZE_MAX, out_bytes);
    else
        *out_bytes = proto->raw_data;
    return NULL;
}

/* Makes the copy: self-contained, with the new values, and set for inference. */
static tw_status prepare(writer *save, const void *const *values)
{
    const tw_model *source = save->source;
    TW_TRY(tw_parts_copy(source->proto, &save->arena, &save->parts));
    save->copy = (Onnx__ModelProto *)save->parts.items[0].message;

    for (size_t i = 0; i < source->initializers.count; i++)
        if (values[i])
            set_data(save->copy->graph->initializer[i],
                     dense_bytes(&source->initializers.items[i].tensor, values[i]));

    for (size_t i = 0; i < save->parts.count; i++) {
        Onnx__TensorProto *tensor = tw_part_tensor(save->parts.items[i]);
        if (!tensor || !tw_tensor_is_external(tensor))
            continue;
        ProtobufCBinaryData bytes;
        TW_TRY(read_bytes(save, tensor, &bytes));
        set_data(tensor, bytes);
    }
    return tw_set_for_inference(&save->parts, &save->arena);
}

static tw_status create_data_file(writer *save)
{
    struct stat info;
    if (stat(save->path, &info) == 0 && !S_ISREG(info.st_mode))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "cannot write %s: the model is too large for one file, so it must go to a "
                       "regular file with its data beside it",
                       save->path);
    TW_TRY(tw_data_path_choose(save->path, &save->arena, &save->data_path));
    return tw_output_create(save->source->context, save->data_path, &save->data);
}

static tw_status refer_to_data(writer *save, Onnx__TensorProto *tensor, size_t offset,
                               size_t length)
{
    const char *const texts[][2] = {
        {"location", save->data_path + tw_folder_length(save->data_path)},
        {"offset", tw_arena_format(&save->arena, "%zu", offset)},
        {"length", tw_arena_format(&save->arena, "%zu", length)},
    };
    clear_data(tensor);
    tensor->has_data_location = true;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    tensor->external_data =
        tw_arena_allocate(&save->arena, TW_COUNT_OF(texts), sizeof *tensor->external_data);

    for (size_t i = 0; i < TW_COUNT_OF(texts); i++) {
        Onnx__StringStringEntryProto *entry = tw_arena_allocate(&save->arena, 1, sizeof *entry);
        if (!tensor->external_data || !entry || !texts[i][1])
            return tw_out_of_memory();
        onnx__string_string_entry_proto__init(entry);
        entry->key = (char *)texts[i][0];
        entry->value = (char *)texts[i][1];
        tensor->external_data[tensor->n_external_data++] = entry;
    }
    return NULL;
}

static tw_status move_out_if_large(writer *save, Onnx__TensorProto *tensor)
{
    ProtobufCBinaryData bytes;
    TW_TRY(read_bytes(save, tensor, &bytes));
    if (bytes.len < PAGE_BYTES)
        return NULL;
    if (!save->data)
        TW_TRY(create_data_file(save));

    static const unsigned char zeros[PAGE_BYTES];
    size_t offset = (save->data_size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    tw_output_write(save->data, zeros, offset - save->data_size);
    tw_output_write(save->data, bytes.data, bytes.len);
    save->data_size = offset + bytes.len;
    return refer_to_data(save, tensor, offset, bytes.len);
}

static tw_status move_out_large_tensors(writer *save)
{
    for (size_t i = 0; i < save->parts.count; i++) {
        Onnx__TensorProto *tensor = tw_part_tensor(save->parts.items[i]);
        if (tensor)
            TW_TRY(move_out_if_large(save, tensor));
    }

    size_t size = onnx__model_proto__get_packed_size(save->copy);
    if (size > INT32_MAX)
        return tw_fail(TW_UNSUPPORTED,
                       "cannot write %s: it has %zu bytes without its large tensors, and ONNX "
                       "allows %d",
                       save->path, size, INT32_MAX);
    return NULL;
}

static void append_to_output(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    tw_output_write(((output_buffer *)buffer)->output, bytes, size);
}

/* The data comes first, so that at every moment the model at the path has all that it needs. */
static tw_status commit(const writer *save, tw_output *output)
{
    if (!save->data)
        return tw_output_commit(output);

    TW_TRY(tw_output_commit(save->data));
    tw_status status = tw_output_commit(output);
    if (status)
        unlink(save->data_path);
    else
        tw_log(save->source->context, TW_LOG_NOTICE,
               "%s is too large for one file, so its weights are in %s; keep the two together",
               save->path, save->data_path);
    return status;
}

static tw_status write_files(writer *save, const void *const *values, size_t limit,
                             tw_output *output)
{
    const char *replaced_data;
    TW_TRY(tw_data_path_in_use(save->path, &save->arena, &replaced_data));

    TW_TRY(prepare(save, values));
    if (onnx__model_proto__get_packed_size(save->copy) > limit)
        TW_TRY(move_out_large_tensors(save));
    output_buffer buffer = {{append_to_output}, output};
    onnx__model_proto__pack_to_buffer(save->copy, &buffer.base);
    TW_TRY(commit(save, output));

    if (replaced_data && !tw_storage_uses(save->source->storage, replaced_data))
        unlink(replaced_data);
    return NULL;
}

static tw_status refuse_source_data(const tw_model *model, const char *path)
{
    if (tw_storage_uses(model->storage, path))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "cannot write %s: it holds the weights of %s; choose another path", path,
                       model->source);
    return NULL;
}

tw_status tw_model_write_within(const tw_model *model, const void *const *values, const char *path,
                                size_t limit)
{
    TW_TRY(refuse_source_data(model, path));
    tw_output *output;
    TW_TRY(tw_output_create(model->context, path, &output));

    writer save = {.source = model, .path = path, .arena.context = model->context};
    tw_status status = write_files(&save, values, limit, output);
    tw_output_destroy(save.data);
    tw_output_destroy(output);
    tw_arena_release(&save.arena);
    return status;
}

tw_status tw_model_write(const tw_model *model, const void *const *values, const char *path)
{
    return tw_model_write_within(model, values, path, LARGEST_SELF_CONTAINED);
}

tw_status tw_model_check_target(const tw_model *model, const char *path)
{
    TW_TRY(refuse_source_data(model, path));
    return tw_output_check(model->context, path);
}
