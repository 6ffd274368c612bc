#include "core/data/array.h"

#include <inttypes.h>
#include <string.h>

static void replace_elements(tw_context *context, tw_array *array, unsigned char *elements)
{
    tw_free(context, array->elements.owned);
    array->elements.start = elements;
    array->elements.owned = elements;
}

static tw_status make_writable(tw_context *context, tw_array *array)
{
    if (array->elements.owned)
        return NULL;
    size_t bytes = tw_shape_bytes(array->shape, array->dtype);
    unsigned char *copy = tw_allocate_uninitialized(context, bytes);
    if (!copy)
        return tw_out_of_memory();
    replace_elements(context, array, memcpy(copy, array->elements.start, bytes));
    return NULL;
}

static tw_status make_row_major(tw_context *context, tw_array *array)
{
    tw_shape shape = array->shape;
    size_t bytes = tw_shape_bytes(shape, array->dtype);
    unsigned char *reordered = tw_allocate_uninitialized(context, bytes);
    if (!reordered)
        return tw_out_of_memory();

    size_t element_size = tw_dtype_size(array->dtype);
    size_t strides[TW_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = (size_t)tw_shape_count_between(shape, 0, axis) * element_size;

    int64_t position[TW_MAX_RANK] = {0};
    size_t source = 0;
    for (size_t target = 0; target < bytes; target += element_size) {
        memcpy(reordered + target, array->elements.start + source, element_size);
        for (int axis = shape.rank - 1; axis >= 0; axis--) {
            source += strides[axis];
            if (++position[axis] < shape.dims[axis])
                break;
            source -= strides[axis] * (size_t)shape.dims[axis];
            position[axis] = 0;
        }
    }
    replace_elements(context, array, reordered);
    return NULL;
}

static tw_status make_little_endian(tw_context *context, tw_array *array)
{
    TW_TRY(make_writable(context, array));
    size_t element_size = tw_dtype_size(array->dtype);
    size_t bytes = tw_shape_bytes(array->shape, array->dtype);
    for (size_t offset = 0; offset < bytes; offset += element_size) {
        unsigned char *element = array->elements.owned + offset;
        for (size_t low = 0, high = element_size - 1; low < high; low++, high--) {
            unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
    return NULL;
}

static tw_status make_bools_canonical(tw_context *context, tw_array *array)
{
    size_t count = (size_t)tw_shape_count(array->shape);
    unsigned char bits_seen = 0;
    for (size_t i = 0; i < count; i++)
        bits_seen |= array->elements.start[i];
    if (bits_seen <= 1)
        return NULL;

    TW_TRY(make_writable(context, array));
    for (size_t i = 0; i < count; i++)
        array->elements.owned[i] = array->elements.owned[i] != 0;
    return NULL;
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

    if (encoding->column_major && array->shape.rank > 1)
        TW_TRY(make_row_major(reader->context, array));
    if (encoding->big_endian && tw_dtype_size(array->dtype) > 1)
        TW_TRY(make_little_endian(reader->context, array));
    return array->dtype == TW_BOOL ? make_bools_canonical(reader->context, array) : NULL;
}
