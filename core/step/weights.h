/* A trainer's own copy of a model's initializers, with their optimizer state. */
#ifndef TW_STEP_WEIGHTS_H
#define TW_STEP_WEIGHTS_H

#include "core/base/range.h"
#include "core/device/variable.h"
#include "core/graph/group.h"
#include "core/graph/sharding.h"
#include "core/parameters/parameters.h"
#include "ops/ops.h"

typedef struct tw_weight {
    const tw_initializer *initializer;
    tw_choice choice;
    /* A parameter that the file stores in f16 or bf16 is kept in f32. A tied weight uses its
     * owner's variable and not its own. */
    tw_variable variable;
    /* These take no memory until an update uses them. */
    tw_variable states[TW_MAX_OPTIMIZER_STATES];
    /* What micro-batches leave for their update: a parameter's gradient, or a statistic's value. */
    tw_variable pending;
    bool has_gradient; /* in some step that has been built */

    /* NULL, unless the variable is this rank's shard of a tensor of whole_shape. */
    const tw_sharding *sharding;
    tw_shape whole_shape;
    bool is_absent; /* only other pipeline stages hold it, and its variables are never used */

    /* Among several ranks; see team.h. Holders are known for parameters and for what is dealt out.
     */
    tw_group holders; /* the ranks whose variables have the same elements */
    tw_range piece;   /* those of its elements that lie in this rank's part of their bucket */
    bool is_spread;   /* no rank updates all of the parameter */
} tw_weight;

/* Whether its elements can change and are its own: it is neither constant nor tied. */
bool tw_weight_is_stored(const tw_weight *weight);

typedef struct tw_weights {
    const tw_model *model; /* the one to train, which may be derived from the file's */
    tw_parameters parameters;
    tw_weight *items; /* for each of model->initializers */
    size_t count;
    TW_VECTOR(tw_tensor) descriptions; /* of those whose role is parameter, as they are kept */
    TW_VECTOR(tw_tensor) stored;       /* the same for all that are neither constant nor tied */
    bool reported;
} tw_weights;

/* Borrows options. The weights lie in arena; release them before it and before their devices, even
 * after a failure. */
TW_MUST_USE tw_status tw_weights_create(tw_model *model, const tw_parameter_options *options,
                                        int64_t seed, tw_arena *arena, tw_weights *out_weights);
/* Accepts a zeroed struct. */
void tw_weights_release(tw_weights *weights);

/* Logs the notices and warnings about the choice of parameters, the first time that it is called.
 */
void tw_weights_report(tw_weights *weights);

size_t tw_weights_trained_count(const tw_weights *weights);

/* The weights in one graph. Each array has an entry for each weight. */
typedef struct tw_weight_values {
    tw_value **initializers; /* as the model's nodes read them; NULL for an unsupported type */
    tw_value **parameters;   /* the variable to differentiate and update, or NULL */
    tw_value **pending;      /* room for the pending copies of statistics */
} tw_weight_values;

/* With hides_cuts, the model's nodes read a sharded weight as a tw_whole_of. Errors stick to the
 * graph. */
tw_weight_values tw_weights_declare(tw_weights *weights, bool hides_cuts, tw_graph *graph);

/* The weight that a variable of a forward pass stands for. */
size_t tw_weight_of(const tw_weights *weights, const tw_value *variable);

/* Lets the model's copies of the weights that are now on a device leave memory. */
void tw_weights_evict_originals(const tw_weights *weights);

#endif
