/* Named host tensors, alone and in batches. */
#ifndef TW_BASE_TENSOR_H
#define TW_BASE_TENSOR_H

#include "core/base/shape.h"

/* Borrows name and data. data may be unaligned, since it may lie in a mapped file. */
struct tw_tensor {
    const char *name;
    tw_dtype dtype;
    tw_shape shape;
    const void *data;
};

/* Empties a batch. Filling it again under the same names allocates nothing. */
void tw_batch_clear(tw_batch *batch);

#endif
