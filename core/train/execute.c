/* Planning and running the latest request. */
#include "core/runtime/profile.h"
#include "core/step/low_type.h"
#include "core/train/arrangement.h"
#include "core/train/diagnostics.h"
#include "core/train/homes.h"
#include "core/train/lockstep.h"
#include "core/train/memory.h"
#include "core/train/weight_files.h"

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

static tw_compile_options compile_options(const tw_trainer *trainer, tw_graph_dump *dump)
{
    return (tw_compile_options){
        .disabled_fusions = tw_disabled_fusions(trainer->settings),
        .low_type = tw_low_type(trainer->settings),
        .recompute = trainer->settings->recompute,
        .keeps_islands = trainer->settings->keep_islands,
        .arena = dump->kind == TW_STEP_SPLIT ? TW_ARENA_SAVED : TW_ARENA_SHARED,
        .observer = tw_graph_dump_write,
        .observer_data = dump,
    };
}

static tw_status plan_anew(tw_trainer *trainer, const tw_step_request *request,
                           tw_planned_step **out_step)
{
    tw_status status = tw_trainer_prepare_homes(trainer, request->kind);
    trainer->compilations++;
    TW_TRY(status);
    tw_graph_dump dump = {trainer, request->kind};
    tw_arena names = {.context = trainer->arena.context};
    tw_step_graph step;
    status = tw_step_build(&trainer->state, request, &names, &step);
    if (!status)
        status =
            tw_step_cache_add(&trainer->steps, request, &step, trainer->state.objective.terms.count,
                              &trainer->devices, compile_options(trainer, &dump), out_step);
    tw_graph_destroy(step.graph);
    tw_arena_release(&names);

    TW_TRY(status);
    (*out_step)->number = trainer->compilations;
    report_fallback(trainer, (*out_step)->plan);
    return NULL;
}

tw_status tw_trainer_plan_request(tw_trainer *trainer, const tw_step_request *request,
                                  tw_planned_step **out_step)
{
    TW_TRY(tw_trainer_arrange(trainer, request));
    tw_step_request keyed = *request;
    TW_TRY(tw_lockstep_find(trainer, &keyed, out_step));
    if (*out_step)
        return NULL;
    TW_TRY(tw_lockstep_end_planning(trainer, plan_anew(trainer, &keyed, out_step)));
    return *out_step ? NULL : tw_fail(TW_INTERNAL, "planning gave no step");
}

tw_status tw_trainer_plan(tw_trainer *trainer, tw_planned_step **out_step)
{
    return tw_trainer_plan_request(trainer, &trainer->request, out_step);
}

/* What comes before a plan takes its memory. */
static tw_status admit(tw_trainer *trainer, tw_planned_step *step)
{
    TW_TRY(tw_memory_check_limit(trainer, step));
    return trainer->profile ? tw_profile_attach(trainer->profile, step->plan) : NULL;
}

tw_status tw_trainer_get_ready(tw_trainer *trainer, tw_planned_step **out_step)
{
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    TW_TRY(tw_trainer_plan(trainer, out_step));
    if ((*out_step)->plan->has_run[TW_FORWARD])
        return NULL;
    TW_TRY(admit(trainer, *out_step));
    return tw_plan_reserve((*out_step)->plan);
}

/* A training step's key depends on nothing that ran between the updates, and each forward-only step
 * has a key of its own. */
static uint64_t next_random_key(tw_trainer *trainer)
{
    tw_step_kind kind = trainer->request.kind;
    uint64_t key =
        tw_hash_combine((uint64_t)trainer->settings->seed, (uint64_t)trainer->counters.attempts);
    if (trainer->state.team.data_rank > 0)
        key = tw_hash_combine(key, ~(uint64_t)trainer->state.team.data_rank);
    if (kind == TW_STEP_RUN || kind == TW_STEP_EVALUATE)
        return tw_hash_combine(~key, trainer->forward_steps++);
    return tw_hash_combine(key, (uint64_t)trainer->window.micro_batches);
}

static double share_of_examples(const tw_trainer *trainer)
{
    const tw_window_state *window = &trainer->window;
    double all = trainer->world ? window->joint_examples : (double)window->announced_examples;
    bool is_update = trainer->request.kind == TW_STEP_UPDATE;
    if (all > 0)
        return (double)(is_update ? window->examples : tw_request_examples(&trainer->request)) /
               all;
    double batch_count = (double)trainer->settings->gradient_accumulation_steps;
    return 1 / (batch_count * trainer->state.team.data_size);
}

static tw_status set_controls(tw_trainer *trainer)
{
    tw_dtype dtype = trainer->state.real_dtype;
    void *controls = trainer->scalars.controls;
    tw_store_real(dtype, controls, TW_CONTROL_LOSS_SCALE, trainer->counters.loss_scale.value);
    tw_store_real(dtype, controls, TW_CONTROL_SHARE, share_of_examples(trainer));
    tw_store_real(dtype, controls, TW_CONTROL_WINDOW_LOSS, tw_window_loss(trainer));
    if (trainer->request.kind != TW_STEP_TRAIN && trainer->request.kind != TW_STEP_UPDATE)
        return NULL;

    const tw_optimizer *optimizer = &trainer->state.optimizer;
    double *rates = trainer->scalars.rates;
    TW_TRY(tw_optimizer_rates(optimizer, trainer->counters.learning_rate, trainer->counters.updates,
                              trainer->total_updates, rates));
    for (size_t i = 0; i < optimizer->group_count; i++)
        tw_store_real(dtype, controls, TW_CONTROL_FIRST_RATE + (int64_t)i, rates[i]);
    return NULL;
}

static tw_status set_counts(const tw_trainer *trainer, tw_planned_step *step)
{
    const tw_window_state *window = &trainer->window;
    bool known = window->announced_counts.count > 0;
    if (known && window->announced_counts.count != step->counted_count)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%zu label counts were announced, but the loss has %zu mean cross-entropies",
                       window->announced_counts.count, step->counted_count);
    for (size_t i = 0; i < step->counted_count; i++)
        tw_store_real(trainer->state.real_dtype, step->counts, (int64_t)i,
                      known ? window->announced_counts.items[i] : -1);
    step->inputs[TW_INPUT_FIRST_TENSOR + step->request.tensor_count] = step->counts;
    return NULL;
}

static tw_status set_inputs(tw_trainer *trainer, tw_planned_step *step)
{
    const tw_step_request *request = &trainer->request;
    trainer->scalars.random_key = next_random_key(trainer);
    trainer->scalars.update_number = trainer->counters.updates + 1;
    trainer->scalars.window_open = trainer->window.micro_batches > 0;
    TW_TRY(set_controls(trainer));

    step->inputs[TW_INPUT_RANDOM_KEY] = &trainer->scalars.random_key;
    step->inputs[TW_INPUT_UPDATE_NUMBER] = &trainer->scalars.update_number;
    step->inputs[TW_INPUT_WINDOW_OPEN] = &trainer->scalars.window_open;
    step->inputs[TW_INPUT_CONTROLS] = trainer->scalars.controls;
    for (size_t i = 0; i < request->tensor_count; i++)
        step->inputs[TW_INPUT_FIRST_TENSOR + i] = request->tensors[i].data;
    for (size_t i = step->forward_input_count; i < step->input_count; i++)
        step->inputs[i] = NULL;

    return tw_step_shares_loss(&trainer->state, request) ? set_counts(trainer, step) : NULL;
}

tw_status tw_trainer_execute_ahead(tw_trainer *trainer, tw_lookahead *lookahead,
                                   tw_planned_step **out_step)
{
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    tw_step_kind kind = trainer->request.kind;
    if (kind != TW_STEP_RUN && kind != TW_STEP_EVALUATE && kind != TW_STEP_COUNT) {
        tw_weights_report(&trainer->state.weights);
        trainer->steps.awaiting_backward = NULL;
    }
    TW_TRY(tw_trainer_plan(trainer, out_step));
    tw_planned_step *step = *out_step;
    bool is_first_run = !step->plan->has_run[TW_FORWARD];
    if (is_first_run)
        TW_TRY(tw_lockstep_end_planning(trainer, admit(trainer, step)));
    TW_TRY(set_inputs(trainer, step));

    tw_segment last = kind == TW_STEP_SPLIT ? TW_FORWARD : TW_UPDATE;
    tw_status status = tw_plan_run_ahead(step->plan, step->inputs, TW_FORWARD, last, lookahead);
    if (is_first_run)
        tw_weights_evict_originals(&trainer->state.weights);
    return status;
}

tw_status tw_trainer_execute(tw_trainer *trainer, tw_planned_step **out_step)
{
    return tw_trainer_execute_ahead(trainer, NULL, out_step);
}

double tw_step_result(const tw_planned_step *step, size_t position)
{
    const tw_tensor *result = &step->plan->results.items[position];
    return tw_load_real(result->dtype, result->data, 0);
}
