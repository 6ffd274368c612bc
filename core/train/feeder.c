#include "core/train/feeder.h"

#include <inttypes.h>
#include <string.h>

#include "core/runtime/lookahead.h"
#include "core/train/batched_run.h"
#include "core/train/csv_data.h"
#include "core/train/memory.h"
#include "core/train/sharers.h"
#include "core/train/token_data.h"

/* ---- Loaders ---- */

static bool runs_whole(const tw_trainer *trainer)
{
    return trainer->settings->run_batch_size == TW_NO_INTEGER;
}

static tw_status load_arrays(const tw_trainer *trainer, tw_step_kind kind, const tw_dataset *data,
                             tw_loader **out_loader)
{
    const tw_model *model = trainer->model;
    const tw_objective *objective = &trainer->state.objective;
    tw_context *context = model->context;
    tw_feed *feeds =
        tw_allocate(context, model->inputs.count + objective->labels.count, sizeof *feeds);
    if (!feeds)
        return tw_out_of_memory();

    tw_loader_config config = {feeds, 0, trainer->settings->normalize,
                               tw_csv_data_options(trainer)};
    for (size_t i = 0; i < model->inputs.count; i++)
        feeds[config.feed_count++] = (tw_feed){model->inputs.items[i], false};
    for (size_t i = 0; kind != TW_STEP_RUN && i < objective->labels.count; i++)
        feeds[config.feed_count++] = (tw_feed){objective->labels.items[i], true};

    tw_status status = kind == TW_STEP_RUN && runs_whole(trainer)
                           ? tw_loader_create_whole(context, data, &config, out_loader)
                           : tw_loader_create(context, data, &config, out_loader);
    tw_free(context, feeds);
    return status;
}

static tw_status create_loader(const tw_trainer *trainer, tw_step_kind kind, const tw_dataset *data,
                               tw_loader **out_loader)
{
    const tw_array *token_file = tw_dataset_token_file(data);
    if (!token_file && trainer->settings->sequence_length != TW_NO_INTEGER)
        tw_log(trainer->arena.context, TW_LOG_WARNING,
               "sequence-length has no effect on data without a token file, FILE.bin");
    if (!token_file)
        return load_arrays(trainer, kind, data, out_loader);
    if (kind == TW_STEP_RUN)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s: a token file can be trained on or evaluated, but not run; give the "
                       "inputs as arrays",
                       token_file->path);

    tw_dataset *windows;
    TW_TRY(tw_token_data_create(trainer, data, &windows));
    tw_status status = load_arrays(trainer, kind, windows, out_loader);
    tw_dataset_destroy(windows);
    return status;
}

tw_status tw_trainer_create_loader(const tw_trainer *trainer, const tw_dataset *data,
                                   tw_loader **out_loader)
{
    TW_REQUIRE(out_loader);
    *out_loader = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(data);
    return create_loader(trainer, TW_STEP_TRAIN, data, out_loader);
}

/* ---- Opening ---- */

static tw_status check_label(const tw_loss_term *term, const tw_tensor *labels, int64_t index,
                             int64_t class_count)
{
    if (term->kind == TW_LOSS_BCE) {
        double probability = tw_load_real(labels->dtype, labels->data, index);
        if (probability >= 0 && probability <= 1)
            return NULL;
        return tw_fail(TW_INVALID_DATA, "label %g is out of range; expected 0 to 1%s", probability,
                       probability == UINT8_MAX ? ", so divide the labels by 255" : "");
    }
    int64_t label = tw_load_integer(labels->dtype, labels->data, index);
    if ((label >= 0 && label < class_count) || label == term->ignored_label)
        return NULL;
    return tw_fail(TW_INVALID_DATA,
                   "label %" PRId64 " is out of range; expected 0 to %" PRId64 ", or %" PRId64
                   " to ignore an example",
                   label, class_count - 1, term->ignored_label);
}

static tw_status check_labels(const tw_feeder *feeder, const tw_dataset *data,
                              const tw_loss_term *term, int64_t class_count)
{
    TW_TRY(tw_csv_data_check_classes(feeder, term->kind == TW_LOSS_BCE ? 2 : class_count));
    size_t feed = term->label;
    const tw_array *token_file = tw_dataset_token_file(data);
    if (token_file && strcmp(tw_loader_source(feeder->loader, feed), token_file->path) == 0)
        return tw_token_data_check_classes(feeder->trainer, data, class_count);

    for (int64_t example = 0; example < feeder->example_count; example++) {
        const tw_tensor *labels;
        TW_TRY(tw_loader_gather_feed(feeder->loader, feed, &example, 1, &labels));
        int64_t count = tw_shape_count(labels->shape);
        for (int64_t i = 0; i < count; i++) {
            tw_status status = check_label(term, labels, i, class_count);
            if (status)
                return tw_annotate(status, "%s: example %" PRId64,
                                   tw_loader_source(feeder->loader, feed), example);
        }
    }
    return NULL;
}

static tw_status plan_batch(const tw_feeder *feeder, tw_step_kind kind, int64_t size,
                            tw_planned_step **out_step)
{
    tw_trainer *trainer = feeder->trainer;
    const tw_batch *batch;
    TW_TRY(tw_loader_gather(feeder->loader, feeder->order, size, &batch));
    TW_TRY(tw_trainer_request(trainer, kind, batch));

    tw_status status = tw_trainer_plan(trainer, out_step);
    if (!status && trainer->settings->memory_limit)
        status = tw_memory_expect(trainer, *out_step);
    if (tw_status_code(status) == TW_INVALID_DATA && trainer->state.objective.labels.count > 0)
        return tw_annotate(status, "%s",
                           tw_loader_source(feeder->loader, trainer->model->inputs.count));
    return status;
}

static tw_status rehearse(const tw_feeder *feeder, const tw_dataset *data)
{
    tw_planned_step *step;
    TW_TRY(plan_batch(feeder, feeder->kind, feeder->batch_size, &step));
    const tw_objective *objective = &feeder->trainer->state.objective;
    for (size_t i = 0; i < objective->terms.count; i++)
        if (tw_loss_classifies(objective->terms.items[i].kind))
            TW_TRY(check_labels(feeder, data, &objective->terms.items[i], step->class_counts[i]));

    int64_t left_over = feeder->taken_count % feeder->batch_size;
    bool is_filled_up = feeder->batch_is_fixed && feeder->kind == TW_STEP_EVALUATE;
    if (is_filled_up || left_over == 0)
        return NULL;
    return tw_annotate(plan_batch(feeder, feeder->kind, left_over, &step),
                       "the last batch, of %" PRId64 " examples", left_over);
}

/* Finds none if the plan depends on a feed's elements, since another batch's may read others. */
static tw_status find_counted_feeds(tw_feeder *feeder)
{
    tw_planned_step *step;
    TW_TRY(plan_batch(feeder, TW_STEP_COUNT, feeder->batch_size, &step));
    size_t feed_count = step->request.tensor_count;
    for (size_t i = 0; i < feed_count; i++)
        if (step->request.tensors[i].data)
            return NULL;

    feeder->counted_feeds = tw_allocate(feeder->trainer->arena.context, feed_count, sizeof(bool));
    if (!feeder->counted_feeds)
        return tw_out_of_memory();
    for (size_t i = 0; i < step->plan->uploads.count; i++) {
        size_t position = step->plan->uploads.items[i].position;
        if (position >= TW_INPUT_FIRST_TENSOR && position < TW_INPUT_FIRST_TENSOR + feed_count)
            feeder->counted_feeds[position - TW_INPUT_FIRST_TENSOR] = true;
    }
    return NULL;
}

/* Without the sequence-length option, only the data tells that this is a language model. */
static void expect_classes_last(tw_objective *objective)
{
    for (size_t i = 0; i < objective->terms.count; i++)
        objective->terms.items[i].prefers_last_axis = true;
}

static bool has_next_batch(void *data)
{
    const tw_feeder *feeder = data;
    return feeder->next_examples != NULL;
}

static const void *peek_at_next_batch(void *data, size_t position)
{
    const tw_feeder *feeder = data;
    if (!tw_prefetcher_finish(feeder->prefetcher, feeder->next_examples, feeder->batch_size))
        return NULL;
    return tw_loader_spare_elements(feeder->loader, position - TW_INPUT_FIRST_TENSOR);
}

static tw_status start_reading_ahead(tw_feeder *feeder)
{
    tw_trainer *trainer = feeder->trainer;
    TW_TRY(tw_prefetcher_create(trainer->arena.context, feeder->loader, feeder->batch_size,
                                &feeder->prefetcher));
    /* A limit is for what steps need, and would not count the second batch on the device. */
    if (trainer->settings->memory_limit)
        return NULL;
    tw_input_source source = {
        .first_position = TW_INPUT_FIRST_TENSOR,
        .count = trainer->model->inputs.count + trainer->state.objective.labels.count,
        .has_next = has_next_batch,
        .next_elements = peek_at_next_batch,
        .data = feeder,
    };
    return tw_lookahead_create(&trainer->devices, &source, &feeder->lookahead);
}

/* Shortens a batch that is larger than the data, as far as the model allows. */
static void count_examples(tw_feeder *feeder)
{
    int64_t fixed = tw_trainer_fixed_batch_size(feeder->trainer);
    feeder->batch_is_fixed = fixed != TW_FREE;
    feeder->example_count = feeder->taken_count = tw_loader_example_count(feeder->loader);
    if (feeder->batch_is_fixed && feeder->kind != TW_STEP_EVALUATE)
        feeder->taken_count -= feeder->example_count % fixed;

    int64_t most =
        feeder->batch_is_fixed && feeder->taken_count < fixed ? fixed : feeder->taken_count;
    if (feeder->batch_size > most)
        feeder->batch_size = most;
}

tw_status tw_feeder_open(tw_feeder *feeder, tw_trainer *trainer, tw_step_kind kind,
                         const tw_dataset *data)
{
    *feeder = (tw_feeder){.trainer = trainer, .kind = kind};
    TW_TRY(tw_objective_require(&trainer->state.objective, trainer->model));
    TW_TRY(tw_trainer_batch_size(trainer, kind, &feeder->batch_size));
    TW_TRY(create_loader(trainer, kind, data, &feeder->loader));
    if (tw_dataset_token_file(data))
        expect_classes_last(&trainer->state.objective);

    count_examples(feeder);
    bool shuffles = kind != TW_STEP_EVALUATE && feeder->example_count > feeder->batch_size;
    int64_t length = shuffles ? feeder->example_count : feeder->batch_size;
    feeder->order = tw_allocate(trainer->arena.context, (size_t)length, sizeof *feeder->order);
    if (!feeder->order)
        return tw_out_of_memory();
    for (int64_t i = 0; i < length; i++)
        feeder->order[i] = i % feeder->example_count;
    TW_TRY(rehearse(feeder, data));

    if (kind != TW_STEP_EVALUATE && trainer->settings->gradient_accumulation_steps > 1)
        TW_TRY(find_counted_feeds(feeder));
    return feeder->example_count > feeder->batch_size ? start_reading_ahead(feeder) : NULL;
}

void tw_feeder_close(tw_feeder *feeder)
{
    if (!feeder->trainer)
        return;
    tw_lookahead_destroy(feeder->lookahead);
    tw_prefetcher_destroy(feeder->prefetcher);
    tw_loader_destroy(feeder->loader);
    tw_free(feeder->trainer->arena.context, feeder->order);
    tw_free(feeder->trainer->arena.context, feeder->counted_feeds);
}

/* ---- Batches ---- */

static tw_status gather(const tw_feeder *feeder, const int64_t *examples, int64_t count,
                        const tw_batch **out_batch)
{
    return feeder->prefetcher ? tw_prefetcher_gather(feeder->prefetcher, examples, count, out_batch)
                              : tw_loader_gather(feeder->loader, examples, count, out_batch);
}

static int64_t size_of_batch_from(const tw_feeder *feeder, int64_t first)
{
    int64_t remaining = feeder->taken_count - first;
    return remaining < feeder->batch_size ? remaining : feeder->batch_size;
}

/* Where this rank's batch after the one that ends here starts, or the end of the data. */
static int64_t start_of_next(const tw_feeder *feeder, int64_t end)
{
    int64_t skipped = feeder->trainer->state.team.data_size - 1;
    if (skipped > (feeder->taken_count - end) / feeder->batch_size)
        return feeder->taken_count;
    return end + skipped * feeder->batch_size;
}

/* Takes note of the batch that follows, of any size from 0 on. */
static void expect_batch(tw_feeder *feeder, const int64_t *examples, int64_t size)
{
    feeder->next_examples = size == feeder->batch_size ? examples : NULL;
    /* A short batch may be filled up, where the size is fixed. */
    int64_t least = feeder->batch_is_fixed ? feeder->batch_size : 1;
    if (size >= least && tw_prefetcher_pays(feeder->prefetcher))
        tw_prefetcher_start(feeder->prefetcher, examples, size);
}

tw_status tw_feeder_gather(tw_feeder *feeder, int64_t number, const tw_batch **out_batch)
{
    int64_t first = number * feeder->batch_size;
    int64_t size = size_of_batch_from(feeder, first);
    TW_TRY(gather(feeder, feeder->order + first, size, out_batch));
    int64_t next = start_of_next(feeder, first + size);
    expect_batch(feeder, feeder->order + next, size_of_batch_from(feeder, next));
    return NULL;
}

tw_status tw_feeder_gather_counted(tw_feeder *feeder, int64_t number, const tw_batch **out_batch)
{
    int64_t first = number * feeder->batch_size;
    int64_t size = size_of_batch_from(feeder, first);
    const int64_t *examples = feeder->order + first;
    if (!feeder->counted_feeds || size != feeder->batch_size)
        return tw_loader_gather(feeder->loader, examples, size, out_batch);
    return tw_loader_gather_some(feeder->loader, feeder->counted_feeds, examples, size, out_batch);
}

static const int64_t *list_range(tw_feeder *feeder, int64_t first, int64_t count, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        feeder->order[i] = first + (i < count ? i : count - 1);
    return feeder->order;
}

tw_status tw_feeder_gather_range(tw_feeder *feeder, int64_t first, int64_t count, int64_t size,
                                 const tw_batch **out_batch)
{
    TW_TRY(gather(feeder, list_range(feeder, first, count, size), size, out_batch));
    int64_t next = start_of_next(feeder, first + count);
    int64_t next_size = size_of_batch_from(feeder, next);
    expect_batch(feeder, list_range(feeder, next, next_size, next_size), next_size);
    return NULL;
}

/* ---- Running ---- */

static tw_status run_whole(tw_trainer *trainer, tw_loader *loader, const tw_batch **out_outputs)
{
    const tw_batch *inputs;
    tw_status status = tw_sharers_give_up(trainer, tw_loader_whole(loader, &inputs));
    if (!status)
        status = tw_trainer_run(trainer, inputs, out_outputs);
    if (tw_status_code(status) == TW_OUT_OF_MEMORY && !trainer->world)
        return tw_annotate(status, "running all examples at once, without run-batch-size");
    return status;
}

tw_status tw_trainer_run_dataset(tw_trainer *trainer, const tw_dataset *data,
                                 const tw_batch **out_outputs)
{
    TW_REQUIRE(out_outputs);
    *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(data);
    /* Ranks with different numbers of batches could wait for one another for ever. */
    if (trainer->world && !runs_whole(trainer))
        return tw_sharers_give_up(
            trainer,
            tw_fail(TW_INVALID_ARGUMENT, "run-batch-size is for a single rank; leave it out"));

    tw_loader *loader = NULL;
    TW_TRY(tw_sharers_give_up(trainer, create_loader(trainer, TW_STEP_RUN, data, &loader)));
    tw_status status = runs_whole(trainer) ? run_whole(trainer, loader, out_outputs)
                                           : tw_batched_run(trainer, loader, out_outputs);
    tw_loader_destroy(loader);
    return status;
}
