/* The header of a .npy file, which is the text of a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#ifndef TW_DATA_NPY_HEADER_H
#define TW_DATA_NPY_HEADER_H

#include "core/base/text.h"
#include "core/data/array.h"

/* characters need not end in a zero. Element types that tw_dtype lacks are TW_UNSUPPORTED. */
TW_MUST_USE tw_status tw_npy_header_parse(const char *characters, size_t length,
                                          tw_array_encoding *out_encoding);

/* Appends the dictionary for a little-endian, row-major array of any type but bf16. */
void tw_npy_header_format(tw_text *text, tw_dtype dtype, tw_shape shape);

#endif
