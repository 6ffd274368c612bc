/* One sample of ONNX Runtime's .pb records. A file is a run of samples and a sample is a run of
 * features. Each of them follows its size, as 4 little-endian bytes, and a feature is a serialized
 * TensorProto. Errors are TW_INVALID_DATA and leave it to the caller to name the file and sample.
 */
#ifndef TW_DATA_RECORD_H
#define TW_DATA_RECORD_H

#include "core/base/arena.h"
#include "core/base/tensor.h"

/* A file, sample or feature, or what is left of one. */
typedef struct tw_record_part {
    const unsigned char *bytes;
    size_t size;
} tw_record_part;

/* Takes the next sample off a file, or the next feature off a sample. */
TW_MUST_USE tw_status tw_record_take(tw_record_part *rest, tw_record_part *out_part);

/* The tensor lies in arena. A feature of one element becomes a scalar. */
TW_MUST_USE tw_status tw_record_decode(tw_record_part feature, tw_arena *arena,
                                       tw_tensor *out_tensor);

/* The elements of the named feature, in a sample that has been decoded before. They lie in the file
 * if it has them as raw_data, and otherwise in scratch. */
TW_MUST_USE tw_status tw_record_find(tw_record_part sample, const char *name, tw_arena *scratch,
                                     const void **out_elements);

#endif
