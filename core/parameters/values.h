/* Questions about the elements of float tensors, fast enough for every weight of a large model. */
#ifndef TW_PARAMETERS_VALUES_H
#define TW_PARAMETERS_VALUES_H

#include "core/base/tensor.h"

bool tw_holds_infinity(const tw_tensor *tensor);
/* Whether all elements have the same bits. */
bool tw_is_uniform(const tw_tensor *tensor);
/* Whether both hold the same bits in the same order, whatever their shapes are. */
bool tw_same_elements(const tw_tensor *a, const tw_tensor *b);

/* Whether both are matrices of one type, and each has the other's sizes in reverse. */
bool tw_have_transposed_shapes(const tw_tensor *a, const tw_tensor *b);
bool tw_are_transposes(const tw_tensor *a, const tw_tensor *b);
void tw_transpose_elements(const tw_tensor *matrix, void *out_elements);

/* A hash of the first and the last element, which reshaping and transposing leave in place. */
uint64_t tw_hash_ends(const tw_tensor *tensor);

/* Hashes of a matrix that is not empty, and of its transpose, mostly from a few of its elements. */
typedef struct tw_fingerprints {
    uint64_t own, transposed;
} tw_fingerprints;

tw_fingerprints tw_fingerprint(const tw_tensor *matrix);

#endif
