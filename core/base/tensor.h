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

#endif
