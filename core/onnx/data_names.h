/* The data files that we write beside a model: OUT.onnx.data, or OUT.onnx.1.data and so on. A name
 * that is taken is never reused, because the model that is being replaced may need it until the
 * moment when it is. */
#ifndef TW_ONNX_DATA_NAMES_H
#define TW_ONNX_DATA_NAMES_H

#include "core/base/arena.h"

/* Gives, in arena, the first such path at which nothing exists. */
TW_MUST_USE tw_status tw_data_path_choose(const char *model_path, tw_arena *arena,
                                          const char **out_path);

/* Gives, in arena, the path of the existing file of such a name that the model at model_path uses.
 * NULL if there is none, or no readable model. */
TW_MUST_USE tw_status tw_data_path_in_use(const char *model_path, tw_arena *arena,
                                          const char **out_path);

#endif
