/* Planning an arena, as pure arithmetic. */
#ifndef TW_PLAN_PACK_H
#define TW_PLAN_PACK_H

#include <trainwright/provider.h>

#include "core/base/context.h"

/* Memory that is in use from time first to time last, both included. */
typedef struct tw_lifetime {
    size_t bytes;
    size_t first, last;
    size_t *offset; /* receives the answer */
} tw_lifetime;

/* Rounds up to TW_DEVICE_ALIGNMENT. */
size_t tw_align_bytes(size_t bytes);

/* Gives each lifetime an aligned offset, such that two that overlap in time do not in memory. The
 * largest go first, each into the tightest gap. Reorders lifetimes. Times count up from 0, and the
 * work takes memory for each. */
TW_MUST_USE tw_status tw_pack_arena(tw_context *context, tw_lifetime *lifetimes, size_t count,
                                    size_t *out_bytes);

#endif
