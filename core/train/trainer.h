/* The trainer's insides, for the loops and reports that are built on its steps. */
#ifndef TW_TRAIN_TRAINER_H
#define TW_TRAIN_TRAINER_H

#include "core/train/step_cache.h"

struct tw_trainer {
    tw_arena arena;
    tw_model *model;
    tw_options *options;
    const tw_settings *settings;
    tw_devices devices;
    tw_training_state state;
    tw_step_cache steps;

    int64_t updates;        /* the host's copy of state.update_count */
    uint64_t forward_steps; /* since the last update */
    double learning_rate;
    bool reported_fallback;
    bool started_log;

    tw_step_request request; /* the latest, with room for the model's inputs and a label */
    const void **inputs;     /* its data, in the order of the step's inputs */
    tw_batch *outputs;
    tw_metrics metrics;
    tw_batch *gradient_norms; /* NULL without the option */
    double *norm_values;      /* which that batch points to */
};

/* Like tw_trainer_create, but accepts a model that has unsupported nodes. */
TW_MUST_USE tw_status tw_trainer_open(tw_model *model, const tw_options *options,
                                      tw_trainer **out_trainer);

/* The size of axis 0 that the model's inputs demand, or TW_FREE. */
int64_t tw_trainer_fixed_batch_size(const tw_trainer *trainer);
/* The batch size to train or evaluate with. Fails if the options and the model disagree. */
TW_MUST_USE tw_status tw_trainer_batch_size(const tw_trainer *trainer, tw_step_kind kind,
                                            int64_t *out_size);

/* A step is requested, planned and run, in this order. */

/* Checks a batch against the model's inputs, and makes it the latest request. */
TW_MUST_USE tw_status tw_trainer_request(tw_trainer *trainer, tw_step_kind kind,
                                         const tw_batch *batch);
/* Requests a step without data, for the inputs as the model declares them and the batch size.
 * Other free axes get free_size. Sets *out_guessed if there were any, or if a rank or type is open.
 */
TW_MUST_USE tw_status tw_trainer_request_declared(tw_trainer *trainer, tw_step_kind kind,
                                                  int64_t free_size, bool *out_guessed);
/* Finds or makes the plan for the latest request. It lasts until the next call. */
TW_MUST_USE tw_status tw_trainer_plan(tw_trainer *trainer, const tw_planned_step **out_step);
/* Plans and runs the latest request. Its results last until the next call. */
TW_MUST_USE tw_status tw_trainer_execute(tw_trainer *trainer, const tw_plan **out_plan);

#endif
