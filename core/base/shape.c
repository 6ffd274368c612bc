#include "core/base/shape.h"

#include <inttypes.h>
#include <stdio.h>

/* Leaves room for the widest element, and for sums of a few such sizes. */
#define MOST_ELEMENTS (INT64_C(1) << 56)

bool tw_shape_is_valid(tw_shape shape)
{
    if (shape.rank < 0 || shape.rank > TW_MAX_RANK)
        return false;
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dims[axis];
        if (size < 0 || size > MOST_ELEMENTS / count)
            return false;
        if (size > 0)
            count *= size;
    }
    return true;
}

int64_t tw_shape_count_between(tw_shape shape, int begin, int end)
{
    int64_t count = 1;
    for (int axis = begin; axis < end; axis++)
        count *= shape.dims[axis];
    return count;
}

int64_t tw_shape_count(tw_shape shape)
{
    return tw_shape_count_between(shape, 0, shape.rank);
}

size_t tw_shape_bytes(tw_shape shape, tw_dtype dtype)
{
    return (size_t)tw_shape_count(shape) * tw_dtype_size(dtype);
}

bool tw_shape_equal(tw_shape a, tw_shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.dims[axis] != b.dims[axis])
            return false;
    return true;
}

bool tw_shape_fits(tw_shape shape, tw_shape description)
{
    if (description.rank == TW_FREE)
        return true;
    if (shape.rank != description.rank)
        return false;
    for (int axis = 0; axis < shape.rank; axis++)
        if (description.dims[axis] != TW_FREE && description.dims[axis] != shape.dims[axis])
            return false;
    return true;
}

bool tw_shape_broadcast(tw_shape a, tw_shape b, tw_shape *out_shape)
{
    tw_shape longer = a.rank >= b.rank ? a : b;
    tw_shape shorter = a.rank >= b.rank ? b : a;
    for (int axis = 0; axis < shorter.rank; axis++) {
        int64_t *size = &longer.dims[longer.rank - shorter.rank + axis];
        if (*size == 1)
            *size = shorter.dims[axis];
        else if (shorter.dims[axis] != 1 && shorter.dims[axis] != *size)
            return false;
    }
    *out_shape = longer;
    return true;
}

tw_shape_text tw_shape_format(tw_shape shape)
{
    if (shape.rank < 0 || shape.rank > TW_MAX_RANK)
        return (tw_shape_text){"[...]"};

    tw_shape_text result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        char *end = result.text + length;
        size_t room = sizeof result.text - length;
        const char *separator = axis > 0 ? ", " : "";
        if (shape.dims[axis] == TW_FREE)
            length += (size_t)snprintf(end, room, "%s?", separator);
        else
            length += (size_t)snprintf(end, room, "%s%" PRId64, separator, shape.dims[axis]);
    }
    result.text[length] = ']';
    return result;
}
