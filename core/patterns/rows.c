#include "core/patterns/rows.h"

#include "ops/primitives/transpose.h"

#define NO_AXIS (-1)

static int axis_after_reshape(tw_rows rows, tw_shape shape)
{
    tw_shape before = rows.value->shape;
    int64_t outer = tw_shape_count_between(before, 0, rows.axis);
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (shape.dims[axis] == before.dims[rows.axis] &&
            tw_shape_count_between(shape, 0, axis) == outer)
            return axis;
    return NO_AXIS;
}

static int axis_after_transpose(tw_rows rows, const tw_transpose_attributes *attributes)
{
    int axis = 0;
    while (attributes->permutation[axis] != rows.axis)
        axis++;
    return axis;
}

static bool slices_whole_rows(tw_rows rows, const tw_box *box)
{
    return box->counts[rows.axis] == rows.value->shape.dims[rows.axis] &&
           box->steps[rows.axis] == 1;
}

/* An index outside the axis reads a row of zeros, which nothing computed. Where the ONNX node or
 * loss that made the gather checks its data, such an index fails the step instead. */
static bool gathers_whole_rows(const tw_matcher *matcher, tw_rows rows, const tw_node *gather)
{
    const tw_axis_attributes *attributes = gather->attributes;
    return attributes->axis != rows.axis &&
           tw_unrepeated_shape(gather->inputs[1]).dims[rows.axis] == 1 &&
           tw_is_checked(matcher, gather);
}

/* Where the rows lie in the output of a node that reads them, if it only moves them. */
static int axis_after(const tw_matcher *matcher, tw_rows rows, const tw_node *node)
{
    if (tw_applies(node, &tw_op_reshape))
        return axis_after_reshape(rows, node->outputs[0]->shape);
    if (tw_applies(node, &tw_op_transpose))
        return axis_after_transpose(rows, node->attributes);
    if (tw_applies(node, &tw_op_slice) && slices_whole_rows(rows, node->attributes))
        return rows.axis;
    if (tw_applies(node, &tw_op_gather) && gathers_whole_rows(matcher, rows, node))
        return rows.axis;
    return NO_AXIS;
}

void tw_follow_rows(const tw_matcher *matcher, tw_row_path *path)
{
    while (path->move_count < TW_COUNT_OF(path->moves)) {
        path->end.value = tw_after_casts(matcher, path->end.value);
        const tw_node *user = tw_sole_user(matcher, path->end.value);
        int axis = axis_after(matcher, path->end, user);
        if (axis == NO_AXIS || !tw_has_floats(user->outputs[0]))
            return;
        path->end = (tw_rows){user->outputs[0], axis};
        path->moves[path->move_count++] = path->end;
    }
}

static tw_value *repeat_move(tw_rows move, tw_value *x, int64_t length)
{
    const tw_node *node = move.value->producer;
    tw_shape shape = tw_shape_resize(move.value->shape, move.axis, length);
    if (node->op == &tw_op_reshape)
        return tw_reshape(x, shape);
    if (node->op == &tw_op_transpose)
        return tw_transpose(x, ((const tw_transpose_attributes *)node->attributes)->permutation);
    if (node->op == &tw_op_slice) {
        tw_box box = *(const tw_box *)node->attributes;
        box.counts[move.axis] = length;
        return tw_slice(x, &box);
    }
    const tw_axis_attributes *attributes = node->attributes;
    return tw_gather(x, tw_broadcast(tw_before_broadcasts(node->inputs[1]), shape),
                     attributes->axis);
}

tw_value *tw_repeat_moves(const tw_row_path *path, tw_value *x)
{
    int64_t length = x->shape.dims[path->start.axis];
    for (size_t i = 0; i < path->move_count; i++)
        x = repeat_move(path->moves[i], x, length);

    tw_shape end = path->end.value->shape;
    int64_t row_count = tw_shape_count(end) / end.dims[path->end.axis];
    return tw_reshape(tw_move_axis(x, path->end.axis, end.rank - 1), TW_SHAPE(row_count, length));
}
