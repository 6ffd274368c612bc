/* The graph of one whole step, for one set of input shapes. */
#ifndef TW_TRAIN_STEP_H
#define TW_TRAIN_STEP_H

#include "core/train/options.h"
#include "core/train/weights.h"

typedef enum tw_step_kind {
    TW_STEP_TRAIN,    /* its results are those of tw_training_result */
    TW_STEP_EVALUATE, /* its results are those of tw_tally */
    TW_STEP_RUN,      /* its results are the model's outputs */
} tw_step_kind;

typedef enum tw_training_result {
    TW_RESULT_LOSS,
    /* With the gradient-norms option: a scalar for each weight whose role is parameter. */
    TW_RESULT_FIRST_NORM,
} tw_training_result;

/* Scalars: the parts of the loss as in loss_parts.h, of which an attached loss has one, counted. */
typedef enum tw_tally {
    TW_TALLY_HITS, /* right predictions, or 0 unless the loss classifies */
    TW_TALLY_SUMMED,
    TW_TALLY_AVERAGED,
    TW_TALLY_FIRST_COUNTED, /* a total and a count for each */
} tw_tally;

/* The graph's inputs are these scalars and then the request's tensors. */
typedef enum tw_step_input {
    TW_INPUT_RANDOM_KEY,
    TW_INPUT_LEARNING_RATE,
    TW_INPUT_FIRST_TENSOR,
} tw_step_input;

typedef struct tw_step_request {
    tw_step_kind kind;
    /* The model's inputs, in order, and then the label if the step has an attached loss. They may
     * lack data, and then a label without a type is guessed. */
    tw_tensor *tensors;
    size_t tensor_count;
    /* For evaluation with an attached loss: how many examples at the batch's end only fill it. */
    int64_t filler_count;
    struct tw_refusals *refusals; /* as for tw_lower */
} tw_step_request;

/* What lasts from step to step. */
typedef struct tw_training_state {
    tw_weights weights;
    tw_variable update_count;
} tw_training_state;

typedef struct tw_step_graph {
    tw_graph *graph;
    int64_t class_count; /* of an attached loss that has classes, otherwise 0 */
} tw_step_graph;

/* The graph borrows names, the state and the request's data. */
TW_MUST_USE tw_status tw_step_build(const tw_settings *settings, tw_training_state *state,
                                    const tw_step_request *request, tw_arena *names,
                                    tw_step_graph *out_step);

#endif
