#include "core/train/update.h"

#include <math.h>

static tw_value *step_is_sound(tw_graph *graph, tw_value *loss)
{
    tw_value *sound = tw_less(tw_unary(TW_EW_ABS, loss), tw_like(loss, INFINITY));
    tw_value *no_offender = tw_integer(graph, TW_I64, TW_NO_OFFENDER);
    for (size_t i = 0; i < graph->checks.count; i++)
        sound = tw_and(sound, tw_equal(graph->checks.items[i].offender, no_offender));
    return sound;
}

static void gate_assignments(tw_graph *graph, tw_value *gate)
{
    for (size_t i = 0; i < graph->assigned.count; i++) {
        tw_value *variable = graph->assigned.items[i];
        tw_graph_assign(variable, tw_select(gate, variable->assigned, variable));
    }
}

static size_t state_count(const tw_settings *settings)
{
    if (settings->optimizer != TW_SGD)
        return 2;
    return settings->momentum != 0 ? 1 : 0;
}

static void apply_optimizer(const tw_settings *settings, const tw_update_scalars *scalars,
                            tw_update *update)
{
    if (settings->optimizer == TW_SGD) {
        tw_sgd_attributes sgd = {settings->momentum, settings->weight_decay, settings->nesterov};
        tw_sgd(scalars, &sgd, update, 1);
        return;
    }
    tw_adam_attributes adam = {
        .beta1 = settings->beta1,
        .beta2 = settings->beta2,
        .epsilon = settings->epsilon,
        .weight_decay = settings->weight_decay,
        .decay = settings->optimizer == TW_ADAMW ? TW_ADAM_DECAY_WEIGHTS : TW_ADAM_DECAY_GRADIENT,
    };
    tw_adam(scalars, &adam, update, 1);
}

static void update_weight(const tw_update_request *request, size_t index, tw_update_scalars scalars)
{
    tw_value *parameter = request->parameters[index];
    tw_graph *graph = parameter->graph;
    graph->site.origin = tw_graph_format(graph, "the update of '%s'", parameter->name);
    scalars.learning_rate = tw_cast(scalars.learning_rate, parameter->dtype);
    scalars.gradient_scale = tw_like(parameter, 1);

    size_t count = state_count(request->settings);
    tw_value *states[TW_MAX_OPTIMIZER_STATES];
    tw_update update = {.gradient = request->gradients[index], .weights = parameter};
    for (size_t i = 0; i < count; i++) {
        const char *name = tw_graph_format(graph, "%s.state%zu", parameter->name, i);
        states[i] = tw_graph_variable(graph, name, parameter->dtype, parameter->shape,
                                      &request->weights->items[index].states[i]);
        update.states[i] = states[i];
    }

    apply_optimizer(request->settings, &scalars, &update);
    tw_graph_assign(parameter, update.weights);
    for (size_t i = 0; i < count; i++)
        tw_graph_assign(states[i], update.states[i]);
}

void tw_append_update(tw_graph *graph, const tw_update_request *request)
{
    graph->site.segment = TW_UPDATE;
    graph->site.origin = "the update";

    tw_value *count =
        tw_graph_variable(graph, "update count", TW_I64, TW_SCALAR_SHAPE, request->update_count);
    tw_update_scalars scalars = {
        .gate = step_is_sound(graph, request->loss),
        .learning_rate = request->learning_rate,
        .step = tw_offset(count, 1),
    };
    tw_graph_assign(count, scalars.step);
    gate_assignments(graph, scalars.gate);

    for (size_t i = 0; i < request->weights->count; i++)
        if (request->gradients[i])
            update_weight(request, i, scalars);
}
