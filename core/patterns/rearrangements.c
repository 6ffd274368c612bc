#include "core/patterns/rearrangements.h"

#include "core/patterns/catalog.h"
#include "ops/primitives/transpose.h"

#define MOST_DIGITS (2 * TW_MAX_RANK)

/* One digit of an element's row-major position, and what it counts for in the source's. */
typedef struct digit {
    int64_t base, stride;
} digit;

/* An order of the source's elements, whatever shape they are given. No base is 1. */
typedef struct element_order {
    int count;
    digit digits[MOST_DIGITS];
} element_order;

/* An order in which no digit straddles two axes. Axis i has digits first[i] to first[i + 1] - 1. */
typedef struct shaped_order {
    element_order order;
    int first[TW_MAX_RANK + 1];
} shaped_order;

/* Joins the new digit with the last where the two count as one. */
static void append_merging(element_order *order, digit next)
{
    digit *last = order->count > 0 ? &order->digits[order->count - 1] : NULL;
    if (last && last->stride == next.base * next.stride)
        *last = (digit){last->base * next.base, next.stride};
    else
        order->digits[order->count++] = next;
}

/* False if an axis ends where no digit can be divided. */
static bool give_shape(element_order order, tw_shape shape, shaped_order *out_shaped)
{
    *out_shaped = (shaped_order){0};
    element_order *cut = &out_shaped->order;
    digit *next = order.digits;
    for (int axis = 0; axis < shape.rank; axis++) {
        for (int64_t rest = shape.dims[axis]; rest > 1;) {
            int64_t base = rest < next->base ? rest : next->base;
            if (base < 2 || rest % base != 0 || next->base % base != 0 || cut->count == MOST_DIGITS)
                return false;
            next->base /= base;
            rest /= base;
            cut->digits[cut->count++] = (digit){base, next->stride * next->base};
            if (next->base == 1)
                next++;
        }
        out_shaped->first[axis + 1] = cut->count;
    }
    return true;
}

static bool transpose_order(const tw_node *transpose, element_order *order)
{
    const tw_transpose_attributes *attributes = transpose->attributes;
    tw_shape shape = transpose->inputs[0]->shape;
    shaped_order before;
    if (!give_shape(*order, shape, &before))
        return false;
    order->count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int from = attributes->permutation[axis];
        for (int i = before.first[from]; i < before.first[from + 1]; i++)
            append_merging(order, before.order.digits[i]);
    }
    return true;
}

/* Finds where each axis of shape comes in the source. False if one is scattered over it. */
static bool find_permutation(element_order order, tw_shape shape, int *out_permutation)
{
    shaped_order shaped;
    if (!give_shape(order, shape, &shaped))
        return false;
    int64_t strides[TW_MAX_RANK];
    int64_t stride = INT64_MAX; /* an axis of size 1 stays behind the one before it */
    for (int axis = 0; axis < shape.rank; axis++) {
        int digit_count = shaped.first[axis + 1] - shaped.first[axis];
        if (digit_count > 1)
            return false;
        if (digit_count == 1)
            stride = shaped.order.digits[shaped.first[axis]].stride;
        strides[axis] = stride;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        out_permutation[axis] = 0;
        for (int other = 0; other < shape.rank; other++)
            if (strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis))
                out_permutation[axis]++;
    }
    return true;
}

static bool rearranges(const tw_node *node)
{
    return tw_applies(node, &tw_op_reshape) || tw_applies(node, &tw_op_transpose);
}

tw_value *tw_shorten_rearrangement(const tw_matcher *matcher, tw_value *value)
{
    const tw_node *chain[TW_LONGEST_CHAIN]; /* from the last node back */
    size_t length = 0;
    tw_value *source = value;
    bool may_copy = false;
    while (length < TW_COUNT_OF(chain) && rearranges(source->producer) &&
           (source == value || tw_use_count(matcher, source) == 1)) {
        may_copy |= length > 0 && source->producer->op == &tw_op_transpose;
        chain[length++] = source->producer;
        source = source->producer->inputs[0];
    }
    int64_t count = tw_shape_count(value->shape);
    if (!may_copy || count < 2)
        return value;

    element_order order = {1, {{count, 1}}};
    while (length-- > 0)
        if (chain[length]->op == &tw_op_transpose && !transpose_order(chain[length], &order))
            return value;
    int permutation[TW_MAX_RANK];
    if (!find_permutation(order, value->shape, permutation))
        return value;

    tw_shape shape = value->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[permutation[axis]] = value->shape.dims[axis];
    return tw_transpose(tw_reshape(source, shape), permutation);
}

/* The anchor is the last node of a chain. */
void tw_match_rearrangement(tw_matcher *matcher, const tw_node *anchor)
{
    tw_value *value = anchor->outputs[0];
    if (!rearranges(anchor) || rearranges(tw_sole_user(matcher, value)))
        return;
    tw_value *shorter = tw_shorten_rearrangement(matcher, value);
    if (shorter != value)
        tw_replace(matcher, value, shorter);
}
