/* Every message of a model in one flat list, so that subgraphs and functions need no recursion. */
#ifndef TW_ONNX_PARTS_H
#define TW_ONNX_PARTS_H

#include "core/base/arena.h"
#include "onnx.pb-c.h"

typedef struct tw_part {
    ProtobufCMessage *message;
    size_t parent; /* an index in the list; the model is first, and its own parent */
} tw_part;

/* Each part comes after its parent. */
typedef TW_VECTOR(tw_part) tw_parts;

TW_MUST_USE tw_status tw_parts_list(Onnx__ModelProto *model, tw_arena *arena, tw_parts *out_parts);

/* Lists a copy of the model. Its messages, and its lists of messages, lie in arena and may be
 * changed. Strings, bytes and lists of these or of numbers are still the original's. */
TW_MUST_USE tw_status tw_parts_copy(const Onnx__ModelProto *model, tw_arena *arena,
                                    tw_parts *out_parts);

/* These give NULL for a part of another kind. */
Onnx__GraphProto *tw_part_graph(tw_part part);
Onnx__FunctionProto *tw_part_function(tw_part part);
Onnx__NodeProto *tw_part_node(tw_part part);
Onnx__TensorProto *tw_part_tensor(tw_part part);

/* The node that has this graph or tensor as an attribute, or NULL. */
Onnx__NodeProto *tw_parts_owner(const tw_parts *parts, tw_part part);

#endif
