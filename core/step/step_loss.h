/* The objective in a step's graph. Errors stick to the graph. */
#ifndef TW_STEP_STEP_LOSS_H
#define TW_STEP_STEP_LOSS_H

#include "core/step/loss.h"
#include "core/step/loss_parts.h"

typedef struct tw_built_term {
    tw_value *value;           /* the batch's own mean or output, as a scalar without its weight */
    tw_loss_elements elements; /* of an attached loss */
    tw_loss_parts parts;       /* once tw_step_loss_take_apart has been called */
} tw_built_term;

typedef struct tw_step_loss {
    const tw_objective *objective;
    tw_built_term *terms;
    size_t counted_count; /* over all terms, once they are taken apart */
} tw_step_loss;

/* outputs are the model's, and tensors the step's. */
tw_step_loss tw_step_loss_build(tw_graph *graph, const tw_objective *objective,
                                const tw_model *model, tw_value *const *outputs,
                                tw_value *const *tensors);
void tw_step_loss_take_apart(tw_step_loss *loss);

/* The weighted sum of the terms' values. */
tw_value *tw_step_loss_total(const tw_step_loss *loss);

/* Turns each term's value into a micro-batch's part of the term over a whole update. share is its
 * part of the examples. counts [counted_count] are the labels in the update for each counted part,
 * or negative where they are not known, and the part is then weighted by share. */
void tw_step_loss_share(tw_step_loss *loss, tw_value *share, tw_value *counts);

/* Adds each counted part's count as a result. */
void tw_step_loss_add_counts(const tw_step_loss *loss);

/* An evaluation's results, all scalars, with the terms' weights in them. */
typedef enum tw_tally {
    TW_TALLY_HITS,        /* right predictions of the first term, or 0 unless it classifies */
    TW_TALLY_PREDICTIONS, /* and all of its predictions */
    TW_TALLY_SUMMED,      /* this and the rest are as in loss_parts.h */
    TW_TALLY_AVERAGED,
    TW_TALLY_FIRST_COUNTED, /* a total and a count for each */
} tw_tally;

/* Adds the tallies as results. Of the examples, the last fillers are left out of attached terms. */
void tw_step_loss_add_tallies(const tw_step_loss *loss, int64_t examples, int64_t fillers);

#endif
