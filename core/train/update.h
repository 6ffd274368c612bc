/* The update segment: the optimizer as nodes of the step. */
#ifndef TW_TRAIN_UPDATE_H
#define TW_TRAIN_UPDATE_H

#include "core/train/options.h"
#include "core/train/weights.h"

typedef struct tw_update_request {
    const tw_settings *settings;
    tw_weights *weights;
    tw_value *loss;
    tw_value *const *parameters; /* for each weight, as in tw_weight_values */
    tw_value *const *gradients;  /* likewise; a weight without one stays as it is */
    tw_value *learning_rate;     /* a scalar */
    tw_variable *update_count;   /* an i64 scalar */
} tw_update_request;

/* Appends the update. It and the assignments that the graph has already, such as batch norm's,
 * take effect only if the loss is finite and all of the graph's checks pass. Errors stick to the
 * graph. */
void tw_append_update(tw_graph *graph, const tw_update_request *request);

#endif
