#include "core/step/weights.h"

#include "core/shard/whole.h"

/* Constants above this size are shared by all plans instead of being copied into each. */
enum {
    MOST_COPIED_BYTES = 16 * 1024
};

static void create_weight(const tw_model *model, const tw_initializer *initializer,
                          tw_choice choice, tw_weight *out_weight)
{
    const tw_tensor *tensor = &initializer->tensor;
    bool is_parameter = choice.role == TW_ROLE_PARAMETER;
    tw_variable zeros = {
        .dtype = is_parameter ? tw_dtype_accumulator(tensor->dtype) : tensor->dtype,
        .shape = tensor->shape,
    };
    tw_weight weight = {.initializer = initializer, .choice = choice, .variable = zeros};
    weight.whole_shape = tensor->shape;
    zeros.leader = &out_weight->variable;
    for (size_t state = 0; state < TW_MAX_OPTIMIZER_STATES; state++)
        weight.states[state] = zeros;
    weight.pending = zeros;
    weight.variable.initial = tensor->data;
    weight.variable.initial_dtype = tensor->dtype;
    weight.variable.initial_file = tw_model_mapping(model, initializer);
    *out_weight = weight;
}

tw_status tw_weights_create(tw_model *model, const tw_parameter_options *options, int64_t seed,
                            tw_arena *arena, tw_weights *out_weights)
{
    *out_weights = (tw_weights){0};
    tw_parameters *parameters = &out_weights->parameters;
    TW_TRY(tw_parameters_choose(model, options, seed, arena, parameters));
    out_weights->model = parameters->model;

    size_t count = parameters->model->initializers.count;
    out_weights->items = tw_arena_allocate(arena, count, sizeof(tw_weight));
    if (!out_weights->items)
        return tw_out_of_memory();
    out_weights->count = count;
    for (size_t i = 0; i < count; i++) {
        const tw_initializer *initializer = &parameters->model->initializers.items[i];
        create_weight(parameters->model, initializer, parameters->choices[i],
                      &out_weights->items[i]);
        /* Choosing has read it, and a tied one is never read again. */
        tw_model_evict(parameters->model, initializer);
    }

    for (size_t i = 0; i < count; i++) {
        const tw_weight *weight = &out_weights->items[i];
        tw_tensor kept = {weight->initializer->tensor.name, weight->variable.dtype,
                          weight->variable.shape, NULL};
        if (weight->choice.role == TW_ROLE_PARAMETER &&
            !TW_APPEND(arena, &out_weights->descriptions, kept))
            return tw_out_of_memory();
        if (tw_weight_is_stored(weight) && !TW_APPEND(arena, &out_weights->stored, kept))
            return tw_out_of_memory();
    }
    return NULL;
}

bool tw_weight_is_stored(const tw_weight *weight)
{
    return weight->choice.role != TW_ROLE_CONSTANT && weight->choice.role != TW_ROLE_TIED;
}

void tw_weights_release(tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++) {
        tw_variable_release(&weights->items[i].variable);
        tw_variable_release(&weights->items[i].pending);
        for (size_t state = 0; state < TW_MAX_OPTIMIZER_STATES; state++)
            tw_variable_release(&weights->items[i].states[state]);
    }
    tw_parameters_release(&weights->parameters);
}

void tw_weights_report(tw_weights *weights)
{
    const tw_remarks *remarks = &weights->parameters.remarks;
    for (size_t i = 0; i < remarks->count && !weights->reported; i++)
        tw_log(weights->model->context, remarks->items[i].level, "%s", remarks->items[i].message);
    weights->reported = true;
}

size_t tw_weights_trained_count(const tw_weights *weights)
{
    size_t count = 0;
    for (size_t i = 0; i < weights->count; i++)
        count += weights->items[i].has_gradient;
    return count;
}

/* ---- In a graph ---- */

static tw_value *declare(tw_weight *weight, tw_graph *graph)
{
    const tw_tensor *tensor = &weight->initializer->tensor;
    tw_variable *variable = &weight->variable;
    if (weight->choice.role != TW_ROLE_CONSTANT)
        return tw_graph_variable(graph, tensor->name, variable->dtype, variable->shape, variable);

    tw_value *constant =
        tw_graph_borrow_constant(graph, tensor->dtype, tensor->shape, tensor->data);
    if (tw_variable_bytes(variable) > MOST_COPIED_BYTES && !tw_graph_failed(graph))
        constant->variable = variable;
    return constant;
}

/* The weight as the model's nodes read it, from what its owner stores. */
static tw_value *present(const tw_weight *weight, tw_value *stored)
{
    const tw_tensor *tensor = &weight->initializer->tensor;
    tw_value *value = tw_cast(stored, tensor->dtype);
    if (weight->choice.transposed)
        value = tw_swap_axes(value, 0, 1);
    value = tw_reshape(value, tensor->shape);
    /* Batch norm updates only the statistics that it is given as variables. */
    return weight->choice.role == TW_ROLE_FROZEN_STATISTIC ? tw_stop_gradient(value) : value;
}

tw_weight_values tw_weights_declare(tw_weights *weights, bool hides_cuts, tw_graph *graph)
{
    tw_value **stored = tw_graph_allocate(graph, weights->count, sizeof(tw_value *));
    tw_weight_values values = {
        .initializers = tw_graph_allocate(graph, weights->count, sizeof(tw_value *)),
        .parameters = tw_graph_allocate(graph, weights->count, sizeof(tw_value *)),
        .pending = tw_graph_allocate(graph, weights->count, sizeof(tw_value *)),
    };
    for (size_t i = 0; i < weights->count && !tw_graph_failed(graph); i++) {
        tw_weight *weight = &weights->items[i];
        if (weight->variable.dtype != TW_NO_DTYPE && weight->choice.role != TW_ROLE_TIED)
            stored[i] = declare(weight, graph);
        if (weight->choice.role == TW_ROLE_PARAMETER)
            values.parameters[i] = stored[i];
        if (hides_cuts && weight->sharding)
            stored[i] = tw_whole_of(stored[i], weight->sharding, weight->whole_shape);
    }
    for (size_t i = 0; i < weights->count && !tw_graph_failed(graph); i++) {
        const tw_weight *weight = &weights->items[i];
        tw_value *held = stored[weight->choice.owner];
        if (held)
            values.initializers[i] =
                tw_apply_gradient_stop(&weights->parameters.stops, weight->initializer->tensor.name,
                                       NULL, present(weight, held));
    }
    return values;
}

size_t tw_weight_of(const tw_weights *weights, const tw_value *variable)
{
    ptrdiff_t distance = (const char *)variable->variable - (const char *)weights->items;
    return (size_t)distance / sizeof(tw_weight);
}

void tw_weights_evict_originals(const tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[weights->items[i].choice.owner].variable.memory)
            tw_model_evict(weights->model, weights->items[i].initializer);
}
