#include "core/step/update.h"

#include <math.h>

/* PyTorch's, which keeps a zero norm from being divided by. */
static const double CLIPPING_EPSILON = 1e-6;

static tw_graph *start_segment(const tw_update_request *request)
{
    tw_graph *graph = request->rates->graph;
    graph->site.segment = TW_UPDATE;
    graph->site.origin = "the update";
    return graph;
}

/* A variable that accompanies another and is shaped like it. */
static tw_value *companion(const tw_value *of, const char *suffix, tw_variable *storage)
{
    const char *name = tw_graph_format(of->graph, "%s.%s", of->name, suffix);
    return tw_graph_variable(of->graph, name, of->dtype, of->shape, storage);
}

/* The variable of a running statistic, or NULL for any other weight. */
static tw_value *statistic_of(const tw_update_request *request, size_t index)
{
    tw_value *value = request->values.initializers[index];
    bool is_statistic = request->weights->items[index].choice.role == TW_ROLE_STATISTIC;
    return is_statistic && value->kind == TW_VALUE_VARIABLE ? value : NULL;
}

static tw_value *checks_pass(tw_graph *graph)
{
    tw_value *pass = tw_integer(graph, TW_BOOL, 1);
    tw_value *no_offender = tw_integer(graph, TW_I64, TW_NO_OFFENDER);
    for (size_t i = 0; i < graph->checks.count; i++)
        pass = tw_and(pass, tw_equal(graph->checks.items[i].offender, no_offender));
    return pass;
}

static tw_value *is_finite(tw_value *x)
{
    return tw_less(tw_unary(TW_EW_ABS, x), tw_like(x, INFINITY));
}

/* ---- Committing ---- */

/* Of those among count gradients that exist, and without the loss scale. */
static tw_value *true_norm(tw_value *const *gradients, size_t count, tw_value *loss_scale)
{
    tw_graph *graph = loss_scale->graph;
    tw_value **present = tw_graph_allocate(graph, count, sizeof(tw_value *));
    size_t present_count = 0;
    for (size_t i = 0; present && i < count; i++)
        if (gradients[i])
            present[present_count++] = gradients[i];
    tw_value *norm = tw_gradient_norm(graph, present, present_count);
    return tw_divide(tw_cast(norm, loss_scale->dtype), loss_scale);
}

static tw_value *gradient_factor(tw_value *norm, tw_value *loss_scale, double largest_norm)
{
    tw_value *factor = tw_reciprocal(loss_scale);
    if (largest_norm == 0)
        return factor;
    tw_value *clipping = tw_divide(tw_like(norm, largest_norm), tw_offset(norm, CLIPPING_EPSILON));
    return tw_multiply(factor, tw_minimum(clipping, tw_like(norm, 1)));
}

static void update_weight(const tw_update_request *request, size_t index, tw_value *gradient,
                          tw_update_scalars scalars)
{
    tw_value *parameter = request->values.parameters[index];
    tw_graph *graph = parameter->graph;
    graph->site.origin = tw_graph_format(graph, "the update of '%s'", parameter->name);
    scalars.learning_rate = tw_cast(scalars.learning_rate, parameter->dtype);
    scalars.gradient_scale = tw_cast(scalars.gradient_scale, parameter->dtype);

    size_t count = tw_optimizer_state_count(request->optimizer, index);
    tw_value *states[TW_MAX_OPTIMIZER_STATES];
    tw_update update = {.gradient = gradient, .weights = parameter};
    for (size_t i = 0; i < count; i++) {
        const char *suffix = tw_graph_format(graph, "moment%zu", i + 1);
        states[i] = companion(parameter, suffix, &request->weights->items[index].states[i]);
        update.states[i] = states[i];
    }

    tw_optimizer_update(request->optimizer, index, scalars, &update);
    tw_graph_assign(parameter, update.weights);
    for (size_t i = 0; i < count; i++)
        tw_graph_assign(states[i], update.states[i]);
}

static void commit(const tw_update_request *request, tw_value *loss, tw_value *const *gradients,
                   tw_value *loss_scale)
{
    tw_graph *graph = loss->graph;
    const tw_settings *settings = request->optimizer->settings;
    size_t count = request->weights->count;

    tw_value *norm = true_norm(gradients, count, loss_scale);
    tw_update_scalars scalars = {
        .gate = tw_and(tw_and(is_finite(loss), is_finite(norm)), checks_pass(graph)),
        .learning_rate = request->rates,
        .gradient_scale = gradient_factor(norm, loss_scale, settings->max_grad_norm),
        .step = request->update_number,
    };
    tw_graph_add_result(scalars.gate);
    tw_graph_add_result(norm);
    for (size_t i = 0; settings->gradient_norms && i < count; i++)
        if (request->values.parameters[i])
            tw_graph_add_result(true_norm(&gradients[i], 1, loss_scale));

    for (size_t i = 0; i < graph->assigned.count; i++) {
        tw_value *statistic = graph->assigned.items[i];
        tw_graph_assign(statistic, tw_select(scalars.gate, statistic->assigned, statistic));
    }
    for (size_t i = 0; i < count; i++)
        if (request->values.parameters[i] && gradients[i])
            update_weight(request, i, gradients[i], scalars);
}

void tw_commit_step(const tw_update_request *request, tw_value *loss, tw_value *const *gradients)
{
    start_segment(request);
    commit(request, loss, gradients, request->loss_scale);
}

void tw_commit_window(const tw_update_request *request, tw_value *loss, const bool *reached)
{
    tw_graph *graph = start_segment(request);
    tw_weights *weights = request->weights;
    tw_value **gradients = tw_graph_allocate(graph, weights->count, sizeof(tw_value *));
    if (!gradients)
        return;
    for (size_t i = 0; i < weights->count; i++)
        if (reached[i])
            gradients[i] =
                companion(request->values.parameters[i], "gradient", &weights->items[i].pending);

    tw_continue_statistics(request);
    commit(request, loss, gradients, tw_like(request->loss_scale, 1));
    graph->site.origin = "the update";
    for (size_t i = 0; i < weights->count; i++)
        if (gradients[i])
            tw_graph_assign(gradients[i], tw_zeros_like(gradients[i]));
}

/* ---- Accumulating ---- */

void tw_continue_statistics(const tw_update_request *request)
{
    for (size_t i = 0; i < request->weights->count; i++) {
        tw_value *statistic = statistic_of(request, i);
        if (!statistic)
            continue;
        tw_value *pending = companion(statistic, "pending", &request->weights->items[i].pending);
        request->values.pending[i] = pending;
        tw_graph_assign(statistic, tw_select(request->window_open, pending, statistic));
    }
}

void tw_accumulate(const tw_update_request *request, tw_value *const *gradients)
{
    tw_graph *graph = start_segment(request);
    tw_value *gate = checks_pass(graph);
    tw_value *unscale = tw_reciprocal(request->loss_scale);

    /* What was assigned to the statistics goes to their pending copies instead. */
    graph->assigned.count = 0;
    for (size_t i = 0; i < request->weights->count && !tw_graph_failed(graph); i++) {
        tw_value *statistic = statistic_of(request, i);
        if (statistic) {
            tw_value *pending = request->values.pending[i];
            tw_graph_assign(pending, tw_select(gate, statistic->assigned, pending));
            statistic->assigned = NULL;
        } else if (gradients[i]) {
            tw_value *sum = companion(request->values.parameters[i], "gradient",
                                      &request->weights->items[i].pending);
            tw_value *added = tw_multiply(gradients[i], tw_cast(unscale, sum->dtype));
            tw_graph_assign(sum, tw_select(gate, tw_add(sum, added), sum));
        }
    }
}
