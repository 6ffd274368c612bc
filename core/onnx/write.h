/* Saving a trained model. */
#ifndef TW_ONNX_WRITE_H
#define TW_ONNX_WRITE_H

#include "core/onnx/model.h"

/* Writes the model as it was read, unknown fields included, but set for inference and with new
 * values. values has an entry for each of model->initializers: dense elements of its own type and
 * shape, or NULL to keep the original. An existing file is replaced only by a complete one.
 *
 * The result is one file if it fits in 2 GB. Otherwise its large tensors go to a new file beside
 * it, and a notice says so. The data file that an earlier save gave to the replaced model is
 * removed, unless model was read from it. */
TW_MUST_USE tw_status tw_model_write(const tw_model *model, const void *const *values,
                                     const char *path);

/* The same with another limit on the size of a self-contained file. */
TW_MUST_USE tw_status tw_model_write_within(const tw_model *model, const void *const *values,
                                            const char *path, size_t limit);

/* For use before training: fails if path cannot be written, or if it holds the model's external
 * data. Leaves nothing behind. */
TW_MUST_USE tw_status tw_model_check_target(const tw_model *model, const char *path);

#endif
