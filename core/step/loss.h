/* PyTorch's losses, attached to an output. */
#ifndef TW_STEP_LOSS_H
#define TW_STEP_LOSS_H

#include "core/step/objective.h"
#include "ops/ops.h"

/* The type and shape of the label that would most likely go with an output, for planning without
 * data. */
tw_tensor tw_loss_guess_label(const tw_loss_term *term, const tw_value *output);

/* From output [B, L, ...], the entries at positions [B, M] along axis 1. */
tw_value *tw_loss_select_positions(tw_value *output, tw_value *positions);

/* All have one shape, with an element for each term of the mean, in the order of the examples. */
typedef struct tw_loss_elements {
    tw_value *losses;
    tw_value *weights;   /* 1, or 0 where the label is ignored */
    tw_value *hits;      /* bool: whether the prediction is right; NULL unless it classifies */
    int64_t class_count; /* 0 unless the loss has classes */
} tw_loss_elements;

/* label is an input of the graph. Errors stick to the graph. */
tw_loss_elements tw_loss_attach(const tw_loss_term *term, tw_value *output, tw_value *label);

#endif
