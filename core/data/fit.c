#include "core/data/fit.h"

static tw_shape example_of(tw_shape batch)
{
    tw_shape example = {.rank = batch.rank - 1};
    for (int axis = 0; axis < example.rank; axis++)
        example.dims[axis] = batch.dims[axis + 1];
    return example;
}

static tw_shape batch_of(int64_t count, tw_shape example)
{
    tw_shape batch = {example.rank + 1, {count}};
    for (int axis = 0; axis < example.rank; axis++)
        batch.dims[axis + 1] = example.dims[axis];
    return batch;
}

static tw_shape without_ones(tw_shape shape)
{
    tw_shape result = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != 1)
            result.dims[result.rank++] = shape.dims[axis];
    return result;
}

/* Gives the shape's sizes, in order, to the description's axes other than those of size 1. If it
 * is one short, a free first axis becomes 1, as the channel axis of a grey image does. Other free
 * axes never do, or flat rows would pass for images one pixel high. */
static bool add_ones(tw_shape shape, tw_shape description, tw_shape *out_shape)
{
    if (without_ones(description).rank == shape.rank + 1 && description.dims[0] == TW_FREE)
        description.dims[0] = 1;
    if (!tw_shape_fits(shape, without_ones(description)))
        return false;

    int next = 0;
    for (int axis = 0; axis < description.rank; axis++)
        if (description.dims[axis] != 1)
            description.dims[axis] = shape.dims[next++];
    *out_shape = description;
    return true;
}

static bool adjust_ones(tw_shape shape, tw_shape description, tw_shape *out_shape)
{
    if (tw_shape_fits(shape, description)) {
        *out_shape = shape;
        return true;
    }
    return add_ones(shape, description, out_shape) ||
           add_ones(without_ones(shape), description, out_shape);
}

static bool is_flat(tw_shape shape)
{
    return without_ones(shape).rank == 1;
}

static tw_fit with_channels_first(tw_shape shape)
{
    return (tw_fit){shape, shape.rank > 1 ? shape.dims[1] : 1};
}

/* Needs known ranks of at least 1. */
static bool fit_each_example(tw_shape array, tw_shape description, tw_fit *out_fit)
{
    tw_shape example = example_of(array);
    tw_shape wanted = example_of(description);
    tw_shape fitted;
    if (adjust_ones(example, wanted, &fitted)) {
        *out_fit = with_channels_first(batch_of(array.dims[0], fitted));
        return true;
    }

    /* Between two shapes of several axes each, equal counts do not mean an equal order. */
    bool is_fixed = tw_shape_is_valid(wanted);
    if (!is_fixed || tw_shape_count(wanted) != tw_shape_count(example) ||
        !(is_flat(example) || is_flat(wanted)))
        return false;
    *out_fit = with_channels_first(batch_of(array.dims[0], wanted));
    if (is_flat(wanted))
        out_fit->channel_count = example.dims[0];
    return true;
}

/* What to add to the error if images would fit with their channel axis at the other end. */
static const char *channel_advice(tw_shape array, tw_shape description)
{
    if (array.rank != 4 || description.rank != 4)
        return "";
    const int64_t *sizes = array.dims;
    tw_shape wanted = example_of(description);
    if (tw_shape_fits(example_of(array), wanted))
        return "";
    if (tw_shape_fits(TW_SHAPE(sizes[3], sizes[1], sizes[2]), wanted))
        return "; the array has its channels last and the input takes them first, so save it "
               "after transpose(0, 3, 1, 2)";
    if (tw_shape_fits(TW_SHAPE(sizes[2], sizes[3], sizes[1]), wanted))
        return "; the array has its channels first and the input takes them last, so save it "
               "after transpose(0, 2, 3, 1)";
    return "";
}

tw_status tw_fit_examples(tw_shape array, tw_shape description, tw_fit *out_fit)
{
    if (description.rank == 0)
        return tw_fail(TW_INVALID_DATA,
                       "the model's input is a scalar, which cannot be batched; export the model "
                       "with a batch axis on it, or with a constant in its place");
    if (array.rank == 0)
        return tw_fail(TW_INVALID_DATA, "found a scalar, expected an axis 0 that counts examples");

    if (description.rank == TW_FREE) {
        *out_fit = with_channels_first(array);
        return NULL;
    }
    if (fit_each_example(array, description, out_fit))
        return NULL;
    return tw_fail(TW_INVALID_DATA, "found examples of shape %s, expected %s%s",
                   tw_shape_format(example_of(array)).text,
                   tw_shape_format(example_of(description)).text,
                   channel_advice(array, description));
}

tw_status tw_fit_whole(tw_shape array, tw_shape description, tw_fit *out_fit)
{
    if (array.rank > 0 && description.rank > 0 && fit_each_example(array, description, out_fit) &&
        tw_shape_fits(out_fit->shape, description))
        return NULL;

    tw_shape fitted;
    if (!adjust_ones(array, description, &fitted))
        return tw_fail(TW_INVALID_DATA, "found shape %s, expected %s%s",
                       tw_shape_format(array).text, tw_shape_format(description).text,
                       channel_advice(array, description));
    *out_fit = with_channels_first(fitted);
    return NULL;
}
