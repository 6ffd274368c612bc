/* Which ranks hold the same elements of a weight. Its gradient is summed over them. */
#ifndef TW_TRAIN_HOLDERS_H
#define TW_TRAIN_HOLDERS_H

#include "core/step/team.h"

/* Sets the weight's holders, in arena, and whether it is absent, from its sharding. stages has a
 * bit for each pipeline stage that reads it, or none for all. Fails if shards overlap in part. */
TW_MUST_USE tw_status tw_find_holders(const tw_team *team, uint64_t stages, tw_arena *arena,
                                      tw_weight *weight);

#endif
