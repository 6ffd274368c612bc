/* Adam and AdamW. */
#include <inttypes.h>
#include <math.h>

#include "ops/composites/optimizer.h"
#include "ops/rules.h"

enum {
    FIRST_MOMENT,
    SECOND_MOMENT,
    STATE_COUNT,
};

static void infer_adam(tw_node *node)
{
    const tw_adam_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, node->input_count, sizeof *attributes) ||
        !tw_expect_fraction(node, "beta1", attributes->beta1) ||
        !tw_expect_fraction(node, "beta2", attributes->beta2) ||
        !tw_expect_amount(node, "epsilon", attributes->epsilon) ||
        !tw_expect_amount(node, "the weight decay", attributes->weight_decay))
        return;
    if (attributes->decay == TW_ADAM_DECAY_GRADIENT || attributes->decay == TW_ADAM_DECAY_WEIGHTS)
        tw_optimizer_infer(node, STATE_COUNT);
    else
        tw_reject(node, "decay mode %" PRId64 " is unknown", attributes->decay);
}

/* What all parameters of one update share. */
typedef struct adam_step {
    const tw_adam_attributes *attributes;
    tw_value *corrected_rate;
    tw_value *root_correction; /* of the second moment */
    tw_value *weight_factor;   /* NULL unless the weights decay directly */
} adam_step;

static tw_value *moving_average(tw_value *average, tw_value *sample, double beta)
{
    return tw_add(tw_scale(average, beta), tw_scale(sample, 1 - beta));
}

static void update_with_adam(const void *context, tw_update *update)
{
    const adam_step *step = context;
    const tw_adam_attributes *attributes = step->attributes;
    tw_value *gradient = update->gradient;
    tw_value *weights = update->weights;
    if (step->weight_factor)
        weights = tw_multiply(weights, step->weight_factor);
    else if (attributes->weight_decay != 0)
        gradient = tw_add(gradient, tw_scale(weights, attributes->weight_decay));

    tw_value *first = moving_average(update->states[FIRST_MOMENT], gradient, attributes->beta1);
    tw_value *second =
        moving_average(update->states[SECOND_MOMENT], tw_square(gradient), attributes->beta2);
    tw_value *spread =
        tw_offset(tw_divide(tw_sqrt(second), step->root_correction), attributes->epsilon);

    update->states[FIRST_MOMENT] = first;
    update->states[SECOND_MOMENT] = second;
    update->weights =
        tw_subtract(weights, tw_multiply(step->corrected_rate, tw_divide(first, spread)));
}

/* 1 - beta^time, without the cancellation that a beta near 1 would cause. */
static tw_value *bias_correction(double beta, tw_value *time)
{
    return tw_negate(tw_unary(TW_EW_EXPM1, tw_scale(time, log(beta))));
}

static void decompose_adam(const tw_node *node, tw_value *const *inputs, tw_value **outputs)
{
    const tw_adam_attributes *attributes = node->attributes;
    tw_value *rate = inputs[TW_OPTIMIZER_LEARNING_RATE];
    tw_value *time = tw_cast(inputs[TW_OPTIMIZER_STEP], rate->dtype);
    adam_step step = {
        .attributes = attributes,
        .corrected_rate = tw_divide(rate, bias_correction(attributes->beta1, time)),
        .root_correction = tw_sqrt(bias_correction(attributes->beta2, time)),
    };
    if (attributes->decay == TW_ADAM_DECAY_WEIGHTS && attributes->weight_decay != 0)
        step.weight_factor = tw_offset(tw_scale(rate, -attributes->weight_decay), 1);
    tw_optimizer_decompose(node, inputs, outputs, update_with_adam, &step);
}

const tw_op tw_op_adam = {
    .name = TW_OP_ADAM,
    .level = TW_COMPOSITE,
    .infer = infer_adam,
    .backward_only = true,
    .may_overwrite = tw_optimizer_may_overwrite,
    .decompose = decompose_adam,
};

void tw_adam(const tw_update_scalars *scalars, const tw_adam_attributes *attributes,
             tw_update *updates, size_t count)
{
    tw_optimizer_apply(&tw_op_adam, attributes, sizeof *attributes, STATE_COUNT, scalars, updates,
                       count);
}
