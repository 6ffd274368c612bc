/* Taking steps and updates, alone or with other ranks. */
#include <inttypes.h>
#include <math.h>

#include "core/train/joint_window.h"
#include "core/train/sharers.h"

/* Whether the window would be full with these further micro-batches and examples. */
static bool is_full_with(const tw_trainer *trainer, int64_t micro_batches, int64_t examples)
{
    const tw_window_state *window = &trainer->window;
    if (window->announced_examples > 0)
        return window->examples + examples >= window->announced_examples;
    return window->micro_batches + micro_batches >= trainer->settings->gradient_accumulation_steps;
}

static bool is_full(const tw_trainer *trainer)
{
    return is_full_with(trainer, 0, 0);
}

/* If the latest request fills the window, plans the update and takes its memory. Running out of it
 * then leaves the batch uncounted, so that the call can be repeated. Ranks drop such a window. */
static tw_status get_update_ready(tw_trainer *trainer)
{
    if (trainer->world || !is_full_with(trainer, 1, tw_request_examples(&trainer->request)))
        return NULL;
    tw_planned_step *step;
    TW_TRY(tw_trainer_get_ready(trainer, &step));

    tw_step_request latest = trainer->request;
    tw_trainer_request_update_after(trainer, step);
    tw_status status = tw_trainer_get_ready(trainer, &step);
    trainer->request = latest;
    return status ? status : tw_plan_reserve(step->plan);
}

static tw_status train_on(tw_trainer *trainer, tw_lookahead *lookahead, double *out_loss,
                          tw_planned_step **out_step)
{
    TW_TRY(tw_trainer_execute_ahead(trainer, lookahead, out_step));
    if (out_loss)
        *out_loss = tw_step_result(*out_step, 0);
    tw_window_note_terms(trainer, *out_step);
    tw_window_add(trainer, *out_step);
    return NULL;
}

/* Consumes the status of the step that has committed, or has tried to. */
static tw_status end_commit(tw_trainer *trainer, tw_status status, const tw_planned_step *step)
{
    if (status)
        return trainer->world ? tw_joint_window_total(trainer, status) : status;
    if (trainer->world)
        TW_TRY(tw_joint_window_total(trainer, NULL));
    bool is_whole = step->request.kind == TW_STEP_TRAIN;
    return tw_window_conclude(trainer, step,
                              is_whole ? tw_step_loss_result_count(&trainer->state.objective) : 0);
}

static tw_status update(tw_trainer *trainer)
{
    if (trainer->world) {
        tw_intent intent =
            trainer->window.has_gradients ? TW_INTENDS_MICRO_BATCHES : TW_INTENDS_NOTHING;
        TW_TRY(tw_joint_window_open(trainer, NULL, intent, NULL));
        TW_TRY(tw_joint_window_settle(trainer));
    } else if (!trainer->window.has_gradients) {
        return tw_fail(TW_INVALID_ARGUMENT, "there are no gradients to update with; run a backward "
                                            "pass, or set them, first");
    }
    tw_planned_step *step = NULL;
    tw_status status = tw_trainer_request(trainer, TW_STEP_UPDATE, NULL);
    if (!status)
        status = tw_trainer_execute(trainer, &step);
    return end_commit(trainer, status, step);
}

static tw_status take_step(tw_trainer *trainer, tw_step_kind kind, const tw_batch *batch,
                           tw_lookahead *lookahead, double *out_loss)
{
    tw_status status = tw_trainer_request_examples(trainer, kind, batch);
    /* A whole step has been got ready before its window was opened. */
    TW_TRY(kind == TW_STEP_TRAIN ? status : tw_sharers_get_ready(trainer, status));
    if (kind != TW_STEP_TRAIN)
        TW_TRY(get_update_ready(trainer));
    TW_TRY(tw_window_open(trainer));

    tw_planned_step *step = NULL;
    status = train_on(trainer, lookahead, out_loss, &step);
    if (kind == TW_STEP_TRAIN)
        return end_commit(trainer, status, step);
    TW_TRY(status);
    return is_full(trainer) ? update(trainer) : NULL;
}

/* Does all that can fail before the other ranks count on this one. An empty batch gives no step. */
static tw_status get_ready_for_whole_step(tw_trainer *trainer, const tw_batch *batch,
                                          tw_planned_step **out_step)
{
    TW_TRY(tw_sharers_get_ready(trainer, tw_trainer_request(trainer, TW_STEP_TRAIN, batch)));
    int64_t examples = tw_request_examples(&trainer->request);
    /* The nodes of a model that spans the ranks need them all. */
    if (examples == 0 && !trainer->state.team.spans_ranks)
        return NULL;
    TW_TRY(tw_trainer_require_examples(trainer));
    TW_TRY(tw_trainer_get_ready(trainer, out_step));
    if ((*out_step)->counted_count == 0)
        return tw_trainer_announce_counts(trainer, examples, NULL, 0);

    TW_TRY(tw_trainer_announce(trainer, batch));
    TW_TRY(tw_trainer_request(trainer, TW_STEP_TRAIN, batch));
    return tw_trainer_plan(trainer, out_step);
}

/* If the ranks' steps reach different weights, each takes its batch as a micro-batch. */
static tw_status take_whole_step_together(tw_trainer *trainer, const tw_batch *batch,
                                          tw_lookahead *lookahead, double *out_loss)
{
    tw_planned_step *step = NULL;
    tw_status status = get_ready_for_whole_step(trainer, batch, &step);
    if (status || !step) {
        TW_TRY(tw_joint_window_open(trainer, status, TW_INTENDS_NOTHING, NULL));
        if (out_loss)
            *out_loss = NAN;
        return update(trainer);
    }
    TW_TRY(tw_joint_window_open(trainer, NULL, TW_INTENDS_WHOLE_STEP, step->reached));
    bool is_settled = trainer->window.stage == TW_WINDOW_SETTLED;
    return take_step(trainer, is_settled ? TW_STEP_TRAIN : TW_STEP_ACCUMULATE, batch, lookahead,
                     out_loss);
}

/* A failure that the other ranks have met too ends the update for all. Passes status through. */
static tw_status drop_shared_window(tw_trainer *trainer, tw_status status)
{
    if (!tw_status_is_shared(status))
        return status;
    return tw_first_error(status, tw_trainer_clear_gradients(trainer));
}

tw_status tw_trainer_step_ahead(tw_trainer *trainer, const tw_batch *batch, tw_lookahead *lookahead,
                                double *out_loss)
{
    tw_step_kind kind = tw_trainer_training_kind(trainer);
    if (!trainer->world || kind != TW_STEP_TRAIN)
        return drop_shared_window(trainer, take_step(trainer, kind, batch, lookahead, out_loss));
    tw_status status = take_whole_step_together(trainer, batch, lookahead, out_loss);
    return drop_shared_window(trainer, status ? tw_world_agree(trainer->world, status) : NULL);
}

/* Passes status through. */
static tw_status name_lost_step(const tw_trainer *trainer, tw_status status)
{
    if (tw_status_code(status) != TW_COMMUNICATION_ERROR)
        return status;
    return tw_annotate(status, "step %" PRId64, trainer->counters.updates + 1);
}

tw_status tw_trainer_step(tw_trainer *trainer, const tw_batch *batch, double *out_loss)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);
    return name_lost_step(trainer, tw_trainer_step_ahead(trainer, batch, NULL, out_loss));
}

static tw_status step_apart(tw_trainer *trainer, const tw_batch *batch,
                            const tw_batch **out_outputs, double *out_loss)
{
    TW_TRY(tw_objective_require(&trainer->state.objective, trainer->model));
    TW_TRY(tw_trainer_forward(trainer, batch, NULL, out_outputs, out_loss));
    TW_TRY(get_update_ready(trainer));
    TW_TRY(tw_trainer_backward(trainer, NULL, NULL));
    return is_full(trainer) ? update(trainer) : NULL;
}

/* Among ranks, the batch of a whole step counts by its examples and labels. */
static tw_status weigh_and_step_apart(tw_trainer *trainer, const tw_batch *batch,
                                      const tw_batch **out_outputs, double *out_loss)
{
    if (!trainer->world || tw_trainer_training_kind(trainer) != TW_STEP_TRAIN)
        return step_apart(trainer, batch, out_outputs, out_loss);
    tw_status status = tw_trainer_announce(trainer, batch);
    if (!status)
        status = step_apart(trainer, batch, out_outputs, out_loss);
    return status ? tw_world_agree(trainer->world, status) : NULL;
}

tw_status tw_trainer_step_outputs(tw_trainer *trainer, const tw_batch *batch,
                                  const tw_batch **out_outputs, double *out_loss)
{
    TW_REQUIRE(out_outputs);
    *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);
    const tw_batch *outputs = NULL;
    tw_status status =
        drop_shared_window(trainer, weigh_and_step_apart(trainer, batch, &outputs, out_loss));
    if (!status)
        *out_outputs = outputs;
    return name_lost_step(trainer, status);
}

tw_status tw_window_update(tw_trainer *trainer)
{
    tw_status status =
        tw_sharers_get_ready(trainer, tw_trainer_request(trainer, TW_STEP_UPDATE, NULL));
    return drop_shared_window(trainer, status ? status : update(trainer));
}

tw_status tw_trainer_update(tw_trainer *trainer)
{
    TW_REQUIRE(trainer);
    return name_lost_step(trainer, tw_window_update(trainer));
}
