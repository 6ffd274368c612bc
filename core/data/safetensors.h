/* The safetensors format: the length of a JSON header, the header, and the tensors end to end. */
#ifndef TW_DATA_SAFETENSORS_H
#define TW_DATA_SAFETENSORS_H

#include <jansson.h>

#include "core/base/tensor.h"
#include "core/data/data_file.h"

extern const tw_data_format tw_safetensors_format;

/* Like tw_data_file_open, for this format alone. */
TW_MUST_USE tw_status tw_safetensors_open(tw_context *context, const char *path,
                                          tw_data_file **out_file);

/* Fails unless a file can hold a tensor of this name. */
TW_MUST_USE tw_status tw_safetensors_check_name(const char *name);

/* Gives all that comes before the elements of these tensors, which are to follow in the same order.
 * metadata is an object of texts, or NULL. The bytes lie in arena. */
TW_MUST_USE tw_status tw_safetensors_header(const tw_tensor *tensors, size_t count,
                                            json_t *metadata, tw_arena *arena,
                                            const void **out_bytes, size_t *out_size);

#endif
