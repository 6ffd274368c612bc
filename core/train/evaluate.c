/* Measuring a model on a data set. */
#include <inttypes.h>
#include <math.h>

#include "core/step/step_loss.h"
#include "core/train/feeder.h"
#include "core/train/sharers.h"
#include "core/train/teaming.h"

/* Plans may differ in how many counted parts they find. */
static tw_status make_room(tw_trainer *trainer, size_t count)
{
    while (trainer->tallies.count < count)
        if (!TW_APPEND(&trainer->arena, &trainer->tallies, 0))
            return tw_out_of_memory();
    return NULL;
}

static tw_status clear_tallies(tw_trainer *trainer)
{
    trainer->tallies.count = 0;
    return make_room(trainer, TW_TALLY_FIRST_COUNTED);
}

/* share is the part of the batch's tallies that its examples account for. */
static tw_status add_batch(tw_trainer *trainer, const tw_planned_step *step, int64_t examples,
                           double share)
{
    size_t count = step->plan->results.count - step->plan->checks.count;
    TW_TRY(make_room(trainer, count));
    for (size_t i = 0; i < count; i++) {
        double weight = i == TW_TALLY_AVERAGED ? (double)examples : share;
        trainer->tallies.items[i] += weight * tw_step_result(step, i);
    }
    return NULL;
}

static tw_metrics summarize(const tw_trainer *trainer, int64_t examples)
{
    const double *tallies = trainer->tallies.items;
    tw_metrics metrics = {.examples = examples, .accuracy = NAN};
    metrics.loss = tallies[TW_TALLY_SUMMED] + tallies[TW_TALLY_AVERAGED] / (double)metrics.examples;
    for (size_t i = TW_TALLY_FIRST_COUNTED; i < trainer->tallies.count; i += 2)
        if (tallies[i + 1] != 0)
            metrics.loss += tallies[i] / tallies[i + 1];

    if (isnan(metrics.loss))
        metrics.loss = NAN; /* without a sign, which would be printed */
    else if (tallies[TW_TALLY_PREDICTIONS] > 0)
        metrics.accuracy = tallies[TW_TALLY_HITS] / tallies[TW_TALLY_PREDICTIONS];
    return metrics;
}

/* Runs count examples from first on. */
static tw_status measure(tw_feeder *feeder, int64_t first, int64_t count)
{
    tw_trainer *trainer = feeder->trainer;
    bool attached = !tw_objective_has_own_term(&trainer->state.objective);
    int64_t size = feeder->batch_is_fixed ? feeder->batch_size : count;

    const tw_batch *batch;
    tw_planned_step *step;
    tw_status status = tw_feeder_gather_range(feeder, first, count, size, &batch);
    if (!status)
        status = tw_trainer_request(trainer, TW_STEP_EVALUATE, batch);
    trainer->request.filler_count = attached ? size - count : 0;
    TW_TRY(tw_sharers_get_ready(trainer, status));
    TW_TRY(tw_trainer_execute_ahead(trainer, feeder->lookahead, &step));
    return add_batch(trainer, step, count, attached ? 1 : (double)count / (double)size);
}

/* Fillers cannot be left out of a model's own loss, so with a fixed batch each example that is left
 * over fills a batch alone. */
static int64_t next_count(const tw_feeder *feeder, int64_t remaining)
{
    if (remaining >= feeder->batch_size)
        return feeder->batch_size;
    bool own_loss = tw_objective_has_own_term(&feeder->trainer->state.objective);
    return feeder->batch_is_fixed && own_loss ? 1 : remaining;
}

static tw_status measure_own_batches(tw_feeder *feeder)
{
    const tw_team *team = &feeder->trainer->state.team;
    tw_common_fact facts[] = {{"the number of test examples", feeder->example_count},
                              {"the size of a test batch", feeder->batch_size}};
    TW_TRY(tw_require_common_facts(feeder->trainer->world, "starting an evaluation", facts,
                                   TW_COUNT_OF(facts)));
    TW_TRY(clear_tallies(feeder->trainer));
    for (int64_t first = 0, number = 0; first < feeder->example_count; number++) {
        int64_t count = next_count(feeder, feeder->example_count - first);
        if (number % team->data_size == team->data_rank)
            TW_TRY(tw_annotate(measure(feeder, first, count),
                               "evaluating examples %" PRId64 " to %" PRId64, first,
                               first + count - 1));
        first += count;
    }
    return NULL;
}

/* Consumes status. */
static tw_status add_other_ranks(tw_trainer *trainer, tw_status status)
{
    tw_world *world = trainer->world;
    tw_span own = {trainer->tallies.items, trainer->tallies.count * sizeof(double)};
    TW_TRY(tw_world_exchange(world, "ending an evaluation", status, &own, 1));
    trainer->tallies.count = 0;
    for (int32_t rank = 0; rank < world->size && !status; rank++) {
        tw_span message = tw_world_message(world, rank);
        const double *tallies = message.start;
        size_t count = message.size / sizeof *tallies;
        status = make_room(trainer, count);
        for (size_t i = 0; !status && i < count; i++)
            trainer->tallies.items[i] += tallies[i] / tw_team_sharers(&trainer->state.team);
    }
    return tw_world_agree_on(world, "adding up an evaluation", status);
}

tw_status tw_feeder_evaluate(tw_feeder *feeder, tw_metrics *out_metrics)
{
    tw_trainer *trainer = feeder->trainer;
    tw_status status = measure_own_batches(feeder);
    TW_TRY(trainer->world ? add_other_ranks(trainer, status) : status);
    *out_metrics = summarize(trainer, feeder->example_count);
    return NULL;
}

tw_status tw_trainer_evaluate(tw_trainer *trainer, const tw_dataset *data,
                              const tw_metrics **out_metrics)
{
    TW_REQUIRE(out_metrics);
    *out_metrics = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(data);

    tw_feeder feeder;
    tw_status status = tw_feeder_open(&feeder, trainer, TW_STEP_EVALUATE, data);
    status = status ? tw_world_agree(trainer->world, status)
                    : tw_feeder_evaluate(&feeder, &trainer->metrics);
    tw_feeder_close(&feeder);
    if (!status)
        *out_metrics = &trainer->metrics;
    return status;
}

tw_status tw_trainer_evaluate_batch(tw_trainer *trainer, const tw_batch *batch,
                                    const tw_metrics **out_metrics)
{
    TW_REQUIRE(out_metrics);
    *out_metrics = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);

    tw_planned_step *step;
    TW_TRY(tw_sharers_get_ready(trainer,
                                tw_trainer_request_examples(trainer, TW_STEP_EVALUATE, batch)));
    int64_t examples = tw_request_examples(&trainer->request);
    TW_TRY(tw_trainer_execute(trainer, &step));
    TW_TRY(clear_tallies(trainer));
    TW_TRY(add_batch(trainer, step, examples, 1));
    trainer->metrics = summarize(trainer, examples);
    *out_metrics = &trainer->metrics;
    return NULL;
}
