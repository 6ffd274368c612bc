/* A pass over a model's bytes that parses nothing and allocates nothing. protobuf-c recurses
 * without a bound and does not say why it failed, so bytes come here first. */
#ifndef TW_ONNX_WIRE_H
#define TW_ONNX_WIRE_H

#include "core/base/status.h"

/* Messages within messages. Each level of subgraphs takes three. */
#define TW_DEEPEST_NESTING 200

/* A message, string or packed list that onnx.proto declares. */
typedef struct tw_wire_field {
    const struct tw_wire_field *parent; /* NULL for the model itself */
    const char *name;                   /* as in onnx.proto; "model" for the model itself */
    const unsigned char *bytes;
    size_t size;
    const unsigned char *size_varint; /* where size is written, up to bytes; NULL for the model */
} tw_wire_field;

/* The field lasts until the call returns; its bytes are the model's. */
typedef void (*tw_wire_visitor)(void *user_data, const tw_wire_field *field);

/* Checks that the bytes have the structure of a model, and shows each field to visit, which may be
 * NULL, in the file's order. */
TW_MUST_USE tw_status tw_wire_scan(const unsigned char *bytes, size_t size, tw_wire_visitor visit,
                                   void *user_data);
/* The same for a TensorProto on its own, whose outermost field is called "tensor". */
TW_MUST_USE tw_status tw_wire_scan_tensor(const unsigned char *bytes, size_t size,
                                          tw_wire_visitor visit, void *user_data);

/* Whether field exists and has this name. */
bool tw_wire_field_is(const tw_wire_field *field, const char *name);

/* What bytes that are no model seem to be, and what to do about it. NULL if nothing is known. */
const char *tw_wire_recognize(const unsigned char *bytes, size_t size);

#endif
