/* The graph of one whole step, for one set of input shapes. */
#ifndef TW_TRAIN_STEP_H
#define TW_TRAIN_STEP_H

#include "core/train/options.h"
#include "core/train/weights.h"

typedef enum tw_step_kind {
    TW_STEP_TRAIN,    /* its result is the loss */
    TW_STEP_EVALUATE, /* its results are those of tw_tally */
    TW_STEP_RUN,      /* its results are the model's outputs */
} tw_step_kind;

/* Scalars that add up over batches. */
typedef enum tw_tally {
    TW_TALLY_LOSS,   /* the sum of an attached loss's terms, or the model's own loss */
    TW_TALLY_WEIGHT, /* only for an attached loss: the number of terms */
    TW_TALLY_HITS,   /* only for a classifier: the number of right predictions */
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
