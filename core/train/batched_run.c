#include "core/train/batched_run.h"

#include <inttypes.h>

#include "core/data/spool.h"

typedef struct tw_joined_output {
    tw_tensor description; /* of one batch's part */
    tw_spool spool;
    tw_bytes elements;
} tw_joined_output;

typedef struct runner {
    tw_trainer *trainer;
    tw_loader *loader;
    int64_t example_count, batch_size;
    int64_t *examples;
} runner;

static tw_status choose_batch_size(runner *self)
{
    const tw_trainer *trainer = self->trainer;
    int64_t asked = trainer->settings->run_batch_size;
    int64_t fixed = tw_trainer_fixed_batch_size(trainer);
    if (fixed != TW_FREE && fixed != asked)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "run-batch-size is %" PRId64 ", but %s was exported with a fixed batch size "
                       "of %" PRId64 "; give that, or export the model with a dynamic batch axis",
                       asked, trainer->model->source, fixed);
    bool is_too_large = fixed == TW_FREE && asked > self->example_count;
    self->batch_size = is_too_large ? self->example_count : asked;
    return NULL;
}

static tw_status check_part(const runner *self, const tw_joined_output *joined,
                            const tw_tensor *part)
{
    if (part->shape.rank == 0 || part->shape.dims[0] != self->batch_size)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "the output '%s' has the shape %s for %" PRId64 " examples, so batches "
                       "cannot be joined along its axis 0; leave run-batch-size out",
                       part->name, tw_shape_format(part->shape).text, self->batch_size);
    if (!tw_shape_equal(part->shape, joined->description.shape))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "the output '%s' has the shape %s in one batch and %s in another, so they "
                       "cannot be joined; leave run-batch-size out",
                       part->name, tw_shape_format(joined->description.shape).text,
                       tw_shape_format(part->shape).text);
    return NULL;
}

/* The last batch is filled up with the last example, so that one plan serves all. */
static tw_status run_batch(runner *self, int64_t first)
{
    int64_t remaining = self->example_count - first;
    int64_t count = remaining < self->batch_size ? remaining : self->batch_size;
    for (int64_t i = 0; i < self->batch_size; i++)
        self->examples[i] = first + (i < count ? i : count - 1);
    const tw_batch *inputs;
    const tw_batch *outputs;
    TW_TRY(tw_loader_gather(self->loader, self->examples, self->batch_size, &inputs));
    TW_TRY(tw_trainer_run(self->trainer, inputs, &outputs));

    for (size_t i = 0; i < tw_batch_count(outputs); i++) {
        const tw_tensor *part = tw_batch_at(outputs, i);
        tw_joined_output *joined = &self->trainer->joined_outputs[i];
        if (first == 0)
            joined->description = (tw_tensor){part->name, part->dtype, part->shape, NULL};
        TW_TRY(check_part(self, joined, part));
        tw_shape kept = part->shape;
        kept.dims[0] = count;
        TW_TRY(tw_annotate(
            tw_spool_write(&joined->spool, part->data, tw_shape_bytes(kept, part->dtype)),
            "the output '%s'", part->name));
    }
    return NULL;
}

static tw_status run_batches(runner *self)
{
    tw_context *context = self->trainer->arena.context;
    self->examples = tw_allocate(context, (size_t)self->batch_size, sizeof *self->examples);
    tw_status status = self->examples ? NULL : tw_out_of_memory();
    for (int64_t first = 0; first < self->example_count && !status; first += self->batch_size)
        status = run_batch(self, first);
    tw_free(context, self->examples);
    return status;
}

/* Puts the joined outputs in the place of the last batch's. */
static tw_status hand_out(const runner *self)
{
    tw_batch *outputs = self->trainer->outputs;
    for (size_t i = 0; i < tw_batch_count(outputs); i++) {
        const tw_joined_output *joined = &self->trainer->joined_outputs[i];
        tw_tensor whole = joined->description;
        whole.shape.dims[0] = self->example_count;
        TW_TRY(tw_batch_set(outputs, whole.name, whole.dtype, whole.shape.rank, whole.shape.dims,
                            joined->elements.start));
    }
    return NULL;
}

static tw_status join_outputs(runner *self)
{
    tw_trainer *trainer = self->trainer;
    tw_context *context = trainer->arena.context;
    size_t count = trainer->model->outputs.count;
    tw_joined_output *joined = tw_allocate(context, count, sizeof *joined);
    if (!joined)
        return tw_out_of_memory();
    trainer->joined_outputs = joined;
    for (size_t i = 0; i < count; i++)
        joined[i].spool.context = context;

    tw_status status = run_batches(self);
    for (size_t i = 0; i < count; i++)
        status = tw_spool_finish(&joined[i].spool, status, &joined[i].elements);
    return status ? status : hand_out(self);
}

tw_status tw_batched_run(tw_trainer *trainer, tw_loader *loader, const tw_batch **out_outputs)
{
    tw_batched_run_release(trainer);
    runner self = {trainer, loader, .example_count = tw_loader_example_count(loader)};
    TW_TRY(choose_batch_size(&self));
    tw_status status = join_outputs(&self);
    if (status)
        tw_batched_run_release(trainer);
    else
        *out_outputs = trainer->outputs;
    return status;
}

void tw_batched_run_release(tw_trainer *trainer)
{
    if (!trainer->joined_outputs)
        return;
    for (size_t i = 0; i < trainer->model->outputs.count; i++)
        tw_bytes_release(trainer->arena.context, &trainer->joined_outputs[i].elements);
    tw_free(trainer->arena.context, trainer->joined_outputs);
    trainer->joined_outputs = NULL;
}
