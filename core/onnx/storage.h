/* The files that hold a model's tensor data: its own, and those that it names as external data. */
#ifndef TW_ONNX_STORAGE_H
#define TW_ONNX_STORAGE_H

#include "core/base/file.h"
#include "core/onnx/model.h"

/* Empty when zeroed. */
typedef struct tw_model_storage {
    const char *path; /* NULL for a model from memory */
    tw_mapping file;
    TW_VECTOR(struct tw_data_file *) data_files;
    tw_map by_location;
    tw_map by_real_path;
    double data_file_bytes, claimed_bytes; /* by tensors, which may share a part of a file */
} tw_model_storage;

void tw_storage_close(tw_model_storage *storage);

bool tw_tensor_is_external(const Onnx__TensorProto *proto);

/* Maps the file that an external tensor names, unless that has been done. */
TW_MUST_USE tw_status tw_storage_open_data(tw_model_storage *storage, tw_arena *arena,
                                           const Onnx__TensorProto *proto);

/* The bytes of an external tensor whose file is open. If the tensor gives no length, it is
 * usual_size, or the rest of the file where that is SIZE_MAX. */
TW_MUST_USE tw_status tw_storage_find_data(const tw_model_storage *storage,
                                           const Onnx__TensorProto *proto, size_t usual_size,
                                           ProtobufCBinaryData *out_data);

/* Counts the bytes of an external tensor. Fails once tensors have claimed the same ones too often,
 * since each is read, and saved, on its own. */
TW_MUST_USE tw_status tw_storage_claim(tw_model_storage *storage, const Onnx__TensorProto *proto,
                                       size_t usual_size);

/* The mapping in which the tensor's data lies, if it lies in any. */
const tw_mapping *tw_storage_mapping(const tw_model_storage *storage,
                                     const Onnx__TensorProto *proto);

/* Whether path leads to one of the external data files. */
bool tw_storage_uses(const tw_model_storage *storage, const char *path);

/* The length of the part of path that names its folder, with the closing slash. */
int tw_folder_length(const char *path);

#endif
