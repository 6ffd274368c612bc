/* Which bytes of an arena are taken at which times. */
#ifndef TW_PLAN_OCCUPANCY_H
#define TW_PLAN_OCCUPANCY_H

#include "core/base/arena.h"

/* The bytes begin to end - 1. */
typedef struct tw_extent {
    size_t begin, end;
} tw_extent;

/* The times first to last, both included. */
typedef struct tw_period {
    size_t first, last;
} tw_period;

/* In order of address, with a gap between any two. */
typedef TW_VECTOR(tw_extent) tw_extents;

typedef struct tw_occupancy tw_occupancy;

/* For the times before time_count, all free. It lies in arena. NULL when memory runs out. */
tw_occupancy *tw_occupancy_create(size_t time_count, tw_arena *arena);

/* False when memory runs out. */
TW_MUST_USE bool tw_occupancy_take(tw_occupancy *occupancy, tw_period period, tw_extent extent);

/* What is taken at any time of the period, until the next call. Where that is scattered over very
 * many extents, the narrowest gaps between them may count as taken. NULL when memory runs out. */
const tw_extents *tw_occupancy_during(tw_occupancy *occupancy, tw_period period);

#endif
