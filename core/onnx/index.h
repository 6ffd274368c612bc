/* Checking a parsed model, and filling in the rest of its tw_model. */
#ifndef TW_ONNX_INDEX_H
#define TW_ONNX_INDEX_H

#include "core/onnx/model.h"

/* Needs model->storage, and model->proto with a graph and an opset. Errors do not name the file. */
TW_MUST_USE tw_status tw_model_index(tw_model *model);

#endif
