/* A file's arrays in the one form that the loader reads: little-endian and row-major, with bools
 * of 0 or 1. */
#ifndef TW_DATA_ARRAY_H
#define TW_DATA_ARRAY_H

#include "core/base/shape.h"
#include "core/data/reader.h"

typedef struct tw_array {
    const char *name;
    const char *path; /* of its file */
    tw_dtype dtype;
    tw_shape shape;
    tw_bytes elements; /* may be unaligned */
} tw_array;

/* How a file stores an array. */
typedef struct tw_array_encoding {
    tw_dtype dtype;
    tw_shape shape; /* of a rank up to TW_MAX_RANK; tw_array_read checks the sizes */
    bool big_endian;
    bool column_major;
} tw_array_encoding;

/* Fills in the array's type, shape and elements, which stay in the mapped file if they already have
 * the right form. The caller frees elements.owned, even after a failure. */
TW_MUST_USE tw_status tw_array_read(tw_array *array, tw_reader *reader,
                                    const tw_array_encoding *encoding);

#endif
