/* The classification losses. */
#include "ops/onnx/registry.h"

typedef enum loss_reduction {
    MEAN,
    SUM,
    NONE,
} loss_reduction;

static tw_value *reduce_loss(tw_lowering *lowering, tw_class_loss loss)
{
    static const char *const names[] = {"mean", "sum", "none", NULL};
    loss_reduction reduction = (loss_reduction)tw_attribute_choice(lowering, "reduction", names);
    if (reduction == NONE)
        return loss.losses;
    if (reduction == SUM)
        return tw_mark_as_sum(tw_reduce_all(TW_REDUCE_SUM, loss.losses));
    return tw_class_loss_mean(loss);
}

static tw_value *class_loss(tw_lowering *lowering, bool scores_are_logits)
{
    tw_class_loss_inputs inputs = {
        .scores = lowering->inputs[0],
        .scores_are_logits = scores_are_logits,
        .class_axis = 1,
        .labels = lowering->inputs[1],
        .class_weights = tw_lowering_optional_input(lowering, 2),
        .has_ignored_label = tw_attribute_is_set(lowering, "ignore_index"),
        .ignored_label = tw_attribute_integer(lowering, "ignore_index", 0),
    };
    if (!tw_lowering_expect_rank(lowering, 0, 2, TW_MAX_RANK))
        return NULL;
    return tw_cast(reduce_loss(lowering, tw_class_losses(&inputs)), inputs.scores->dtype);
}

static tw_value *lower_likelihood_loss(tw_lowering *lowering)
{
    return class_loss(lowering, false);
}

static tw_value *lower_cross_entropy_loss(tw_lowering *lowering)
{
    tw_value *loss = class_loss(lowering, true);
    if (tw_lowering_wants(lowering, 1))
        tw_lowering_set_output(lowering, 1, tw_log_softmax(lowering->inputs[0], 1));
    return loss;
}

const tw_onnx_op tw_onnx_loss_ops[] = {
    {"NegativeLogLikelihoodLoss",
     12,
     {2, 3},
     .lower = lower_likelihood_loss,
     .settings = TW_INPUT_BIT(2)},
    {"SoftmaxCrossEntropyLoss",
     12,
     {2, 3},
     .lower = lower_cross_entropy_loss,
     .settings = TW_INPUT_BIT(2)},
    {0},
};
