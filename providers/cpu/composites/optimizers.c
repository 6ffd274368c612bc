/* SGD, Adam and LAMB. The tasks are blocks of all parameters, end to end, so that threads get equal
 * shares whatever the parameters' sizes.
 *
 * The states of a weight that gets no gradient, such as a rare word's, decay through the subnormals
 * or come to rest there, so the arithmetic flushes them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "composites/blocks.h"
#include "kernels.h"
#include "subnormals.h"
#include "vector/vectors.h"
#include "walk.h"

typedef enum algorithm {
    SGD,
    ADAM,
    LAMB,
} algorithm;

typedef struct optimizer_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    algorithm algorithm;
    union {
        tw_sgd_attributes sgd;
        tw_adam_attributes adam;
        tw_lamb_attributes lamb;
    };
    size_t outputs_each; /* the weights and the states */
    size_t input_count;
    tw_cpu_blocked_tensor parameters[];
} optimizer_plan;

/* Each parameter has one more input than it has outputs: its gradient. */
static size_t parameter_count(const tw_node_view *node)
{
    return node->input_count - TW_OPTIMIZER_SCALAR_COUNT - node->output_count;
}

static size_t gradient_input(size_t parameter, size_t outputs_each)
{
    return TW_OPTIMIZER_SCALAR_COUNT + parameter * (outputs_each + 1);
}

static tw_cpu_step sgd_step(const tw_sgd_attributes *attributes, double rate)
{
    return (tw_cpu_step){
        .gradient_decay = (float)attributes->weight_decay,
        .rate = (float)rate,
        .momentum = (float)attributes->momentum,
        .nesterov = attributes->nesterov != 0,
    };
}

/* The corrections fade with time, so an endlessly late update has none. */
static double number_to_correct_for(double number, bool bias_correction)
{
    return bias_correction ? number : INFINITY;
}

static tw_cpu_step moment_step(double beta1, double beta2, double epsilon, double number)
{
    return (tw_cpu_step){
        .beta1 = (float)beta1,
        .one_minus_beta1 = (float)(1 - beta1),
        .beta2 = (float)beta2,
        .one_minus_beta2 = (float)(1 - beta2),
        .root_correction = (float)(1 / sqrt(1 - pow(beta2, number))),
        .epsilon = (float)epsilon,
    };
}

static tw_cpu_step adam_step(const tw_adam_attributes *attributes, double rate, double number)
{
    number = number_to_correct_for(number, attributes->bias_correction);
    bool decays_weights = attributes->decay != TW_ADAM_DECAY_GRADIENT;
    double weight_factor = decays_weights ? 1 - rate * attributes->weight_decay : 1;
    tw_cpu_step step =
        moment_step(attributes->beta1, attributes->beta2, attributes->epsilon, number);
    step.gradient_decay = decays_weights ? 0 : (float)attributes->weight_decay;
    step.weight_factor = (float)weight_factor;
    if (attributes->decay == TW_ADAM_DECAY_UPDATED_WEIGHTS) {
        /* Decaying afterwards shrinks the update along with the weights. */
        rate *= weight_factor * sqrt(1 - pow(attributes->beta2, number));
        step.root_correction = 1;
    }
    step.rate = (float)(rate / (1 - pow(attributes->beta1, number)));
    return step;
}

static tw_cpu_step lamb_step(const tw_lamb_attributes *attributes, double rate, double number)
{
    number = number_to_correct_for(number, attributes->bias_correction);
    tw_cpu_step step =
        moment_step(attributes->beta1, attributes->beta2, attributes->epsilon, number);
    step.first_correction = (float)(1 / (1 - pow(attributes->beta1, number)));
    step.direction_decay = (float)attributes->weight_decay;
    step.rate = (float)rate;
    return step;
}

static tw_cpu_step read_step(const tw_cpu_share *share)
{
    const optimizer_plan *plan = share->plan;
    double rate = *(const float *)share->operands[TW_OPTIMIZER_LEARNING_RATE];
    double number = (double)*(const int64_t *)share->operands[TW_OPTIMIZER_STEP];
    tw_cpu_step step;
    if (plan->algorithm == SGD)
        step = sgd_step(&plan->sgd, rate);
    else if (plan->algorithm == ADAM)
        step = adam_step(&plan->adam, rate, number);
    else
        step = lamb_step(&plan->lamb, rate, number);
    step.gradient_scale = *(const float *)share->operands[TW_OPTIMIZER_GRADIENT_SCALE];
    return step;
}

static bool is_open(const tw_cpu_share *share)
{
    return *(const uint8_t *)share->operands[TW_OPTIMIZER_GATE];
}

static tw_cpu_update locate(const tw_cpu_share *share, tw_cpu_block block)
{
    const optimizer_plan *plan = share->plan;
    void *const *inputs = share->operands + gradient_input(block.tensor, plan->outputs_each);
    void *const *outputs = share->operands + plan->input_count + block.tensor * plan->outputs_each;
    tw_cpu_update update = {.count = block.count,
                            .gradient = (const float *)inputs[0] + block.first};
    for (size_t i = 0; i < plan->outputs_each; i++) {
        update.old[i] = (const float *)inputs[1 + i] + block.first;
        update.updated[i] = (float *)outputs[i] + block.first;
    }
    return update;
}

/* ---- LAMB's first two passes. Scratch holds the squares of each block. ---- */

static void update_moments(const tw_cpu_share *share)
{
    const optimizer_plan *plan = share->plan;
    if (!is_open(share))
        return;
    tw_cpu_step step = read_step(share);
    tw_cpu_squares *squares = share->scratch;
    tw_cpu_float_mode mode = tw_cpu_flush_subnormals();
    tw_cpu_block block = {0};
    for (int64_t index = share->begin; index < share->end; index++) {
        block = tw_cpu_block_at(plan->parameters, index, block.tensor);
        tw_cpu_update update = locate(share, block);
        squares[index] = plan->vectors->lamb_moments(&step, &update);
    }
    tw_cpu_restore_float_mode(mode);
}

/* Leaves each parameter's totals in the place of its first block. A task is one parameter. */
static void total_squares(const tw_cpu_share *share)
{
    const optimizer_plan *plan = share->plan;
    if (!is_open(share))
        return;
    tw_cpu_squares *squares = share->scratch;
    for (int64_t parameter = share->begin; parameter < share->end; parameter++) {
        tw_cpu_range blocks = plan->parameters[parameter].blocks;
        for (int64_t index = blocks.begin + 1; index < blocks.end; index++) {
            squares[blocks.begin].weights += squares[index].weights;
            squares[blocks.begin].direction += squares[index].direction;
        }
    }
}

static double trust_ratio(const tw_cpu_share *share, size_t parameter)
{
    const optimizer_plan *plan = share->plan;
    const tw_cpu_squares *squares = share->scratch;
    tw_cpu_squares totals = squares[plan->parameters[parameter].blocks.begin];
    if (totals.weights == 0 || totals.direction == 0)
        return 1;
    double ratio = sqrt(totals.weights / totals.direction);
    if (ratio < plan->lamb.ratio_min)
        return plan->lamb.ratio_min;
    return ratio > plan->lamb.ratio_max ? plan->lamb.ratio_max : ratio;
}

/* ---- The pass that changes the weights ---- */

static void carry_over(const optimizer_plan *plan, const tw_cpu_update *update)
{
    for (size_t i = 0; i < plan->outputs_each; i++) {
        if (update->updated[i] != update->old[i])
            memcpy(update->updated[i], update->old[i], update->count * sizeof(float));
    }
}

static void update_block(const tw_cpu_share *share, tw_cpu_step step, tw_cpu_block block)
{
    const optimizer_plan *plan = share->plan;
    tw_cpu_update update = locate(share, block);
    if (!is_open(share)) {
        carry_over(plan, &update);
    } else if (plan->algorithm == LAMB) {
        step.rate = (float)(step.rate * trust_ratio(share, block.tensor));
        plan->vectors->lamb_weights(&step, &update);
    } else if (plan->algorithm == ADAM) {
        plan->vectors->adam(&step, &update);
    } else if (plan->outputs_each > 1) {
        plan->vectors->sgd_with_momentum(&step, &update);
    } else {
        plan->vectors->sgd(&step, &update);
    }
}

static void update_weights(const tw_cpu_share *share)
{
    const optimizer_plan *plan = share->plan;
    tw_cpu_step step = read_step(share);
    tw_cpu_float_mode mode = tw_cpu_flush_subnormals();
    tw_cpu_block block = {0};
    for (int64_t index = share->begin; index < share->end; index++) {
        block = tw_cpu_block_at(plan->parameters, index, block.tensor);
        update_block(share, step, block);
    }
    tw_cpu_restore_float_mode(mode);
}

/* ---- Planning ---- */

static bool supports_layouts(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    size_t outputs_each = node->output_count / parameter_count(node);
    for (size_t output = 0; output < node->output_count; output++) {
        size_t parameter = output / outputs_each;
        const tw_layout *gradient = &node->inputs[gradient_input(parameter, outputs_each)];
        const tw_layout *old = gradient + 1 + output % outputs_each;
        if (!tw_cpu_is_packed_like(gradient, gradient) || !tw_cpu_is_packed_like(old, gradient) ||
            !tw_cpu_is_packed_like(&node->outputs[output], gradient))
            return tw_cpu_decline(out_reason,
                                  "the operands of parameter %zu have gaps or differ in layout",
                                  parameter);
    }
    return tw_cpu_supports_f32(device, node, out_reason);
}

static bool supports_adam(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    int64_t decay = ((const tw_adam_attributes *)node->attributes)->decay;
    if (decay < TW_ADAM_DECAY_GRADIENT || decay > TW_ADAM_DECAY_UPDATED_WEIGHTS)
        return tw_cpu_decline(out_reason, "weight decay of kind %lld is unknown", (long long)decay);
    return supports_layouts(device, node, out_reason);
}

static void read_attributes(optimizer_plan *plan, const tw_node_view *node)
{
    if (strcmp(node->op, TW_OP_SGD) == 0) {
        plan->algorithm = SGD;
        plan->sgd = *(const tw_sgd_attributes *)node->attributes;
    } else if (strcmp(node->op, TW_OP_ADAM) == 0) {
        plan->algorithm = ADAM;
        plan->adam = *(const tw_adam_attributes *)node->attributes;
    } else {
        plan->algorithm = LAMB;
        plan->lamb = *(const tw_lamb_attributes *)node->attributes;
    }
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    size_t count = parameter_count(node);
    optimizer_plan *plan = calloc(1, sizeof *plan + count * sizeof plan->parameters[0]);
    if (!plan)
        return tw_cpu_out_of_memory(out_error);
    plan->vectors = tw_cpu_vectors_of(device);
    plan->input_count = node->input_count;
    plan->outputs_each = node->output_count / count;
    read_attributes(plan, node);

    tw_cpu_blocking blocking =
        tw_cpu_cut_into_blocks(plan->parameters, node->outputs, count, plan->outputs_each);
    int64_t element_cost = 1 + 2 * (int64_t)plan->outputs_each;
    tw_cpu_work blocks =
        tw_cpu_work_plan(device->threads, blocking.count, element_cost * blocking.mean_size);
    plan->schedule.passes[2] = (tw_cpu_pass){update_weights, blocks};
    *out_scratch_bytes = 0;
    if (plan->algorithm == LAMB) {
        tw_cpu_work parameters =
            tw_cpu_work_plan(device->threads, (int64_t)count, blocking.count / (int64_t)count);
        plan->schedule.passes[0] = (tw_cpu_pass){update_moments, blocks};
        plan->schedule.passes[1] = (tw_cpu_pass){total_squares, parameters};
        *out_scratch_bytes = blocking.count * sizeof(tw_cpu_squares);
    }
    *out_kernel = (tw_kernel *)plan;
    return TW_OK;
}

const tw_kernel_def tw_cpu_sgd = TW_CPU_KERNEL(TW_OP_SGD, supports_layouts, prepare);
const tw_kernel_def tw_cpu_adam = TW_CPU_KERNEL(TW_OP_ADAM, supports_adam, prepare);
const tw_kernel_def tw_cpu_lamb = TW_CPU_KERNEL(TW_OP_LAMB, supports_layouts, prepare);
