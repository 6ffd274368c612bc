/* The view that reorders a tensor's axes. */
#ifndef TW_OPS_TRANSPOSE_H
#define TW_OPS_TRANSPOSE_H

#include <trainwright/types.h>

/* Axis i of the output is axis permutation[i] of the input. Entries past the rank are 0. */
typedef struct tw_transpose_attributes {
    int permutation[TW_MAX_RANK];
} tw_transpose_attributes;

#endif
