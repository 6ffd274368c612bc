/* A training-mode batch norm, then perhaps the sum with a residual, then a ReLU. */
#include "core/patterns/catalog.h"

/* The new node takes the norm's place, where its statistics are needed. So of two norms that are
 * added, it is the later one that takes the other as its residual. */
static bool is_ready_before(const tw_value *value, const tw_node *node)
{
    return !value->producer || value->producer->id < node->id;
}

void tw_match_batch_norm_relu(tw_matcher *matcher, const tw_node *anchor)
{
    if (anchor->op != &tw_op_batch_norm)
        return;
    const tw_node *user = tw_sole_user(matcher, anchor->outputs[0]);
    tw_value *residual = NULL;
    if (tw_computes(user, TW_EW_ADD)) {
        residual = tw_other_input(user, anchor->outputs[0]);
        user = tw_sole_user(matcher, user->outputs[0]);
    }
    if (!tw_computes(user, TW_EW_RELU) || (residual && !is_ready_before(residual, anchor)))
        return;

    const tw_norm_attributes *attributes = anchor->attributes;
    tw_normalized fused = tw_batch_norm_relu(anchor->inputs[0], anchor->inputs[1],
                                             anchor->inputs[2], residual, attributes->epsilon);
    tw_replace(matcher, user->outputs[0], fused.y);
    tw_replace(matcher, anchor->outputs[1], fused.mean);
    tw_replace(matcher, anchor->outputs[2], fused.variance);
}
