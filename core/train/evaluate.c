/* Measuring a model on a data set. */
#include <inttypes.h>
#include <math.h>

#include "core/train/feeder.h"

typedef struct totals {
    double loss, weight, hits;
    bool classifies;
} totals;

static double read_tally(const tw_plan *plan, tw_tally tally)
{
    const tw_tensor *result = &plan->results.items[tally];
    return tw_load_real(result->dtype, result->data, 0);
}

/* Runs count examples from first on. A fixed batch is filled up with the last of them. */
static tw_status measure(tw_feeder *feeder, int64_t first, int64_t count, totals *sums)
{
    tw_trainer *trainer = feeder->trainer;
    bool attached = trainer->settings->loss != TW_LOSS_IN_GRAPH;
    int64_t size = feeder->batch_is_fixed ? feeder->batch_size : count;
    for (int64_t i = 0; i < size; i++)
        feeder->order[i] = first + (i < count ? i : count - 1);

    const tw_batch *batch;
    const tw_plan *plan;
    TW_TRY(tw_loader_gather(feeder->loader, feeder->order, size, &batch));
    TW_TRY(tw_trainer_request(trainer, TW_STEP_EVALUATE, batch));
    trainer->request.filler_count = attached ? size - count : 0;
    TW_TRY(tw_trainer_execute(trainer, &plan));

    sums->loss += read_tally(plan, TW_TALLY_LOSS) * (attached ? 1 : (double)count);
    sums->weight += attached ? read_tally(plan, TW_TALLY_WEIGHT) : (double)count;
    sums->classifies = plan->results.count - plan->checks.count > TW_TALLY_HITS;
    if (sums->classifies)
        sums->hits += read_tally(plan, TW_TALLY_HITS);
    return NULL;
}

/* Fillers cannot be left out of a model's own loss, so with a fixed batch each example that is left
 * over fills a batch alone. */
static int64_t next_count(const tw_feeder *feeder, int64_t remaining)
{
    if (remaining >= feeder->batch_size)
        return feeder->batch_size;
    bool own_loss = feeder->trainer->settings->loss == TW_LOSS_IN_GRAPH;
    return feeder->batch_is_fixed && own_loss ? 1 : remaining;
}

tw_status tw_feeder_evaluate(tw_feeder *feeder, tw_metrics *out_metrics)
{
    totals sums = {0};
    for (int64_t first = 0; first < feeder->example_count;) {
        int64_t count = next_count(feeder, feeder->example_count - first);
        TW_TRY(tw_annotate(measure(feeder, first, count, &sums),
                           "evaluating examples %" PRId64 " to %" PRId64, first,
                           first + count - 1));
        first += count;
    }
    *out_metrics = (tw_metrics){
        .examples = feeder->example_count,
        .loss = sums.weight > 0 ? sums.loss / sums.weight : NAN,
        .accuracy = sums.classifies && sums.weight > 0 ? sums.hits / sums.weight : NAN,
    };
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
    if (!status)
        status = tw_feeder_evaluate(&feeder, &trainer->metrics);
    tw_feeder_close(&feeder);
    if (!status)
        *out_metrics = &trainer->metrics;
    return status;
}
