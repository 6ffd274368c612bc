/* From ONNX's tensors, however they are stored, to dense arrays. */
#ifndef TW_ONNX_ELEMENTS_H
#define TW_ONNX_ELEMENTS_H

#include "core/onnx/model.h"

/* As tw_model_read_tensor, but an unsupported type gives TW_NO_DTYPE and no data, and errors do not
 * name the tensor. */
TW_MUST_USE tw_status tw_decode_tensor(const tw_model *model, const Onnx__TensorProto *proto,
                                       tw_arena *arena, tw_tensor *out_tensor);

/* At most what decoding the tensor takes of its arena. Most tensors are read where they lie. */
size_t tw_decoding_bytes(const Onnx__TensorProto *proto);

/* The description of an input or output. Errors do not name it. */
TW_MUST_USE tw_status tw_decode_description(const Onnx__ValueInfoProto *proto,
                                            tw_tensor *out_description);

#endif
