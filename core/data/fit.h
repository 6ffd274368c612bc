/* Fitting an array's shape to an input's description, without moving any element. */
#ifndef TW_DATA_FIT_H
#define TW_DATA_FIT_H

#include "core/base/shape.h"
#include "core/base/status.h"

typedef struct tw_fit {
    tw_shape shape;
    /* The size of an example's first axis in shape, or in the array if it was flattened. */
    int64_t channel_count;
} tw_fit;

/* Axis 0 counts examples and keeps the array's size. Errors do not name the array. */
TW_MUST_USE tw_status tw_fit_examples(tw_shape array, tw_shape description, tw_fit *out_fit);
/* Here axis 0 has to agree with the description too, and either side may be a scalar. */
TW_MUST_USE tw_status tw_fit_whole(tw_shape array, tw_shape description, tw_fit *out_fit);

#endif
