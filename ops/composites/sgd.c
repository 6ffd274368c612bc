/* Stochastic gradient descent, with momentum and weight decay. */
#include "ops/composites/optimizer.h"
#include "ops/rules.h"

static size_t state_count(const tw_sgd_attributes *attributes)
{
    return attributes->momentum == 0 ? 0 : 1;
}

static void infer_sgd(tw_node *node)
{
    const tw_sgd_attributes *attributes = node->attributes;
    if (tw_expect_signature(node, node->input_count, sizeof *attributes) &&
        tw_expect_amount(node, "the momentum", attributes->momentum) &&
        tw_expect_amount(node, "the weight decay", attributes->weight_decay))
        tw_optimizer_infer(node, state_count(attributes));
}

typedef struct sgd_step {
    const tw_sgd_attributes *attributes;
    tw_value *rate;
} sgd_step;

static void update_with_sgd(const void *context, tw_update *update)
{
    const sgd_step *step = context;
    const tw_sgd_attributes *attributes = step->attributes;
    tw_value *direction = update->gradient;
    if (attributes->weight_decay != 0)
        direction = tw_add(direction, tw_scale(update->weights, attributes->weight_decay));
    if (attributes->momentum != 0) {
        tw_value *velocity = tw_add(tw_scale(update->states[0], attributes->momentum), direction);
        update->states[0] = velocity;
        direction = attributes->nesterov
                        ? tw_add(direction, tw_scale(velocity, attributes->momentum))
                        : velocity;
    }
    update->weights = tw_subtract(update->weights, tw_multiply(step->rate, direction));
}

static void decompose_sgd(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    sgd_step step = {node->attributes, inputs[TW_OPTIMIZER_LEARNING_RATE]};
    tw_optimizer_decompose(node, inputs, outputs, update_with_sgd, &step);
}

const tw_op tw_op_sgd = {
    .name = TW_OP_SGD,
    .level = TW_COMPOSITE,
    .infer = infer_sgd,
    .backward_only = true,
    .may_overwrite = tw_optimizer_may_overwrite,
    .decompose = decompose_sgd,
    .describe = tw_describe_sgd,
};

void tw_sgd(const tw_update_scalars *scalars, const tw_sgd_attributes *attributes,
            tw_update *updates, size_t count)
{
    tw_optimizer_apply(&tw_op_sgd, attributes, sizeof *attributes, state_count(attributes), scalars,
                       updates, count);
}
