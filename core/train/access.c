/* Reading and writing weights and gradients, and reading the optimizer's state. */
#include "core/base/text.h"
#include "core/train/spread.h"
#include "core/train/weight_files.h"

/* The weights that a call names: one, or each parameter. */
typedef struct selection {
    tw_weight *first, *end;
    bool only_parameters;
    tw_quantity quantity;
} selection;

static bool is_parameter(const tw_weight *weight)
{
    return weight->choice.role == TW_ROLE_PARAMETER;
}

const tw_tensor *tw_trainer_parameter(const tw_trainer *trainer, size_t index)
{
    if (!trainer || index >= trainer->state.weights.descriptions.count)
        return NULL;
    return &trainer->state.weights.descriptions.items[index];
}

static bool is_moment(tw_quantity quantity)
{
    return quantity == TW_FIRST_MOMENTS || quantity == TW_SECOND_MOMENTS;
}

const tw_tensor *tw_trainer_weight(const tw_trainer *trainer, size_t index)
{
    if (!trainer || index >= trainer->state.weights.stored.count)
        return NULL;
    return &trainer->state.weights.stored.items[index];
}

static tw_status find_weight(tw_weights *weights, const char *name, tw_weight **out_weight)
{
    const tw_model *model = weights->model;
    const tw_initializer *found = tw_map_find_name(&model->initializers_by_name, name);
    if (found) {
        *out_weight = &weights->items[found - model->initializers.items];
        return NULL;
    }
    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < weights->count; i++)
        tw_suggestion_offer(&suggestion, weights->items[i].initializer->tensor.name);
    return tw_fail(TW_NOT_FOUND, "%s has no weight '%s'; the nearest is '%s'", model->source, name,
                   suggestion.nearest ? suggestion.nearest : "");
}

static tw_status select_one(tw_weights *weights, const char *name, selection *chosen)
{
    tw_weight *weight = NULL;
    TW_TRY(find_weight(weights, name, &weight));
    if (weight->choice.role == TW_ROLE_TIED)
        return tw_fail(TW_INVALID_ARGUMENT, "'%s' is tied to '%s'; use that name", name,
                       weights->items[weight->choice.owner].initializer->tensor.name);
    if (weight->choice.role == TW_ROLE_CONSTANT)
        return tw_fail(TW_INVALID_ARGUMENT, "'%s' is a constant: %s", name, weight->choice.reason);
    if (chosen->quantity == TW_GRADIENTS && !is_parameter(weight))
        return tw_fail(TW_INVALID_ARGUMENT, "'%s' is not trained, so it has no gradient", name);
    *chosen = (selection){weight, weight + 1, false, chosen->quantity};
    return NULL;
}

/* NULL if the selection passes over this weight. */
static tw_variable *variable_of(const selection *chosen, tw_weight *weight)
{
    if (chosen->only_parameters && !is_parameter(weight))
        return NULL;
    if (is_moment(chosen->quantity))
        return &weight->states[chosen->quantity - TW_FIRST_MOMENTS];
    return chosen->quantity == TW_GRADIENTS ? &weight->pending : &weight->variable;
}

/* A weight that has been dealt out is read and written whole. */
static size_t bytes_of(const tw_weight *weight)
{
    return tw_shape_bytes(weight->initializer->tensor.shape, weight->variable.dtype);
}

static tw_status read_whole(const tw_trainer *trainer, const tw_weight *weight,
                            const tw_variable *variable, void *buffer)
{
    if (!tw_is_dealt_out(trainer, weight) && !tw_holds_piece(trainer, weight, variable))
        return tw_variable_read(variable, buffer);
    tw_status status =
        tw_gather_whole(trainer, weight, variable, tw_trainer_writes(trainer) ? buffer : NULL);
    TW_TRY(tw_world_agree_on(trainer->world, "reading a weight", status));
    return tw_world_broadcast(trainer->world, "a weight", buffer, bytes_of(weight), 0);
}

static tw_status require_moment(const tw_trainer *trainer, const tw_weight *weight,
                                tw_quantity quantity)
{
    const tw_training_state *state = &trainer->state;
    const char *name = weight->initializer->tensor.name;
    size_t moment = (size_t)(quantity - TW_FIRST_MOMENTS);
    size_t index = (size_t)(weight - state->weights.items);
    if (!is_parameter(weight) || moment >= tw_optimizer_state_count(&state->optimizer, index))
        return tw_fail(TW_NOT_FOUND, "the optimizer keeps no moment %zu for '%s'", moment + 1,
                       name);
    if (state->team.spans_ranks && state->team.splits_state)
        return tw_fail(TW_UNSUPPORTED, "with zero-stage, the optimizer's state for a model that "
                                       "spans ranks can be read only from a checkpoint");
    return NULL;
}

static tw_status select_weights(tw_trainer *trainer, tw_quantity quantity, const char *name,
                                size_t bytes, selection *out_selection)
{
    tw_weights *weights = &trainer->state.weights;
    *out_selection = (selection){weights->items, weights->items + weights->count, true, quantity};
    if (quantity != TW_WEIGHTS && quantity != TW_GRADIENTS && !is_moment(quantity))
        return tw_fail(TW_INVALID_ARGUMENT, "%d is no tw_quantity", (int)quantity);
    if (quantity == TW_GRADIENTS && tw_team_divides_model(&trainer->state.team))
        return tw_fail(TW_UNSUPPORTED, "under tensor or pipeline parallelism, no rank has whole "
                                       "gradients to read or write");
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    if (name)
        TW_TRY(select_one(weights, name, out_selection));

    size_t expected = 0;
    for (tw_weight *weight = out_selection->first; weight < out_selection->end; weight++) {
        if (!variable_of(out_selection, weight))
            continue;
        if (is_moment(quantity))
            TW_TRY(require_moment(trainer, weight, quantity));
        expected += bytes_of(weight);
    }
    if (bytes != expected)
        return tw_fail(TW_INVALID_ARGUMENT, "the buffer for %s has %zu bytes, expected %zu",
                       name ? name : "all parameters", bytes, expected);
    return NULL;
}

tw_status tw_trainer_get(tw_trainer *trainer, tw_quantity quantity, const char *name, void *buffer,
                         size_t bytes)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(buffer);
    selection chosen;
    TW_TRY(select_weights(trainer, quantity, name, bytes, &chosen));

    char *next = buffer;
    for (tw_weight *weight = chosen.first; weight < chosen.end; weight++) {
        const tw_variable *variable = variable_of(&chosen, weight);
        if (!variable)
            continue;
        TW_TRY(read_whole(trainer, weight, variable, next));
        next += bytes_of(weight);
    }
    return NULL;
}

tw_status tw_trainer_set(tw_trainer *trainer, tw_quantity quantity, const char *name,
                         const void *buffer, size_t bytes)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(buffer);
    if (is_moment(quantity))
        return tw_fail(TW_INVALID_ARGUMENT, "only a checkpoint can set the optimizer's state");
    selection chosen;
    TW_TRY(select_weights(trainer, quantity, name, bytes, &chosen));
    if (quantity == TW_WEIGHTS)
        trainer->steps.awaiting_backward = NULL;
    else
        trainer->window.has_gradients = true;

    const char *next = buffer;
    for (tw_weight *weight = chosen.first; weight < chosen.end; weight++) {
        tw_variable *variable = variable_of(&chosen, weight);
        if (!variable)
            continue;
        TW_TRY(tw_is_dealt_out(trainer, weight)
                   ? tw_write_part(trainer, weight, variable, variable->dtype, next)
                   : tw_variable_write(variable, trainer->arena.context, next));
        trainer->window.reached[weight - trainer->state.weights.items] |= quantity == TW_GRADIENTS;
        next += bytes_of(weight);
    }
    return NULL;
}
