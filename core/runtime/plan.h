/* A step that is ready to run: prepared kernels over planned memory. */
#ifndef TW_RUNTIME_PLAN_H
#define TW_RUNTIME_PLAN_H

#include "core/base/tensor.h"
#include "core/device/kernel_cache.h"
#include "core/device/variable.h"
#include "core/plan/compile.h"

/* See profile.h. */
typedef struct tw_profile tw_profile;
typedef struct tw_profile_row tw_profile_row;
/* See calls.h. */
typedef struct tw_plan_call tw_plan_call;
/* See lookahead.h. */
typedef struct tw_lookahead tw_lookahead;

/* An address, relative to an allocation that may not exist yet or may move. */
typedef struct tw_address {
    void *const *base;
    size_t offset;
} tw_address;

static inline void *tw_address_resolve(tw_address address)
{
    return (char *)*address.base + address.offset;
}

typedef struct tw_plan_launch {
    tw_target *target;
    tw_prepared *prepared; /* of a kernel */
    tw_plan_call *call;    /* of a collective */
    bool is_wait;          /* for that, rather than its start */
    tw_target *source;     /* of a transfer to the target */
    size_t transfer_bytes; /* likewise */
    tw_address staging;    /* of a transfer that passes through the host; else its base is NULL */
    bool awaits_borrowers; /* waits for all other devices: one may be reading what it writes */
    size_t operand_count;
    tw_address *addresses; /* the operands', and then the scratch's */
    void **pointers;       /* the same, resolved */
    const char *op;
    tw_site site;
    tw_profile_row *profile_row;
} tw_plan_launch;

/* Launches in a row, of one segment, that start without a wait between them: kernels on one device,
 * transfers from one device to one other, or the starts and waits of collectives. */
typedef struct tw_plan_stage {
    const tw_plan_launch *launches;
    size_t count;
    bool may_replay;         /* until recording or replaying it has failed */
    tw_recording *recording; /* NULL, or its launches with their present addresses */
} tw_plan_stage;

/* A copy between the host and a device at the start or end of a step. */
typedef struct tw_plan_exchange {
    tw_target *target;
    tw_address address;
    tw_address staging; /* its base is NULL if the device has no fast host memory */
    size_t bytes;
    size_t position;    /* among the inputs, or among the results and offenders */
    tw_segment segment; /* of a download: after which it is ready */
} tw_plan_exchange;

/* A result that shares the elements of an earlier one, and has no download of its own. */
typedef struct tw_plan_repeat {
    size_t position, original;
} tw_plan_repeat;

/* What the plan needs of one device. */
typedef struct tw_plan_memory {
    size_t arena_bytes, constant_bytes, staging_bytes;
    void *host_constants; /* until they are uploaded */
    void *constants;
    uint64_t resolved_generation; /* the arena's, when pointers were last resolved */
} tw_plan_memory;

typedef struct tw_plan {
    tw_arena arena;
    const tw_devices *devices;
    tw_arena_slot slot;
    tw_plan_memory *memory; /* for each device */

    TW_VECTOR(tw_plan_launch) launches;
    TW_VECTOR(tw_plan_stage) stages;
    TW_VECTOR(tw_plan_exchange) uploads, downloads;
    TW_VECTOR(tw_variable *) variables;

    /* The graph's results and then its checks' offenders. The data is that of the last run. */
    TW_VECTOR(tw_tensor) results;
    TW_VECTOR(tw_plan_repeat) repeats;
    TW_VECTOR(tw_check) checks; /* without their offender values */

    TW_VECTOR(tw_plan_call *) calls; /* in the order of their starts */
    bool loaded;
    bool is_steady[TW_SEGMENT_COUNT]; /* it has run to its end with the present addresses */

    tw_profile *profile; /* borrowed; NULL unless launches are timed */
    bool has_run[TW_SEGMENT_COUNT];
} tw_plan;

/* Compiles a graph and prepares its kernels, but takes no device memory yet. The plan borrows the
 * devices and the graph's variables, and nothing else of the graph. */
TW_MUST_USE tw_status tw_plan_create(const tw_graph *graph, const tw_devices *devices,
                                     tw_compile_options options, tw_plan **out_plan);
void tw_plan_destroy(tw_plan *plan);

/* Takes the memory, so that the next run cannot fail for want of it. Calling it is optional. */
TW_MUST_USE tw_status tw_plan_reserve(tw_plan *plan);

/* Runs the step on the dense elements of the graph's inputs, and waits for it. The first run takes
 * the memory; later ones allocate nothing. A failed check is TW_INVALID_DATA. No work is pending
 * afterwards, even after a failure. Any other failure of a plan with collectives breaks their
 * channel. */
TW_MUST_USE tw_status tw_plan_run(tw_plan *plan, const void *const *inputs);
/* The same for some segments, which must follow on from those last run in the plan's arena slot.
 * An input that is NULL is not uploaded. */
TW_MUST_USE tw_status tw_plan_run_segments(tw_plan *plan, const void *const *inputs,
                                           tw_segment first, tw_segment last);
/* The same as one of the lookahead's series of runs, unless that is NULL. */
TW_MUST_USE tw_status tw_plan_run_ahead(tw_plan *plan, const void *const *inputs, tw_segment first,
                                        tw_segment last, tw_lookahead *lookahead);

#endif
