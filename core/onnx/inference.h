/* Taking a model out of training mode. */
#ifndef TW_ONNX_INFERENCE_H
#define TW_ONNX_INFERENCE_H

#include "core/onnx/parts.h"

/* Changes a copy from tw_parts_copy: Dropout loses its training_mode input, and BatchNormalization
 * its training mode and its outputs of statistics. Where such an output is still needed, or is the
 * model's first, an Identity supplies the stored statistic. New nodes lie in arena and are not
 * added to parts. */
TW_MUST_USE tw_status tw_set_for_inference(const tw_parts *parts, tw_arena *arena);

#endif
