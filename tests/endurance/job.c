#include "tests/endurance/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/map.h"
#include "core/base/tensor.h"
#include "tests/endurance/inputs.h"

enum {
    LARGEST_BATCH = 128,
    LONGEST_NAME = 64,
};

/* ---- Setting up ---- */

static void count_warning(void *user_data, tw_log_level level, const char *message)
{
    (void)message;
    tw_job *job = user_data;
    if (level == TW_LOG_WARNING)
        job->warning_count++;
}

static tw_status need_context(tw_job *job)
{
    if (job->context)
        return NULL;
    TW_TRY(tw_context_create(NULL, &job->context));
    tw_context_set_log_handler(job->context, count_warning, job);
    return NULL;
}

tw_status tw_job_configure(tw_job *job, const char *argument)
{
    TW_TRY(need_context(job));
    if (!job->options)
        TW_TRY(tw_options_create(job->context, &job->options));
    TW_TRY(tw_options_load(job->options, argument));
    return tw_options_set(job->options, "device", job->device);
}

tw_status tw_job_set(tw_job *job, const char *argument)
{
    char name[LONGEST_NAME];
    int length = (int)strcspn(argument, "=");
    snprintf(name, sizeof name, "%.*s", length, argument);
    return tw_options_set(job->options, name, argument + length + 1);
}

tw_status tw_job_load_model(tw_job *job, const char *argument)
{
    TW_TRY(need_context(job));
    tw_model_destroy(job->model);
    return tw_model_load(job->context, argument, &job->model);
}

tw_status tw_job_add_data(tw_job *job, const char *argument)
{
    TW_TRY(need_context(job));
    if (!job->data)
        TW_TRY(tw_dataset_create(job->context, &job->data));
    return tw_dataset_add(job->data, argument);
}

tw_status tw_job_load_all(tw_job *job, const char *argument)
{
    TW_TRY(tw_job_configure(job, "options.json"));
    TW_TRY(tw_job_load_model(job, "model.onnx"));
    return tw_job_add_data(job, argument);
}

static void drop_trainer(tw_job *job)
{
    tw_trainer_destroy(job->trainer);
    tw_loader_destroy(job->loader);
    job->trainer = NULL;
    job->loader = NULL;
}

tw_status tw_job_create_trainer(tw_job *job, const char *argument)
{
    (void)argument;
    drop_trainer(job);
    return tw_trainer_create(job->model, job->options, &job->trainer);
}

/* ---- Training ---- */

static tw_status gather(tw_job *job, const char *size, const tw_batch **out_batch)
{
    if (!job->loader)
        TW_TRY(tw_trainer_create_loader(job->trainer, job->data, &job->loader));
    int64_t examples[LARGEST_BATCH];
    for (int64_t i = 0; i < LARGEST_BATCH; i++)
        examples[i] = (tw_trainer_update_count(job->trainer) + i) % TW_EXAMPLE_COUNT;
    return tw_loader_gather(job->loader, examples, strtol(size, NULL, 10), out_batch);
}

tw_status tw_job_prepare(tw_job *job, const char *argument)
{
    const tw_batch *batch;
    TW_TRY(gather(job, argument, &batch));
    return tw_trainer_prepare(job->trainer, batch);
}

tw_status tw_job_step(tw_job *job, const char *argument)
{
    const tw_batch *batch;
    TW_TRY(gather(job, argument, &batch));
    return tw_trainer_step(job->trainer, batch, &job->loss);
}

tw_status tw_job_step_outputs(tw_job *job, const char *argument)
{
    const tw_batch *batch;
    const tw_batch *outputs;
    TW_TRY(gather(job, argument, &batch));
    return tw_trainer_step_outputs(job->trainer, batch, &outputs, &job->loss);
}

tw_status tw_job_evaluate_batch(tw_job *job, const char *argument)
{
    const tw_batch *batch;
    const tw_metrics *metrics;
    TW_TRY(gather(job, argument, &batch));
    TW_TRY(tw_trainer_evaluate_batch(job->trainer, batch, &metrics));
    job->loss = metrics->loss;
    return NULL;
}

tw_status tw_job_evaluate(tw_job *job, const char *argument)
{
    (void)argument;
    const tw_metrics *metrics;
    TW_TRY(tw_trainer_evaluate(job->trainer, job->data, &metrics));
    job->loss = metrics->loss;
    return NULL;
}

tw_status tw_job_run_data(tw_job *job, const char *argument)
{
    (void)argument;
    const tw_batch *outputs;
    TW_TRY(tw_trainer_run_dataset(job->trainer, job->data, &outputs));
    const tw_tensor *output = tw_batch_at(outputs, 0);
    job->loss = (uint32_t)tw_hash(output->data, tw_shape_bytes(output->shape, output->dtype));
    return NULL;
}

tw_status tw_job_fit(tw_job *job, const char *argument)
{
    (void)argument;
    return tw_trainer_fit(job->trainer, job->data, job->data, NULL, NULL);
}

/* ---- Files ---- */

tw_status tw_job_save_checkpoint(tw_job *job, const char *argument)
{
    return tw_trainer_save_checkpoint(job->trainer, argument);
}

tw_status tw_job_load_checkpoint(tw_job *job, const char *argument)
{
    return tw_trainer_load_checkpoint(job->trainer, argument);
}

tw_status tw_job_save_weights(tw_job *job, const char *argument)
{
    return tw_trainer_save_weights(job->trainer, argument);
}

tw_status tw_job_load_weights(tw_job *job, const char *argument)
{
    return tw_trainer_load_weights(job->trainer, argument);
}

tw_status tw_job_save_model(tw_job *job, const char *argument)
{
    return tw_trainer_save_model(job->trainer, argument);
}

/* ---- The whole ---- */

tw_status tw_job_run(tw_job *job, const tw_call *calls)
{
    for (; calls->action; calls++)
        TW_TRY(calls->action(job, calls->argument));
    return NULL;
}

static tw_status add_to_hash(tw_trainer *trainer, tw_quantity quantity, const tw_tensor *weight,
                             uint64_t *hash)
{
    float elements[TW_WIDE * TW_WIDE];
    size_t bytes = sizeof *elements;
    for (int axis = 0; axis < tw_tensor_rank(weight); axis++)
        bytes *= (size_t)tw_tensor_dims(weight)[axis];
    TW_TRY(tw_trainer_get(trainer, quantity, tw_tensor_name(weight), elements, bytes));
    *hash = tw_hash_combine(*hash, tw_hash(elements, bytes));
    return NULL;
}

static tw_status hash_state(tw_trainer *trainer, uint64_t *out_hash)
{
    *out_hash = tw_hash_combine((uint64_t)tw_trainer_update_count(trainer) + 1,
                                (uint64_t)tw_trainer_attempt_count(trainer));
    const tw_tensor *weight;
    for (size_t i = 0; (weight = tw_trainer_weight(trainer, i)); i++)
        TW_TRY(add_to_hash(trainer, TW_WEIGHTS, weight, out_hash));
    for (size_t i = 0; (weight = tw_trainer_parameter(trainer, i)); i++) {
        TW_TRY(add_to_hash(trainer, TW_GRADIENTS, weight, out_hash));
        TW_TRY(add_to_hash(trainer, TW_FIRST_MOMENTS, weight, out_hash));
        TW_TRY(add_to_hash(trainer, TW_SECOND_MOMENTS, weight, out_hash));
    }
    return NULL;
}

uint64_t tw_job_state(const tw_job *job)
{
    uint64_t hash = 0;
    tw_status status = job->trainer ? hash_state(job->trainer, &hash) : NULL;
    bool is_refused = status != NULL;
    tw_status_destroy(status);
    return is_refused ? 0 : hash;
}

void tw_job_end(tw_job *job)
{
    drop_trainer(job);
    tw_dataset_destroy(job->data);
    tw_model_destroy(job->model);
    tw_options_destroy(job->options);
    tw_context_destroy(job->context);
    *job = (tw_job){.device = job->device};
}
