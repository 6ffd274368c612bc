/* SGD and Adam. The tasks are the elements of all parameters, end to end, so that threads get equal
 * shares whatever the parameters' sizes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "vector/vectors.h"
#include "walk.h"

typedef struct optimizer_plan {
    tw_cpu_schedule schedule;
    tw_cpu_optimizer *update;
    bool is_adam;
    union {
        tw_sgd_attributes sgd;
        tw_adam_attributes adam;
    };
    size_t outputs_each; /* the weights and the states */
    size_t input_count, parameter_count;
    int64_t starts[]; /* each parameter's first task, and then the number of tasks */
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

static tw_cpu_step adam_step(const tw_adam_attributes *attributes, double rate, double number)
{
    bool decays_weights = attributes->decay == TW_ADAM_DECAY_WEIGHTS;
    return (tw_cpu_step){
        .gradient_decay = decays_weights ? 0 : (float)attributes->weight_decay,
        .weight_factor = decays_weights ? (float)(1 - rate * attributes->weight_decay) : 1,
        .rate = (float)(rate / (1 - pow(attributes->beta1, number))),
        .beta1 = (float)attributes->beta1,
        .one_minus_beta1 = (float)(1 - attributes->beta1),
        .beta2 = (float)attributes->beta2,
        .one_minus_beta2 = (float)(1 - attributes->beta2),
        .root_correction = (float)(1 / sqrt(1 - pow(attributes->beta2, number))),
        .epsilon = (float)attributes->epsilon,
    };
}

static tw_cpu_step read_step(const optimizer_plan *plan, void *const *operands)
{
    double rate = *(const float *)operands[TW_OPTIMIZER_LEARNING_RATE];
    double number = (double)*(const int64_t *)operands[TW_OPTIMIZER_STEP];
    tw_cpu_step step =
        plan->is_adam ? adam_step(&plan->adam, rate, number) : sgd_step(&plan->sgd, rate);
    step.gradient_scale = *(const float *)operands[TW_OPTIMIZER_GRADIENT_SCALE];
    return step;
}

static tw_cpu_update locate(const optimizer_plan *plan, void *const *operands, size_t parameter,
                            int64_t first, int64_t count)
{
    void *const *inputs = operands + gradient_input(parameter, plan->outputs_each);
    void *const *outputs = operands + plan->input_count + parameter * plan->outputs_each;
    tw_cpu_update update = {.count = count, .gradient = (const float *)inputs[0] + first};
    for (size_t i = 0; i < plan->outputs_each; i++) {
        update.old[i] = (const float *)inputs[1 + i] + first;
        update.updated[i] = (float *)outputs[i] + first;
    }
    return update;
}

static void carry_over(const optimizer_plan *plan, const tw_cpu_update *update)
{
    for (size_t i = 0; i < plan->outputs_each; i++) {
        if (update->updated[i] != update->old[i])
            memcpy(update->updated[i], update->old[i], update->count * sizeof(float));
    }
}

static void update_elements(const tw_cpu_share *share)
{
    const optimizer_plan *plan = share->plan;
    bool is_open = *(const uint8_t *)share->operands[TW_OPTIMIZER_GATE];
    tw_cpu_step step = read_step(plan, share->operands);

    for (size_t i = 0; i < plan->parameter_count && plan->starts[i] < share->end; i++) {
        int64_t begin = tw_cpu_max(share->begin, plan->starts[i]);
        int64_t end = tw_cpu_min(share->end, plan->starts[i + 1]);
        if (begin >= end)
            continue;
        tw_cpu_update update =
            locate(plan, share->operands, i, begin - plan->starts[i], end - begin);
        if (is_open)
            plan->update(&step, &update);
        else
            carry_over(plan, &update);
    }
}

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
    if (decay != TW_ADAM_DECAY_GRADIENT && decay != TW_ADAM_DECAY_WEIGHTS)
        return tw_cpu_decline(out_reason, "weight decay of kind %lld is unknown", (long long)decay);
    return supports_layouts(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    size_t count = parameter_count(node);
    optimizer_plan *plan = calloc(1, sizeof *plan + (count + 1) * sizeof plan->starts[0]);
    if (!plan)
        return tw_cpu_out_of_memory(out_error);
    plan->input_count = node->input_count;
    plan->parameter_count = count;
    plan->outputs_each = node->output_count / count;
    for (size_t i = 0; i < count; i++)
        plan->starts[i + 1] =
            plan->starts[i] + tw_cpu_count(&node->outputs[i * plan->outputs_each]);

    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    plan->is_adam = strcmp(node->op, TW_OP_ADAM) == 0;
    if (plan->is_adam) {
        plan->adam = *(const tw_adam_attributes *)node->attributes;
        plan->update = vectors->adam;
    } else {
        plan->sgd = *(const tw_sgd_attributes *)node->attributes;
        plan->update = plan->outputs_each > 1 ? vectors->sgd_with_momentum : vectors->sgd;
    }

    int64_t cost = 1 + 2 * (int64_t)plan->outputs_each;
    plan->schedule.passes[0] = (tw_cpu_pass){
        update_elements, tw_cpu_work_plan(device->threads, plan->starts[count], cost)};
    *out_scratch_bytes = 0;
    *out_kernel = (tw_kernel *)plan;
    return TW_OK;
}

const tw_kernel_def tw_cpu_sgd = TW_CPU_KERNEL(TW_OP_SGD, supports_layouts, prepare);
const tw_kernel_def tw_cpu_adam = TW_CPU_KERNEL(TW_OP_ADAM, supports_adam, prepare);
