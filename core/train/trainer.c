/* A trainer's life. */
#include "core/train/trainer.h"

#include <float.h>
#include <math.h>

#include "core/passes/lower.h"
#include "core/ranks/connect.h"
#include "core/shard/sharded_model.h"
#include "core/step/low_type.h"
#include "core/train/arrangement.h"
#include "core/train/batched_run.h"
#include "core/train/diagnostics.h"
#include "core/train/imagined_ranks.h"
#include "core/train/lockstep.h"
#include "core/train/shards.h"
#include "core/train/standardize.h"
#include "core/train/teaming.h"
#include "core/train/weight_files.h"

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

/* Devices without f64 must be able to train models that have none. */
static tw_dtype real_dtype(const tw_weights *weights)
{
    for (size_t i = 0; i < weights->descriptions.count; i++)
        if (weights->descriptions.items[i].dtype == TW_F64)
            return TW_F64;
    return TW_F32;
}

static tw_status create_state(tw_trainer *trainer, bool standardizes)
{
    tw_training_state *state = &trainer->state;
    state->settings = trainer->settings;
    state->peers = tw_peers_of(trainer->world);
    if (trainer->only_plans)
        TW_TRY(tw_trainer_imagine_peers(trainer));
    TW_TRY(tw_team_form(state->settings, state->peers.everyone, state->peers.rank,
                        tw_model_has_collectives(trainer->model), &trainer->arena, &state->team));
    if (standardizes)
        TW_TRY(tw_standardize_model(trainer));
    TW_TRY(create_weights(trainer));
    if (!trainer->only_plans)
        TW_TRY(tw_trainer_find_shards(trainer));
    TW_TRY(
        tw_objective_create(trainer->model, state->settings, &trainer->arena, &state->objective));
    state->optimizer = tw_optimizer_for(state->settings, &state->weights);
    state->real_dtype = real_dtype(&state->weights);
    tw_objective_warn_of_misuse(&state->objective, trainer->model);
    return NULL;
}

/* The file comes first, since statistics in it need their nodes in the model. */
static tw_status create_state_from_file(tw_trainer *trainer)
{
    const tw_settings *settings = trainer->settings;
    tw_data_file *file;
    TW_TRY(tw_safetensors_open(trainer->arena.context, settings->load_weights, &file));
    tw_status status =
        create_state(trainer, settings->standardize || tw_weight_file_standardizes(file));
    if (!status)
        status = tw_weight_file_load(trainer, file);
    tw_data_file_close(file);
    return status;
}

/* All that steps need on the host, so that they allocate nothing. */
static tw_status create_buffers(tw_trainer *trainer)
{
    tw_arena *arena = &trainer->arena;
    const tw_model *model = trainer->model;
    size_t tensor_count = model->inputs.count + trainer->state.objective.labels.count;
    size_t rate_count = trainer->state.optimizer.group_count;
    trainer->request.tensors = tw_arena_allocate(arena, tensor_count, sizeof(tw_tensor));
    trainer->request.wanted = tw_arena_allocate(arena, model->outputs.count, sizeof(bool));
    trainer->coming_update.wanted = tw_arena_allocate(arena, model->outputs.count, sizeof(bool));
    trainer->coming_update.reached =
        tw_arena_allocate(arena, trainer->state.weights.count, sizeof(bool));
    trainer->scalars.rates = tw_arena_allocate(arena, rate_count, sizeof(double));
    trainer->scalars.controls =
        tw_arena_allocate(arena, TW_CONTROL_FIRST_RATE + rate_count, sizeof(double));
    if (!trainer->request.tensors || !trainer->request.wanted || !trainer->coming_update.wanted ||
        !trainer->coming_update.reached || !trainer->scalars.rates || !trainer->scalars.controls)
        return tw_out_of_memory();

    TW_TRY(tw_batch_create(arena->context, &trainer->outputs));
    TW_TRY(tw_batch_create(arena->context, &trainer->input_gradients));
    return tw_window_set_up(trainer);
}

static tw_status open_devices(tw_trainer *trainer)
{
    tw_device_request request = tw_requested_devices(trainer->settings);
    if (trainer->world) {
        request.local_rank = trainer->world->local_rank;
        if (request.threads == 0)
            request.threads = trainer->world->threads;
    }
    return tw_devices_open(&trainer->devices, trainer->arena.context, &request);
}

static tw_status set_up(tw_trainer *trainer, const tw_options *options)
{
    tw_context *context = trainer->arena.context;
    TW_TRY(tw_options_snapshot(context, options, &trainer->options));
    const tw_settings *settings = tw_options_settings(trainer->options);
    trainer->settings = settings;
    trainer->counters.learning_rate = settings->learning_rate;
    trainer->counters.loss_scale = tw_loss_scale_initial(settings);
    trainer->total_updates = settings->steps;

    TW_TRY(open_devices(trainer));
    tw_report_slow_low_type(settings, &trainer->devices);
    TW_TRY(settings->load_weights ? create_state_from_file(trainer)
                                  : create_state(trainer, settings->standardize));
    TW_TRY(tw_diagnostics_set_up(trainer));
    return create_buffers(trainer);
}

static tw_status open_in(tw_world *world, bool only_plans, tw_model *model,
                         const tw_options *options, tw_trainer **out_trainer)
{
    *out_trainer = NULL;
    tw_trainer *trainer = tw_allocate(model->context, 1, sizeof *trainer);
    if (!trainer)
        return tw_out_of_memory();
    trainer->arena.context = model->context;
    trainer->only_plans = only_plans;
    trainer->model = tw_model_retain(model);
    trainer->world = tw_world_size(world) > 1 ? tw_world_retain(world) : NULL;

    tw_status status = set_up(trainer, options);
    if (status)
        tw_trainer_destroy(trainer);
    else
        *out_trainer = trainer;
    return status;
}

tw_status tw_trainer_open(tw_model *model, const tw_options *options, tw_trainer **out_trainer)
{
    return open_in(NULL, true, model, options, out_trainer);
}

static tw_status create(tw_world *world, tw_model *model, const tw_options *options,
                        tw_trainer **out_trainer)
{
    TW_TRY(tw_require_supported(model));
    TW_TRY(open_in(world, false, model, options, out_trainer));
    tw_trainer *trainer = *out_trainer;
    if (trainer->world)
        TW_TRY(tw_trainer_team_up(trainer));
    /* A last layer that starts afresh matters even to those who do not train. */
    if (trainer->settings->parameters.class_count > 0)
        tw_weights_report(&trainer->state.weights);
    return NULL;
}

tw_status tw_trainer_create_in(tw_world *world, tw_model *model, const tw_options *options,
                               tw_trainer **out_trainer)
{
    TW_REQUIRE(out_trainer);
    *out_trainer = NULL;
    TW_REQUIRE(model);
    tw_trainer *trainer = NULL;
    tw_status status =
        tw_world_agree_on(world, "creating a trainer", create(world, model, options, &trainer));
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
    return tw_trainer_create_in(NULL, model, options, out_trainer);
}

void tw_trainer_destroy(tw_trainer *trainer)
{
    if (!trainer)
        return;
    tw_batched_run_release(trainer);
    tw_step_cache_release(&trainer->steps);
    tw_weights_release(&trainer->state.weights);
    tw_devices_disconnect(&trainer->devices);
    tw_devices_close(&trainer->devices);
    tw_world_destroy(trainer->world);
    tw_batch_destroy(trainer->outputs);
    tw_batch_destroy(trainer->input_gradients);
    tw_batch_destroy(trainer->details);
    tw_options_destroy(trainer->options);
    tw_arena_release(&trainer->arena);

    /* The model keeps the context alive. */
    tw_model *model = trainer->model;
    tw_free(model->context, trainer);
    tw_model_destroy(model);
}

tw_status tw_trainer_prepare(tw_trainer *trainer, const tw_batch *batch)
{
    TW_REQUIRE(trainer);
    tw_weights_report(&trainer->state.weights);

    tw_step_kind kind = tw_trainer_training_kind(trainer);
    bool guessed = false;
    tw_status status = batch ? tw_trainer_request(trainer, kind, batch)
                             : tw_trainer_request_declared(trainer, kind, 1, &guessed);
    if (status || guessed)
        return tw_trainer_give_up_arranging(trainer, status);

    tw_planned_step *step;
    status = tw_trainer_plan(trainer, &step);
    if (batch || tw_status_code(status) == TW_UNSUPPORTED ||
        tw_status_code(status) == TW_OUT_OF_MEMORY)
        return status;
    /* Any other failure may lie with these shapes or with the lack of data, and not with the
     * batches that will come. If it is real, the first of them meets it. */
    tw_status_destroy(status);
    return NULL;
}

tw_status tw_trainer_set_learning_rate(tw_trainer *trainer, double rate)
{
    TW_REQUIRE(trainer);
    if (!isfinite(rate) || rate < 0)
        return tw_fail(TW_INVALID_ARGUMENT, "the learning rate is %g, expected 0 or more", rate);
    trainer->counters.learning_rate = rate;
    return NULL;
}

tw_status tw_trainer_set_loss_scale(tw_trainer *trainer, double scale)
{
    TW_REQUIRE(trainer);
    if (trainer->settings->loss_scale == 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "the trainer has no fixed loss scale to replace; set the loss-scale option");
    if (!(scale >= FLT_MIN && scale <= FLT_MAX))
        return tw_fail(TW_INVALID_ARGUMENT, "the loss scale is %g, expected %g to %g", scale,
                       (double)FLT_MIN, (double)FLT_MAX);
    if (trainer->steps.awaiting_backward)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "the loss scale cannot change between a forward and its backward pass");
    trainer->counters.loss_scale.value = scale;
    trainer->caller_sets_loss_scale = true;
    return NULL;
}
