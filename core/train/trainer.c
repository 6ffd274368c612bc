/* A trainer's life, and its single steps. */
#include "core/train/trainer.h"

#include <math.h>

#include "core/passes/lower.h"
#include "core/train/loss.h"

/* From here on the trainer's model is the one that the choice of parameters leaves. */
static tw_status create_weights(tw_trainer *trainer)
{
    tw_weights *weights = &trainer->state.weights;
    TW_TRY(tw_weights_create(trainer->model, &trainer->settings->parameters,
                             trainer->settings->seed, &trainer->arena, weights));
    tw_model_destroy(trainer->model);
    trainer->model = tw_model_retain(weights->parameters.model);
    return NULL;
}

/* The initializers' own names are used, since those that they are shown by can repeat. */
static tw_status create_gradient_norms(tw_trainer *trainer)
{
    const tw_weights *weights = &trainer->state.weights;
    double *value = tw_arena_allocate(&trainer->arena, weights->count, sizeof *value);
    trainer->norm_values = value;
    if (!value)
        return tw_out_of_memory();
    TW_TRY(tw_batch_create(trainer->arena.context, &trainer->gradient_norms));
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].choice.role == TW_ROLE_PARAMETER)
            TW_TRY(tw_batch_set(trainer->gradient_norms, weights->items[i].initializer->tensor.name,
                                TW_F64, 0, NULL, value++));
    return NULL;
}

static tw_status set_up(tw_trainer *trainer, const tw_options *options)
{
    tw_context *context = trainer->arena.context;
    TW_TRY(tw_options_snapshot(context, options, &trainer->options));
    const tw_settings *settings = tw_options_settings(trainer->options);
    trainer->settings = settings;
    trainer->learning_rate = settings->learning_rate;
    trainer->state.update_count.dtype = TW_I64;

    size_t most_tensors = trainer->model->inputs.count + 1;
    trainer->request.tensors = tw_arena_allocate(&trainer->arena, most_tensors, sizeof(tw_tensor));
    trainer->inputs =
        tw_arena_allocate(&trainer->arena, TW_INPUT_FIRST_TENSOR + most_tensors, sizeof(void *));
    if (!trainer->request.tensors || !trainer->inputs)
        return tw_out_of_memory();
    TW_TRY(tw_batch_create(context, &trainer->outputs));

    TW_TRY(tw_devices_open(&trainer->devices, context, settings->device, settings->strict_placement,
                           (int)settings->threads));
    TW_TRY(create_weights(trainer));
    if (settings->gradient_norms)
        TW_TRY(create_gradient_norms(trainer));
    tw_loss_warn_of_misuse(trainer->model, settings->loss);
    return NULL;
}

tw_status tw_trainer_open(tw_model *model, const tw_options *options, tw_trainer **out_trainer)
{
    *out_trainer = NULL;
    tw_trainer *trainer = tw_allocate(model->context, 1, sizeof *trainer);
    if (!trainer)
        return tw_out_of_memory();
    trainer->arena.context = model->context;
    trainer->model = tw_model_retain(model);

    tw_status status = set_up(trainer, options);
    if (status)
        tw_trainer_destroy(trainer);
    else
        *out_trainer = trainer;
    return status;
}

tw_status tw_trainer_create(tw_model *model, const tw_options *options, tw_trainer **out_trainer)
{
    TW_REQUIRE(out_trainer);
    *out_trainer = NULL;
    TW_REQUIRE(model);
    TW_TRY(tw_require_supported(model));
    return tw_trainer_open(model, options, out_trainer);
}

void tw_trainer_destroy(tw_trainer *trainer)
{
    if (!trainer)
        return;
    tw_step_cache_release(&trainer->steps);
    tw_weights_release(&trainer->state.weights);
    tw_variable_release(&trainer->state.update_count);
    tw_devices_close(&trainer->devices);
    tw_batch_destroy(trainer->outputs);
    tw_batch_destroy(trainer->gradient_norms);
    tw_options_destroy(trainer->options);
    tw_arena_release(&trainer->arena);

    /* The model keeps the context alive. */
    tw_model *model = trainer->model;
    tw_free(model->context, trainer);
    tw_model_destroy(model);
}

static void report_fallback(tw_trainer *trainer, const tw_plan *plan)
{
    const tw_plan_launch *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tw_plan_launch *launch = &plan->launches.items[i];
        if ((size_t)launch->site.device >= trainer->devices.named_count && launch->site.reason) {
            first = first ? first : launch;
            count++;
        }
    }
    if (!first || trainer->reported_fallback)
        return;
    trainer->reported_fallback = true;
    tw_log(trainer->arena.context, TW_LOG_NOTICE,
           "%zu of %zu launches fall back to other devices, the first for %s on %s (%s); "
           "`trainwright inspect` lists them, and strict-placement forbids this",
           count, plan->launches.count, first->site.origin, first->target->name,
           first->site.reason);
}

tw_status tw_trainer_plan(tw_trainer *trainer, const tw_planned_step **out_step)
{
    *out_step = tw_step_cache_find(&trainer->steps, &trainer->request);
    if (*out_step)
        return NULL;

    tw_arena names = {.context = trainer->arena.context};
    tw_compile_options options = {.unfused = !trainer->settings->fusion};
    tw_step_graph step;
    tw_status status =
        tw_step_build(trainer->settings, &trainer->state, &trainer->request, &names, &step);
    if (!status)
        status = tw_step_cache_add(&trainer->steps, &trainer->request, &step, &trainer->devices,
                                   options, out_step);
    tw_graph_destroy(step.graph);
    tw_arena_release(&names);

    if (*out_step)
        report_fallback(trainer, (*out_step)->plan);
    return status;
}

/* A training step's key depends on nothing that ran between the updates, and each forward-only step
 * has a key of its own. */
static uint64_t next_random_key(tw_trainer *trainer)
{
    uint64_t key = tw_hash_combine((uint64_t)trainer->settings->seed, (uint64_t)trainer->updates);
    if (trainer->request.kind == TW_STEP_TRAIN)
        return key;
    return tw_hash_combine(key, trainer->forward_steps++);
}

tw_status tw_trainer_execute(tw_trainer *trainer, const tw_plan **out_plan)
{
    if (trainer->request.kind == TW_STEP_TRAIN)
        tw_weights_report(&trainer->state.weights);
    const tw_planned_step *step;
    TW_TRY(tw_trainer_plan(trainer, &step));

    uint64_t random_key = next_random_key(trainer);
    tw_scalar learning_rate; /* as room for one element of any type */
    tw_store_real(step->learning_rate_dtype, &learning_rate, 0, trainer->learning_rate);
    trainer->inputs[TW_INPUT_RANDOM_KEY] = &random_key;
    trainer->inputs[TW_INPUT_LEARNING_RATE] = &learning_rate;
    for (size_t i = 0; i < trainer->request.tensor_count; i++)
        trainer->inputs[TW_INPUT_FIRST_TENSOR + i] = trainer->request.tensors[i].data;

    bool is_first_run = !step->plan->loaded;
    tw_status status = tw_plan_run(step->plan, trainer->inputs);
    if (is_first_run)
        tw_weights_evict_originals(&trainer->state.weights);
    *out_plan = step->plan;
    return status;
}

tw_status tw_trainer_prepare(tw_trainer *trainer, const tw_batch *batch)
{
    TW_REQUIRE(trainer);
    size_t loss_output;
    TW_TRY(tw_loss_find_output(trainer->model, trainer->settings->loss, &loss_output));
    tw_weights_report(&trainer->state.weights);

    bool guessed = false;
    TW_TRY(batch ? tw_trainer_request(trainer, TW_STEP_TRAIN, batch)
                 : tw_trainer_request_declared(trainer, TW_STEP_TRAIN, 1, &guessed));
    if (guessed)
        return NULL;

    const tw_planned_step *step;
    tw_status status = tw_trainer_plan(trainer, &step);
    if (batch || tw_status_code(status) == TW_UNSUPPORTED ||
        tw_status_code(status) == TW_OUT_OF_MEMORY)
        return status;
    /* Any other failure may lie with these shapes or with the lack of data, and not with the
     * batches that will come. If it is real, the first of them meets it. */
    tw_status_destroy(status);
    return NULL;
}

static double read_result(const tw_plan *plan, size_t position)
{
    const tw_tensor *result = &plan->results.items[position];
    return tw_load_real(result->dtype, result->data, 0);
}

/* An update without examples would still move the weights, by momentum and decay. */
static tw_status require_examples(const tw_step_request *request)
{
    const tw_tensor *first = request->tensors;
    if (request->tensor_count == 0 || first->shape.rank == 0 || first->shape.dims[0] > 0)
        return NULL;
    return tw_fail(TW_INVALID_DATA, "the batch has no examples: '%s' has the shape %s", first->name,
                   tw_shape_format(first->shape).text);
}

tw_status tw_trainer_step(tw_trainer *trainer, const tw_batch *batch, double *out_loss)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);
    const tw_plan *plan;
    TW_TRY(tw_trainer_request(trainer, TW_STEP_TRAIN, batch));
    TW_TRY(require_examples(&trainer->request));
    TW_TRY(tw_trainer_execute(trainer, &plan));

    double loss = read_result(plan, TW_RESULT_LOSS);
    if (out_loss)
        *out_loss = loss;
    for (size_t i = 0; i < tw_batch_count(trainer->gradient_norms); i++)
        trainer->norm_values[i] = read_result(plan, TW_RESULT_FIRST_NORM + i);
    if (!isfinite(loss))
        return tw_fail(
            TW_INVALID_DATA,
            "the loss is %s, so the weights were left as they were; look for such values "
            "in the data, or lower the learning rate",
            isnan(loss) ? "NaN" : "infinite");
    trainer->updates++;
    trainer->forward_steps = 0;
    return NULL;
}

const tw_batch *tw_trainer_gradient_norms(const tw_trainer *trainer)
{
    return trainer ? trainer->gradient_norms : NULL;
}

tw_status tw_trainer_set_learning_rate(tw_trainer *trainer, double rate)
{
    TW_REQUIRE(trainer);
    if (!isfinite(rate) || rate < 0)
        return tw_fail(TW_INVALID_ARGUMENT, "the learning rate is %g, expected 0 or more", rate);
    trainer->learning_rate = rate;
    return NULL;
}

tw_status tw_trainer_run(tw_trainer *trainer, const tw_batch *inputs, const tw_batch **out_outputs)
{
    TW_REQUIRE(out_outputs);
    *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(inputs);
    const tw_plan *plan;
    TW_TRY(tw_trainer_request(trainer, TW_STEP_RUN, inputs));
    TW_TRY(tw_trainer_execute(trainer, &plan));

    for (size_t i = 0; i < trainer->model->outputs.count; i++) {
        const tw_tensor *result = &plan->results.items[i];
        TW_TRY(tw_batch_set(trainer->outputs, trainer->model->outputs.items[i].name, result->dtype,
                            result->shape.rank, result->shape.dims, result->data));
    }
    *out_outputs = trainer->outputs;
    return NULL;
}

tw_status tw_trainer_save_model(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    return tw_weights_save(&trainer->state.weights, path);
}
