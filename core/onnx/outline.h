/* A model's outline is its file without the elements of the large initializers. Parsing that in the
 * file's place spares a copy of all the weights. */
#ifndef TW_ONNX_OUTLINE_H
#define TW_ONNX_OUTLINE_H

#include "core/base/file.h"
#include "onnx.pb-c.h"

/* Fails as tw_wire_scan does. The caller frees the outline's data, which is NULL after a failure.
 */
TW_MUST_USE tw_status tw_outline_create(tw_context *context, const tw_mapping *file,
                                        ProtobufCBinaryData *out_outline);

/* Points each initializer that the outline left empty at its elements in the file. */
TW_MUST_USE tw_status tw_outline_fill_in(const tw_mapping *file, Onnx__GraphProto *parsed);

#endif
