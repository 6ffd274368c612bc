/* A training job as a list of calls of the public API. Nothing here asserts, so threads and child
 * processes may use it. */
#ifndef TW_TESTS_ENDURANCE_JOB_H
#define TW_TESTS_ENDURANCE_JOB_H

#include "core/base/status.h"

/* Start one as {.device = name}. A call makes the handles that it needs and the job lacks. */
typedef struct tw_job {
    const char *device;
    tw_context *context;
    tw_options *options;
    tw_model *model;
    tw_dataset *data;
    tw_trainer *trainer;
    tw_loader *loader;
    double loss; /* the latest */
    size_t warning_count;
} tw_job;

typedef tw_status tw_action(tw_job *job, const char *argument);

/* These take a path, or a source of data. */
tw_action tw_job_configure, tw_job_load_model, tw_job_add_data, tw_job_save_checkpoint,
    tw_job_load_checkpoint, tw_job_save_weights, tw_job_load_weights, tw_job_save_model;
/* Loads options.json, model.onnx and the given source of data. */
tw_action tw_job_load_all;
/* Takes "NAME=VALUE". */
tw_action tw_job_set;
/* These take NULL. The first replaces the job's trainer and loader. */
tw_action tw_job_create_trainer, tw_job_fit, tw_job_evaluate;
/* Takes NULL. A hash of the output takes the place of the loss. */
tw_action tw_job_run_data;
/* These take a batch size, in digits. The number of updates so far chooses the examples. */
tw_action tw_job_prepare, tw_job_step, tw_job_step_outputs, tw_job_evaluate_batch;

typedef struct tw_call {
    tw_action *action; /* NULL ends a list */
    const char *argument;
    const char *name;  /* for messages; sweeps fail only the calls that have one */
    size_t lost_bytes; /* that an outside library may leak when it is failed */
} tw_call;

TW_MUST_USE tw_status tw_job_run(tw_job *job, const tw_call *calls);

/* A hash of every bit of the trainer's weights, statistics and moments, and of its counters. It is
 * 0 if there is no trainer, or if that refuses to be read. */
uint64_t tw_job_state(const tw_job *job);

/* Destroys its handles. The job can then start anew. */
void tw_job_end(tw_job *job);

#endif
