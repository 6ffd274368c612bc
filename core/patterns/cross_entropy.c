/* Cross-entropy, from a log-softmax of which one class is picked, and then with the linear layer
 * before it. Both need the scores to have no other use. */
#include "core/patterns/catalog.h"
#include "core/patterns/rows.h"

static tw_row_path follow_last_axis(const tw_matcher *matcher, tw_value *scores)
{
    tw_rows rows = {scores, scores->shape.rank - 1};
    tw_row_path path = {.start = rows, .end = rows};
    tw_follow_rows(matcher, &path);
    return path;
}

static bool is_cross_entropy_of(const tw_node *node, tw_rows rows)
{
    return tw_applies(node, &tw_op_cross_entropy) && rows.axis == 1;
}

static bool picks_one_class(const tw_node *node, tw_rows rows)
{
    if (!tw_applies(node, &tw_op_gather))
        return false;
    const tw_axis_attributes *attributes = node->attributes;
    return attributes->axis == rows.axis && node->outputs[0]->shape.dims[rows.axis] == 1;
}

void tw_match_cross_entropy(tw_matcher *matcher, const tw_node *anchor)
{
    if (anchor->op != &tw_op_softmax || !tw_has_floats(anchor->outputs[0]) ||
        !((const tw_softmax_attributes *)anchor->attributes)->logarithm)
        return;
    tw_row_path path = follow_last_axis(matcher, anchor->outputs[0]);
    const tw_node *user = tw_sole_user(matcher, path.end.value);
    /* A cross-entropy of log-probabilities would normalize them a second time, to no effect. */
    bool is_repeated = is_cross_entropy_of(user, path.end);
    if (!is_repeated && !picks_one_class(user, path.end))
        return;

    tw_value *output = user->outputs[0];
    tw_value *labels = tw_reshape(user->inputs[1], TW_SHAPE(tw_shape_count(output->shape)));
    tw_value *losses = tw_cross_entropy(tw_repeat_moves(&path, anchor->inputs[0]), labels);
    tw_value *picked = is_repeated ? losses : tw_cast(tw_negate(losses), output->dtype);
    tw_replace(matcher, output, tw_reshape(picked, output->shape));
}

/* If a bias of this type is added to the path's end, follows on from the sum and gives it. */
static tw_value *follow_bias(const tw_matcher *matcher, tw_row_path *path, tw_dtype dtype)
{
    const tw_node *sum = tw_sole_user(matcher, path->end.value);
    if (!tw_computes(sum, TW_EW_ADD))
        return NULL;
    tw_value *bias = tw_other_input(sum, path->end.value);
    if (bias->dtype != dtype || !tw_spans_only(bias, path->end.axis, path->end.axis + 1))
        return NULL;
    path->end.value = sum->outputs[0];
    tw_follow_rows(matcher, path);
    return bias;
}

void tw_match_linear_cross_entropy(tw_matcher *matcher, const tw_node *anchor)
{
    if (anchor->op != &tw_op_matmul || anchor->outputs[0]->shape.rank != 2)
        return;
    tw_value *x = anchor->inputs[0];
    tw_value *weights = anchor->inputs[1];
    if (!tw_has_floats(x) || !tw_has_floats(weights))
        return;
    tw_row_path path = follow_last_axis(matcher, anchor->outputs[0]);
    tw_value *bias = follow_bias(matcher, &path, x->dtype);
    const tw_node *loss = tw_sole_user(matcher, path.end.value);
    if (!is_cross_entropy_of(loss, path.end))
        return;

    tw_value *rows = tw_repeat_moves(&path, x);
    if (bias)
        bias = tw_as_vector(bias);
    tw_replace(matcher, loss->outputs[0],
               tw_linear_cross_entropy(rows, weights, bias, loss->inputs[1]));
}
