#include "core/train/step.h"

#include "core/autodiff/autodiff.h"
#include "core/passes/lower.h"
#include "core/train/loss.h"
#include "core/train/loss_parts.h"
#include "core/train/update.h"

typedef struct step_builder {
    const tw_settings *settings;
    tw_training_state *state;
    const tw_step_request *request;
    const tw_model *model;
    tw_graph *graph;
    tw_weight_values weights;
    tw_value **outputs; /* the model's; NULL where not wanted */
    size_t loss_output;
    int64_t class_count;
} step_builder;

static tw_value *add_input(tw_graph *graph, const tw_tensor *tensor)
{
    return tw_graph_input(graph, tensor->name, tensor->dtype, tensor->shape, tensor->data);
}

/* Devices without f64 must be able to train models that have none. */
static tw_dtype learning_rate_dtype(const tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].choice.role == TW_ROLE_PARAMETER &&
            weights->items[i].variable.dtype == TW_F64)
            return TW_F64;
    return TW_F32;
}

static tw_status build_forward(step_builder *builder)
{
    tw_graph *graph = builder->graph;
    const tw_model *model = builder->model;
    tw_weights *weights = &builder->state->weights;

    tw_graph_input(graph, "a random number", TW_I64, TW_SCALAR_SHAPE, NULL);
    tw_graph_input(graph, "the learning rate", learning_rate_dtype(weights), TW_SCALAR_SHAPE, NULL);
    for (size_t i = 0; i < model->inputs.count; i++)
        add_input(graph, &builder->request->tensors[i]);
    builder->weights = tw_weights_declare(weights, graph);
    builder->outputs = tw_graph_allocate(graph, model->outputs.count, sizeof(tw_value *));
    bool *wanted = tw_graph_allocate(graph, model->outputs.count, sizeof *wanted);
    TW_TRY(tw_graph_take_status(graph));

    for (size_t i = 0; i < model->outputs.count; i++)
        wanted[i] = builder->request->kind == TW_STEP_RUN || i == builder->loss_output;
    tw_lower_request lowering = {
        .model = model,
        .training = builder->request->kind == TW_STEP_TRAIN,
        .inputs = graph->inputs.items + TW_INPUT_FIRST_TENSOR,
        .initializers = builder->weights.initializers,
        .random_key = graph->inputs.items[TW_INPUT_RANDOM_KEY],
        .wanted_outputs = wanted,
        .refusals = builder->request->refusals,
        .filter = builder->request->kind == TW_STEP_TRAIN ? tw_apply_gradient_stop : NULL,
        .filter_data = &weights->parameters.stops,
    };
    return tw_lower(&lowering, graph, builder->outputs);
}

static tw_value *own_loss(const step_builder *builder)
{
    tw_value *output = builder->outputs[builder->loss_output];
    if (!tw_dtype_is_float(output->dtype) || tw_shape_count(output->shape) != 1)
        return tw_graph_fail(builder->graph, TW_INVALID_ARGUMENT,
                             "the output '%s' is %s %s, expected one float; attach a loss with "
                             "--loss",
                             builder->model->outputs.items[builder->loss_output].name,
                             tw_dtype_name(output->dtype), tw_shape_format(output->shape).text);
    return tw_reshape(output, TW_SCALAR_SHAPE);
}

static tw_loss_terms attach_loss(step_builder *builder)
{
    tw_loss_kind kind = builder->settings->loss;
    int64_t class_axis = builder->settings->class_axis;
    tw_value *output = builder->outputs[builder->loss_output];

    tw_tensor *label = &builder->request->tensors[builder->model->inputs.count];
    if (label->dtype == TW_NO_DTYPE)
        *label = tw_loss_guess_label(kind, class_axis, output);
    tw_loss_terms terms =
        tw_loss_attach(kind, class_axis, output, add_input(builder->graph, label));
    builder->class_count = terms.class_count;
    return terms;
}

/* Sums terms, which are in the order of the examples, without those of the fillers. */
static tw_value *tally(const step_builder *builder, tw_value *terms)
{
    int64_t count = tw_shape_count(terms->shape);
    int64_t fillers = builder->request->filler_count;
    if (fillers > 0) {
        int64_t examples = builder->request->tensors[builder->model->inputs.count].shape.dims[0];
        terms = tw_narrow(tw_reshape(terms, TW_SHAPE(count)), 0, 0,
                          count / examples * (examples - fillers));
    }
    return tw_reduce_all(TW_REDUCE_SUM, terms);
}

static void add_tallies(tw_value *hits, tw_value *summed, tw_value *averaged,
                        const tw_counted_part *counted, size_t counted_count)
{
    tw_graph_add_result(hits);
    tw_graph_add_result(summed);
    tw_graph_add_result(averaged);
    for (size_t i = 0; i < counted_count; i++) {
        tw_graph_add_result(counted[i].total);
        tw_graph_add_result(counted[i].count);
    }
}

static void build_evaluation(step_builder *builder)
{
    tw_value *zero = tw_real(builder->graph, TW_F32, 0);
    if (builder->settings->loss == TW_LOSS_IN_GRAPH) {
        tw_loss_parts parts = tw_loss_take_apart(own_loss(builder));
        add_tallies(zero, parts.summed, parts.averaged, parts.counted.items, parts.counted.count);
        return;
    }
    tw_loss_terms terms = attach_loss(builder);
    tw_value *hits = terms.hits ? tally(builder, tw_cast(terms.hits, TW_I64)) : zero;
    tw_counted_part whole = {tally(builder, terms.losses), tally(builder, terms.weights)};
    add_tallies(hits, zero, zero, &whole, 1);
}

static tw_value *training_loss(step_builder *builder)
{
    if (builder->settings->loss == TW_LOSS_IN_GRAPH)
        return own_loss(builder);
    tw_loss_terms terms = attach_loss(builder);
    if (tw_loss_has_classes(builder->settings->loss))
        return tw_class_loss_mean((tw_class_loss){terms.losses, terms.weights});
    tw_value *mean = tw_mean(terms.losses, tw_axes_between(0, terms.losses->shape.rank));
    return tw_reshape(mean, TW_SCALAR_SHAPE);
}

static void add_gradient_norms(const step_builder *builder, tw_value *const *gradients)
{
    builder->graph->site.origin = "the gradient norms";
    for (size_t i = 0; i < builder->state->weights.count; i++)
        if (builder->weights.parameters[i])
            tw_graph_add_result(
                tw_gradient_norm(builder->graph, &gradients[i], gradients[i] ? 1 : 0));
}

static void build_training(step_builder *builder)
{
    tw_graph *graph = builder->graph;
    tw_weights *weights = &builder->state->weights;
    tw_value *loss = training_loss(builder);
    tw_graph_add_result(loss);

    tw_value **gradients = tw_graph_allocate(graph, weights->count, sizeof(tw_value *));
    if (!gradients)
        return;
    tw_seed seed = {loss, tw_like(loss, 1)};
    tw_differentiate(graph, &seed, 1, builder->weights.parameters, weights->count, gradients);

    bool trains_any = false;
    for (size_t i = 0; i < weights->count; i++) {
        weights->items[i].has_gradient |= gradients[i] != NULL;
        trains_any |= gradients[i] != NULL;
    }
    if (!trains_any)
        tw_graph_fail(graph, TW_INVALID_MODEL,
                      "%s has no parameter that the loss depends on; `trainwright inspect` gives "
                      "the reason for each initializer",
                      builder->model->source);

    if (builder->settings->gradient_norms)
        add_gradient_norms(builder, gradients);
    tw_append_update(graph, &(tw_update_request){
                                .loss = loss,
                                .settings = builder->settings,
                                .weights = weights,
                                .parameters = builder->weights.parameters,
                                .gradients = gradients,
                                .learning_rate = graph->inputs.items[TW_INPUT_LEARNING_RATE],
                                .update_count = &builder->state->update_count,
                            });
}

static tw_status build(step_builder *builder)
{
    tw_step_kind kind = builder->request->kind;
    if (kind != TW_STEP_RUN)
        TW_TRY(tw_loss_find_output(builder->model, builder->settings->loss, &builder->loss_output));
    TW_TRY(build_forward(builder));

    builder->graph->site.origin = "the loss";
    if (kind == TW_STEP_TRAIN) {
        build_training(builder);
    } else if (kind == TW_STEP_EVALUATE) {
        build_evaluation(builder);
    } else {
        for (size_t i = 0; i < builder->model->outputs.count; i++)
            tw_graph_add_result(builder->outputs[i]);
    }
    return tw_graph_take_status(builder->graph);
}

tw_status tw_step_build(const tw_settings *settings, tw_training_state *state,
                        const tw_step_request *request, tw_arena *names, tw_step_graph *out_step)
{
    *out_step = (tw_step_graph){0};
    step_builder builder = {
        .settings = settings,
        .state = state,
        .request = request,
        .model = state->weights.model,
    };
    TW_TRY(tw_graph_create(names, &builder.graph));
    tw_status status = build(&builder);
    if (status)
        tw_graph_destroy(builder.graph);
    else
        *out_step = (tw_step_graph){builder.graph, builder.class_count};
    return status;
}
