/* The trainer's insides, for the loops and reports that are built on its steps. */
#ifndef TW_TRAIN_TRAINER_H
#define TW_TRAIN_TRAINER_H

#include "core/ranks/world.h"
#include "core/step/loss_scale.h"
#include "core/step/step_cache.h"

/* With the weights and their optimizer state, all that training has changed between two updates. */
typedef struct tw_counters {
    int64_t updates;
    int64_t attempts; /* updates and skipped ones; decides the data's position and random keys */
    int64_t skips_in_a_row;
    double learning_rate; /* the option's, or the caller's in its place */
    tw_loss_scale loss_scale;
} tw_counters;

/* How far the ranks have come with an update; see joint_window.h. */
typedef enum tw_window_stage {
    TW_WINDOW_CLOSED,
    TW_WINDOW_OPEN,
    TW_WINDOW_SETTLED,
} tw_window_stage;

/* The micro-batches since the last update. */
typedef struct tw_window_state {
    int64_t micro_batches, examples;
    bool has_gradients; /* from them, or from the caller */
    bool *reached;      /* for each weight, whether it has one */
    double *terms;      /* each loss term so far, unweighted */

    int64_t announced_examples;         /* 0 unless the caller has announced the window */
    TW_VECTOR(double) announced_counts; /* from the opening on, those of all ranks */

    tw_window_stage stage;
    double joint_examples; /* of all ranks: those announced, and once settled those trained on */
} tw_window_state;

/* The statistics that the standardize option has added, until they are measured; then zeroed. */
typedef struct tw_standardization {
    size_t input;
    const char *mean, *deviation; /* the initializers' names */
} tw_standardization;

/* How the model is dealt out; see arrangement.h. The arrays have an entry for each weight. */
typedef struct tw_arrangement {
    const tw_sharding **shardings;
    uint64_t *stages; /* a bit for each stage that reads the weight */
    int32_t *node_stages;
    bool is_made;
    bool has_lost_weights; /* memory ran out while they were cut */
} tw_arrangement;

/* What a failure has left partly loaded. */
typedef enum tw_partial_load {
    TW_NO_PARTIAL_LOAD,
    TW_PARTIAL_WEIGHTS,
    TW_PARTIAL_CHECKPOINT,
} tw_partial_load;

struct tw_trainer {
    tw_arena arena;
    tw_world *world; /* NULL unless there are other ranks */
    bool only_plans; /* it never runs a step, and leaves the weights' elements alone */
    int64_t number;  /* among the world's trainers, from 1 */
    tw_model *model;
    tw_standardization standardization;
    tw_options *options;
    const tw_settings *settings;
    tw_devices devices;
    tw_training_state state;
    tw_step_cache steps;
    size_t compilations; /* so far; numbers the dumps of graphs */
    tw_profile *profile; /* NULL unless the options ask for one */

    tw_counters counters;
    tw_partial_load partial_load;
    bool caller_sets_loss_scale;
    tw_window_state window;
    int64_t total_updates;  /* for the schedule; TW_NO_INTEGER while it is not known */
    uint64_t forward_steps; /* since the last attempt at an update */
    tw_arrangement arrangement;
    bool has_prepared_homes;
    bool reported_fallback;
    bool started_log;
    bool started_checkpoints;
    bool was_restored;                          /* from a checkpoint, since the last fit began */
    int64_t fitted_examples, fitted_batch_size; /* of the latest fit's training data, or 0 */

    /* The latest step's request and scalars. */
    tw_step_request request;
    struct {
        bool *wanted, *reached;
    } coming_update;
    struct {
        uint64_t random_key;
        int64_t update_number;
        bool window_open;
        void *controls;
        double *rates;
    } scalars;

    TW_VECTOR(double) tallies; /* of the latest evaluation, each summed over its batches */

    /* What calls hand out. */
    tw_batch *outputs, *input_gradients;
    struct tw_joined_output *joined_outputs; /* NULL, or one for each output; see batched_run.h */
    tw_metrics metrics;
    tw_progress last_update;
    double *batch_terms; /* each loss term of the latest batch alone, unweighted */
    tw_batch *details;
    double *detail_values; /* which that batch points to */
};

/* A trainer that only plans; see imagined_ranks.h. It accepts a model that has unsupported nodes.
 */
TW_MUST_USE tw_status tw_trainer_open(tw_model *model, const tw_options *options,
                                      tw_trainer **out_trainer);

/* Whether this is the rank that writes logs and files. */
static inline bool tw_trainer_writes(const tw_trainer *trainer)
{
    return tw_world_rank(trainer->world) == 0;
}

/* ---- request.c. A step is requested, planned and run, in this order. ---- */

/* The size of axis 0 that the model's inputs demand, or TW_FREE. */
int64_t tw_trainer_fixed_batch_size(const tw_trainer *trainer);
/* The batch size to train or evaluate with. Fails if the options and the model disagree. */
TW_MUST_USE tw_status tw_trainer_batch_size(const tw_trainer *trainer, tw_step_kind kind,
                                            int64_t *out_size);
/* The kind of step that tw_trainer_step takes next. */
tw_step_kind tw_trainer_training_kind(const tw_trainer *trainer);

/* Checks a batch against the model's inputs and the labels, and makes it the latest request. A run
 * wants every output. An update takes no batch. */
TW_MUST_USE tw_status tw_trainer_request(tw_trainer *trainer, tw_step_kind kind,
                                         const tw_batch *batch);
/* The same for a batch that must have examples. */
TW_MUST_USE tw_status tw_trainer_request_examples(tw_trainer *trainer, tw_step_kind kind,
                                                  const tw_batch *batch);
/* The same for a run or a split step that wants the named outputs, or all for NULL. The batch may
 * lack inputs that they do not need. A split step without names has the loss, if there is one. */
TW_MUST_USE tw_status tw_trainer_request_outputs(tw_trainer *trainer, tw_step_kind kind,
                                                 const tw_batch *batch, const char *const *names);
/* Requests the update that will follow a last micro-batch. The former request's arrays stay as they
 * are, and the caller puts it back. */
void tw_trainer_request_update_after(tw_trainer *trainer, const tw_planned_step *last);
/* Requests a step without data, for the inputs as the model declares them and the batch size.
 * Other free axes get free_size. Sets *out_guessed if there were any, or if a rank or type is open.
 */
TW_MUST_USE tw_status tw_trainer_request_declared(tw_trainer *trainer, tw_step_kind kind,
                                                  int64_t free_size, bool *out_guessed);
/* Fails if the latest request has none. */
TW_MUST_USE tw_status tw_trainer_require_examples(const tw_trainer *trainer);
/* The size of axis 0 of a request's first tensor, or 1 if it has none. */
int64_t tw_request_examples(const tw_step_request *request);
/* Whether it is an update, or a whole step on an empty batch. */
bool tw_request_is_idle(const tw_step_request *request);
/* As the model or the objective declares a request's tensor. */
const tw_tensor *tw_trainer_declared_tensor(const tw_trainer *trainer, size_t index);

/* ---- execute.c. The steps that these give last until the next is planned. ---- */

/* Finds or makes the plan for the latest request. */
TW_MUST_USE tw_status tw_trainer_plan(tw_trainer *trainer, tw_planned_step **out_step);
/* The same for any request. */
TW_MUST_USE tw_status tw_trainer_plan_request(tw_trainer *trainer, const tw_step_request *request,
                                              tw_planned_step **out_step);
/* Plans the latest request, and takes the memory that running it needs. */
TW_MUST_USE tw_status tw_trainer_get_ready(tw_trainer *trainer, tw_planned_step **out_step);
/* Plans and runs the latest request; only the forward pass of a split step. */
TW_MUST_USE tw_status tw_trainer_execute(tw_trainer *trainer, tw_planned_step **out_step);
/* The same as one of the lookahead's series of runs, unless that is NULL. */
TW_MUST_USE tw_status tw_trainer_execute_ahead(tw_trainer *trainer, tw_lookahead *lookahead,
                                               tw_planned_step **out_step);

/* One of a step's scalar results. */
double tw_step_result(const tw_planned_step *step, size_t position);

/* ---- window.c ---- */

/* Makes the batch of details that updates are reported with. */
TW_MUST_USE tw_status tw_window_set_up(tw_trainer *trainer);
/* Comes before each micro-batch that has a loss. */
TW_MUST_USE tw_status tw_window_open(tw_trainer *trainer);
/* The weighted sum of the window's terms. */
double tw_window_loss(const tw_trainer *trainer);
/* Keeps the terms of a step's forward pass for tw_trainer_last_loss. */
void tw_window_note_terms(tw_trainer *trainer, const tw_planned_step *step);
/* Takes note of a micro-batch whose gradients have been accumulated. */
void tw_window_add(tw_trainer *trainer, const tw_planned_step *step);
/* Counts the update or the skip that a step has made, and closes the window. commit is the position
 * of the step's first tw_commit_result. */
TW_MUST_USE tw_status tw_window_conclude(tw_trainer *trainer, const tw_planned_step *step,
                                         size_t commit);

/* ---- stepping.c ---- */

/* tw_trainer_step as one of the lookahead's series of runs, unless that is NULL. */
TW_MUST_USE tw_status tw_trainer_step_ahead(tw_trainer *trainer, const tw_batch *batch,
                                            tw_lookahead *lookahead, double *out_loss);
/* tw_trainer_update, whose errors do not name the step. */
TW_MUST_USE tw_status tw_window_update(tw_trainer *trainer);

#endif
