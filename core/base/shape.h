/* The sizes of a tensor's axes. */
#ifndef TW_BASE_SHAPE_H
#define TW_BASE_SHAPE_H

#include <trainwright/trainwright.h>

/* Passed by value. In descriptions of a model's inputs and outputs, and nowhere else, the rank or
 * a size may be TW_FREE. */
typedef struct tw_shape {
    int rank;
    int64_t dims[TW_MAX_RANK];
} tw_shape;

#define TW_SCALAR_SHAPE ((tw_shape){0})
#define TW_SHAPE(...) \
    ((tw_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* Whether the rank is in range, no size is negative, and the product of the nonzero sizes leaves
 * room to count bytes in 64 bits. The counts below need a valid shape. */
bool tw_shape_is_valid(tw_shape shape);

int64_t tw_shape_count(tw_shape shape);
/* The product of the sizes of axes begin to end - 1. */
int64_t tw_shape_count_between(tw_shape shape, int begin, int end);
size_t tw_shape_bytes(tw_shape shape, tw_dtype dtype);

bool tw_shape_equal(tw_shape a, tw_shape b);
/* Whether shape agrees with a description, which may leave things free. */
bool tw_shape_fits(tw_shape shape, tw_shape description);

/* NumPy's rule. False if the shapes do not broadcast. */
bool tw_shape_broadcast(tw_shape a, tw_shape b, tw_shape *out_shape);

typedef struct tw_shape_text {
    char text[TW_MAX_RANK * 22 + 3];
} tw_shape_text;

/* Such as "[?, 3, 28]", for use within one expression: tw_shape_format(shape).text */
tw_shape_text tw_shape_format(tw_shape shape);

#endif
