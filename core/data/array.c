#include "core/data/array.h"

#include <inttypes.h>
#include <string.h>

enum {
    PIECE_BYTES = 1 << 14 /* a multiple of every element's size */
};

/* The elements of a stored array, in row-major order. */
typedef struct element_walk {
    const unsigned char *next;
    tw_shape shape;
    size_t element_size;
    bool column_major;
    size_t strides[TW_MAX_RANK];
    int64_t position[TW_MAX_RANK];
} element_walk;

static element_walk start_walk(const tw_array *array, bool column_major)
{
    element_walk walk = {.next = array->elements.start,
                         .shape = array->shape,
                         .element_size = tw_dtype_size(array->dtype),
                         .column_major = column_major};
    for (int axis = 0; axis < walk.shape.rank; axis++)
        walk.strides[axis] =
            (size_t)tw_shape_count_between(walk.shape, 0, axis) * walk.element_size;
    return walk;
}

static void step_column_major(element_walk *walk)
{
    for (int axis = walk->shape.rank - 1; axis >= 0; axis--) {
        if (++walk->position[axis] < walk->shape.dims[axis]) {
            walk->next += walk->strides[axis];
            return;
        }
        walk->next -= walk->strides[axis] * (size_t)(walk->shape.dims[axis] - 1);
        walk->position[axis] = 0;
    }
}

static void take_elements(element_walk *walk, unsigned char *piece, size_t bytes)
{
    if (!walk->column_major) {
        memcpy(piece, walk->next, bytes);
        walk->next += bytes;
        return;
    }
    for (size_t offset = 0; offset < bytes; offset += walk->element_size) {
        memcpy(piece + offset, walk->next, walk->element_size);
        step_column_major(walk);
    }
}

static void swap_bytes(unsigned char *piece, size_t bytes, size_t element_size)
{
    for (unsigned char *element = piece; element < piece + bytes; element += element_size) {
        for (size_t low = 0, high = element_size - 1; low < high; low++, high--) {
            unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

static tw_status write_converted(const tw_array *array, const tw_array_encoding *encoding,
                                 tw_spool *spool)
{
    element_walk walk = start_walk(array, encoding->column_major);
    unsigned char piece[PIECE_BYTES];
    for (size_t left = tw_shape_bytes(array->shape, array->dtype); left > 0;) {
        size_t bytes = left < sizeof piece ? left : sizeof piece;
        take_elements(&walk, piece, bytes);
        if (encoding->big_endian)
            swap_bytes(piece, bytes, walk.element_size);
        for (size_t i = 0; array->dtype == TW_BOOL && i < bytes; i++)
            piece[i] = piece[i] != 0;
        TW_TRY(tw_spool_write(spool, piece, bytes));
        left -= bytes;
    }
    return NULL;
}

static bool has_odd_bools(const tw_array *array)
{
    size_t count = array->dtype == TW_BOOL ? (size_t)tw_shape_count(array->shape) : 0;
    unsigned char bits_seen = 0;
    for (size_t i = 0; i < count; i++)
        bits_seen |= array->elements.start[i];
    return bits_seen > 1;
}

static bool needs_converting(const tw_array *array, const tw_array_encoding *encoding)
{
    return (encoding->column_major && array->shape.rank > 1) ||
           (encoding->big_endian && tw_dtype_size(array->dtype) > 1) || has_odd_bools(array);
}

static tw_status check_sizes(tw_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            return tw_fail(TW_INVALID_DATA, "the header gives axis %d the negative size %" PRId64,
                           axis, shape.dims[axis]);
    if (!tw_shape_is_valid(shape))
        return tw_fail(TW_INVALID_DATA, "the header gives the oversized shape %s",
                       tw_shape_format(shape).text);
    return NULL;
}

tw_status tw_array_read(tw_array *array, tw_reader *reader, const tw_array_encoding *encoding)
{
    TW_TRY(check_sizes(encoding->shape));
    array->dtype = encoding->dtype;
    array->shape = encoding->shape;
    TW_TRY(tw_reader_take(reader, "data", tw_shape_bytes(array->shape, array->dtype),
                          &array->elements));
    if (!needs_converting(array, encoding))
        return NULL;

    tw_spool spool = {.context = reader->context};
    tw_bytes converted;
    TW_TRY(tw_spool_finish(&spool, write_converted(array, encoding, &spool), &converted));
    tw_bytes_release(reader->context, &array->elements);
    array->elements = converted;
    return NULL;
}
