/* Strided tensors in host memory, and walking over them. */
#ifndef TW_GRAPH_LAYOUT_H
#define TW_GRAPH_LAYOUT_H

#include <trainwright/provider.h>

#include "core/base/scalar.h"
#include "core/base/shape.h"

/* Dense and row-major. */
tw_layout tw_layout_dense(tw_dtype dtype, tw_shape shape);
tw_shape tw_layout_shape(const tw_layout *layout);
int64_t tw_layout_count(const tw_layout *layout);

/* Gives the strides that address nothing, those of size-1 axes and of empty tensors, their dense
 * values, and zeroes the entries past the rank. Normalized layouts compare equal as bytes. */
void tw_layout_normalize(tw_layout *layout);
/* For normalized layouts. */
bool tw_layout_is_dense(const tw_layout *layout);

/* The distance in elements from the first element to the one at index. */
int64_t tw_layout_offset(const tw_layout *layout, const int64_t *index);

/* Part of a strided tensor: a layout that starts offset elements from the tensor's address. */
typedef struct tw_region {
    tw_layout layout;
    int64_t offset;
} tw_region;

/* A position in a row-major walk over a shape:
 *
 *     for (tw_cursor at = tw_cursor_start(shape); at.valid; tw_cursor_next(&at))
 *         use(at.index); */
typedef struct tw_cursor {
    tw_shape shape;
    int64_t index[TW_MAX_RANK];
    bool valid;
} tw_cursor;

tw_cursor tw_cursor_start(tw_shape shape);
void tw_cursor_next(tw_cursor *cursor);

/* Borrows both. data is the address of the element at index 0. */
typedef struct tw_strided {
    const tw_layout *layout;
    void *data;
} tw_strided;

tw_scalar tw_strided_load(tw_strided tensor, const int64_t *index);
void tw_strided_store(tw_strided tensor, const int64_t *index, tw_scalar value);
/* Copies bits between tensors of one type and shape. */
void tw_strided_copy(tw_strided target, tw_strided source);

#endif
