#include "core/train/feeder.h"

#include <inttypes.h>

static tw_status create_loader(const tw_trainer *trainer, tw_step_kind kind, const tw_dataset *data,
                               tw_loader **out_loader)
{
    const tw_model *model = trainer->model;
    const tw_objective *objective = &trainer->state.objective;
    tw_context *context = model->context;
    tw_feed *feeds =
        tw_allocate(context, model->inputs.count + objective->labels.count, sizeof *feeds);
    if (!feeds)
        return tw_out_of_memory();

    tw_loader_config config = {feeds, 0, trainer->settings->normalize};
    for (size_t i = 0; i < model->inputs.count; i++)
        feeds[config.feed_count++] = (tw_feed){model->inputs.items[i], false};
    for (size_t i = 0; kind != TW_STEP_RUN && i < objective->labels.count; i++)
        feeds[config.feed_count++] = (tw_feed){objective->labels.items[i], true};

    tw_status status = kind == TW_STEP_RUN
                           ? tw_loader_create_whole(context, data, &config, out_loader)
                           : tw_loader_create(context, data, &config, out_loader);
    tw_free(context, feeds);
    return status;
}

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

static tw_status check_labels(const tw_feeder *feeder, const tw_loss_term *term,
                              int64_t class_count)
{
    size_t feed = term->label;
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

static tw_status plan_batch(const tw_feeder *feeder, int64_t size, tw_planned_step **out_step)
{
    tw_trainer *trainer = feeder->trainer;
    const tw_batch *batch;
    TW_TRY(tw_loader_gather(feeder->loader, feeder->order, size, &batch));
    TW_TRY(tw_trainer_request(trainer, feeder->kind, batch));

    tw_status status = tw_trainer_plan(trainer, out_step);
    if (tw_status_code(status) == TW_INVALID_DATA && trainer->state.objective.labels.count > 0)
        return tw_annotate(status, "%s",
                           tw_loader_source(feeder->loader, trainer->model->inputs.count));
    return status;
}

static tw_status rehearse(const tw_feeder *feeder)
{
    tw_planned_step *step;
    TW_TRY(plan_batch(feeder, feeder->batch_size, &step));
    const tw_objective *objective = &feeder->trainer->state.objective;
    for (size_t i = 0; i < objective->terms.count; i++)
        if (tw_loss_classifies(objective->terms.items[i].kind))
            TW_TRY(check_labels(feeder, &objective->terms.items[i], step->class_counts[i]));

    int64_t left_over = feeder->example_count % feeder->batch_size;
    if (feeder->batch_is_fixed || left_over == 0)
        return NULL;
    return tw_annotate(plan_batch(feeder, left_over, &step),
                       "the last batch, of %" PRId64 " examples", left_over);
}

tw_status tw_feeder_open(tw_feeder *feeder, tw_trainer *trainer, tw_step_kind kind,
                         const tw_dataset *data)
{
    *feeder = (tw_feeder){.trainer = trainer, .kind = kind};
    TW_TRY(tw_objective_require(&trainer->state.objective, trainer->model));
    TW_TRY(tw_trainer_batch_size(trainer, kind, &feeder->batch_size));
    TW_TRY(create_loader(trainer, kind, data, &feeder->loader));

    feeder->example_count = tw_loader_example_count(feeder->loader);
    feeder->batch_is_fixed = tw_trainer_fixed_batch_size(trainer) != TW_FREE;
    if (!feeder->batch_is_fixed && feeder->batch_size > feeder->example_count)
        feeder->batch_size = feeder->example_count;

    bool shuffles = kind != TW_STEP_EVALUATE && feeder->example_count > feeder->batch_size;
    int64_t length = shuffles ? feeder->example_count : feeder->batch_size;
    feeder->order = tw_allocate(trainer->arena.context, (size_t)length, sizeof *feeder->order);
    if (!feeder->order)
        return tw_out_of_memory();
    for (int64_t i = 0; i < length; i++)
        feeder->order[i] = i % feeder->example_count;
    return rehearse(feeder);
}

void tw_feeder_close(tw_feeder *feeder)
{
    tw_loader_destroy(feeder->loader);
    if (feeder->order)
        tw_free(feeder->trainer->arena.context, feeder->order);
}

tw_status tw_trainer_run_dataset(tw_trainer *trainer, const tw_dataset *data,
                                 const tw_batch **out_outputs)
{
    TW_REQUIRE(out_outputs);
    *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(data);

    tw_loader *loader;
    TW_TRY(create_loader(trainer, TW_STEP_RUN, data, &loader));
    const tw_batch *inputs;
    tw_status status = tw_loader_whole(loader, &inputs);
    if (!status)
        status = tw_trainer_run(trainer, inputs, out_outputs);
    tw_loader_destroy(loader);
    return status;
}
