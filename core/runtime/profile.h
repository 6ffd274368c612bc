/* The time that launches take, over all the plans of a trainer. */
#ifndef TW_RUNTIME_PROFILE_H
#define TW_RUNTIME_PROFILE_H

#include "core/base/map.h"
#include "core/runtime/plan.h"

/* A trace holds this many of the first launches. */
#define TW_MOST_TRACE_EVENTS 100000

/* The launches of one op, for one source node, in one segment and on one device. */
struct tw_profile_row {
    const char *origin, *op, *device_name;
    tw_segment segment;
    int device;
    int64_t launches;
    double seconds;
};

typedef struct tw_profile_event {
    const tw_profile_row *row;
    double start, seconds;
} tw_profile_event;

struct tw_profile {
    tw_arena *arena;
    TW_VECTOR(tw_profile_row *) rows;
    tw_map rows_by_key;

    tw_profile_event *events; /* NULL unless it keeps a trace */
    size_t event_count;
    int64_t launches; /* with those that the trace had no room for */
};

/* The profile lies in arena. */
TW_MUST_USE tw_status tw_profile_create(tw_arena *arena, bool keeps_trace,
                                        tw_profile **out_profile);
/* Has the plan time its launches, from the second run of each segment on. */
TW_MUST_USE tw_status tw_profile_attach(tw_profile *profile, tw_plan *plan);

/* Takes note of a launch that began at start, by tw_seconds, and has just ended. */
void tw_profile_record(tw_profile *profile, tw_profile_row *row, double start);

/* Writes the events in Chrome's trace format (trace.c). */
TW_MUST_USE tw_status tw_profile_write_trace(const tw_profile *profile, const char *path);

#endif
