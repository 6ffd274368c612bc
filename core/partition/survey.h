/* What improving on the first choice of devices needs to know of a graph, and the stages that do
 * it. They change the sites of the partitioner's graph in place. */
#ifndef TW_PARTITION_SURVEY_H
#define TW_PARTITION_SURVEY_H

#include "core/device/variable.h"
#include "core/partition/offer.h"

/* A variable and its companions, which share a device. */
typedef struct tw_family {
    TW_VECTOR(const tw_value *) members; /* those that the graph has; at least one */
    /* The kernels and assemblies of the update segment that serve these members alone. */
    TW_VECTOR(tw_node *) update;
} tw_family;

typedef struct tw_survey {
    const tw_partitioner *state;
    TW_VECTOR(tw_family *) families;

    tw_family **family_of; /* by value id: of a variable or a shared constant; otherwise NULL */

    tw_family **served; /* by node id: the family whose update has the node, or NULL */
} tw_survey;

/* False after failing the graph. */
bool tw_survey_take(const tw_partitioner *state, tw_survey *out_survey);

/* Whether the node's inputs must come to its device. Views do not run, and a gradient norm is taken
 * in parts, where the gradients are. */
bool tw_node_draws_inputs(const tw_node *node);

/* Sums of bytes are only compared, so they are doubles, which cannot overflow. */
double tw_value_bytes(const tw_value *value);

/* islands.c. Moves connected nodes to a neighbour's device if that saves more than it loses. */
void tw_dissolve_islands(const tw_survey *survey);

/* islands.c. Whether to break up a composite that the device has a kernel for, because earlier
 * devices would gain more from the parts that they take than the copies cost. */
bool tw_is_worth_breaking_up(const tw_partitioner *state, const tw_node *node, int device);

/* homes.c. Places each family where the fewest bytes must be copied, unless it has a device, and
 * moves its update there. */
void tw_choose_homes(const tw_survey *survey);

#endif
