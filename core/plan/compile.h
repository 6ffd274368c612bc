/* The compiler's stages, in order, from a complete step to its schedule. */
#ifndef TW_PLAN_COMPILE_H
#define TW_PLAN_COMPILE_H

#include "core/graph/fusion.h"
#include "core/plan/schedule.h"

/* The passes, in the order in which they run. NULL past the end. */
const char *tw_pass_name(size_t index);

#define TW_EVERY_PASS "all"
/* Fails unless name is a pass's or TW_EVERY_PASS. */
TW_MUST_USE tw_status tw_pass_name_check(const char *name);

/* Sees the graph after each pass, even one that is turned off. An error ends the compilation. */
typedef tw_status tw_pass_observer(void *data, size_t pass, const tw_graph *graph);

/* Zeroed, it gives the fastest step. */
typedef struct tw_compile_options {
    tw_fusions disabled_fusions;
    tw_dtype low_type; /* for mixed precision, or TW_NO_DTYPE */
    bool recompute;
    bool keeps_islands; /* see tw_partition */
    tw_arena_slot arena;
    tw_pass_observer *observer;
    void *observer_data;
} tw_compile_options;

typedef struct tw_compilation {
    tw_schedule schedule;
    tw_graph **graphs; /* after each pass that ran; all but the last are only borrowed from */
} tw_compilation;

/* The result borrows from graph. Release it even after a failure. */
TW_MUST_USE tw_status tw_compile(const tw_graph *graph, const tw_devices *devices,
                                 tw_compile_options options, tw_compilation *out_compilation);
void tw_compilation_release(tw_compilation *compilation);

#endif
