/* A file's arrays in the one form that the loader reads: little-endian and row-major, with bools
 * of 0 or 1. */
#ifndef TW_DATA_ARRAY_H
#define TW_DATA_ARRAY_H

#include "core/base/arena.h"
#include "core/base/shape.h"
#include "core/data/reader.h"

typedef struct tw_array {
    const char *name;
    const char *path; /* of its file */
    tw_dtype dtype;
    tw_shape shape;
    tw_bytes elements; /* may be unaligned */

    /* Set in place of elements where the examples do not lie end to end. Gives the elements of one,
     * which may be unaligned and may lie in scratch. */
    tw_status (*find_example)(const struct tw_array *array, int64_t example, tw_arena *scratch,
                              const void **out_elements);
    const void *index; /* for find_example */

    bool is_token_file; /* then these are its bytes, which have yet to be cut into examples */
} tw_array;

/* How a file stores an array. */
typedef struct tw_array_encoding {
    tw_dtype dtype;
    tw_shape shape; /* of a rank up to TW_MAX_RANK; tw_array_read checks the sizes */
    bool big_endian;
    bool column_major;
} tw_array_encoding;

/* Fills in the array's type, shape and elements, which stay in the mapped file if they already have
 * the right form. The caller releases the elements, even after a failure. */
TW_MUST_USE tw_status tw_array_read(tw_array *array, tw_reader *reader,
                                    const tw_array_encoding *encoding);

#endif
