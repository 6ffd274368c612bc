/* Saving a trained model. */
#ifndef TW_ONNX_WRITE_H
#define TW_ONNX_WRITE_H

#include "core/onnx/model.h"

/* Writes the model as it was read, unknown fields included, but set for inference and with new
 * values. values has an entry for each of model->initializers: dense elements of its own type and
 * shape, or NULL to keep the original. An existing file is replaced only by a complete one. */
TW_MUST_USE tw_status tw_model_write(const tw_model *model, const void *const *values,
                                     const char *path);

#endif
