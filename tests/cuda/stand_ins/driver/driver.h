/* What the files of the stand-in for libcuda share. One lock guards all of it, and work runs on the
 * host thread that waits for it. */
#ifndef TW_STAND_IN_DRIVER_H
#define TW_STAND_IN_DRIVER_H

#include "control.h"
#include "device/device.h"

#define TRY(call)                             \
    do {                                      \
        const CUresult tried_result = (call); \
        if (tried_result != CUDA_SUCCESS)     \
            return tried_result;              \
    } while (0)

/* ---- calls.c ---- */

typedef enum call_needs {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT /* a current one, which has not faulted */
} call_needs;

/* The name of the call that this thread was in before, if any. */
typedef const char *outer_call;

outer_call call_begin(const char *name);
void call_end(const outer_call *outer);
/* Counts the call that has begun, and checks what it needs. */
CUresult call_admit(call_needs needs);
/* Sleeps a little, and lets other threads call meanwhile. */
void call_pause(void);
/* Whether nothing has been called since this was last asked. */
bool calls_have_ceased(void);
/* Complains in the name of the current call, and returns error. */
CUresult refuse(CUresult error, const char *format, ...) __attribute__((format(printf, 2, 3)));
CUresult require_pointer(const void *pointer);

/* Holds the lock until the function returns. */
#define LOCK_AS(name) \
    __attribute__((cleanup(call_end), unused)) const outer_call outer = call_begin(name)
/* What each of the driver's functions starts with. */
#define ENTER(needs)   \
    LOCK_AS(__func__); \
    TRY(call_admit(needs))

/* ---- counts.c ---- */

extern tw_stand_in_counts counts;

/* Counts a call, and gives the failure that a test has asked for, if any. */
CUresult counts_note_call(const char *name);

/* ---- gpus.c ---- */

enum {
    MOST_GPUS = 16,
    DEFAULT_SHARED_BYTES = 48 * 1024 /* what a block may use without opting in */
};

typedef struct gpu_settings {
    int count; /* 0 until cuInit has succeeded */
    int architecture, multiprocessors, most_shared_bytes;
    size_t memory_bytes;
} gpu_settings;

static const tw_index MOST_BLOCK_SIZE = {1024, 1024, 64};
static const tw_index MOST_GRID_SIZE = {INT32_MAX, 65535, 65535};

extern gpu_settings gpus;

int gpus_driver_version(void);
CUresult gpus_check_device(CUdevice device);

/* ---- contexts.c ---- */

/* A GPU's primary context. */
typedef struct CUctx_st {
    int references;
    CUresult fault; /* sticks until the context is destroyed */
    size_t used_bytes;
    struct gpu_stream *legacy_stream;
} gpu_context;

gpu_context *context_current(void);
CUresult context_check_current(void);

/* ---- objects.c ---- */

typedef struct object_kind {
    const char *name;
    void (*destroy)(void *object);
    bool is_counted; /* whether it is the caller's to destroy */
} object_kind;

/* What a handle names. No handle is given out twice. */
typedef struct gpu_object {
    const object_kind *kind;
    gpu_context *context;
    void *handle;
} gpu_object;

/* Adds a struct that starts with a gpu_object to the current context, and returns its handle. */
void *object_add(void *object, const object_kind *kind);
/* Complains and returns NULL unless the handle is a live one of that kind. */
void *object_find(const void *handle, const object_kind *kind);
/* Likewise, and it must be of the current context. */
void *object_find_here(const void *handle, const object_kind *kind);
/* For a handle that object_add gave. */
bool object_is_live(const void *handle);
void object_destroy(void *object);
void objects_destroy_all(const gpu_context *context);

/* Returns the array, which may have moved, with room for one more item. */
void *grow_array(void *items, size_t count, size_t *capacity, size_t item_bytes);

/* ---- allocations.c ---- */

typedef enum memory_kind {
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_OVERRUN /* the bytes start in an allocation, and end past it */
} memory_kind;

memory_kind allocations_classify(const void *address, size_t bytes);
/* These let the host dereference an allocation until allocations_close, and return NULL if none
 * holds the address. Kernels and libraries reach only their own GPU's memory, and pinned memory. */
memory_region *allocations_open(const void *address);
memory_region *allocations_open_for_kernel(const void *address);
void allocations_close(void);

static inline void *as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): as the API has it
}

/* ---- streams.c ---- */

/* It stays after its handle has gone, for its pending work, and for the events that name it. */
typedef struct gpu_stream {
    gpu_object object;
    struct gpu_stream *older; /* in the list of all */
    bool is_blocking;         /* whether it waits for the legacy stream, and the reverse */
    struct stream_task *first, *last;
    struct gpu_capture *capture;
    size_t captured_tail; /* the node of the capture that the next one follows */
    uint64_t polled_serial;
    uint64_t slow_serial; /* of the latest slow work */
    bool is_running;
    size_t number;
    tw_stand_in_copies copies;
} gpu_stream;

/* All that a stream had been given at some time. A zeroed one stands for no work. */
typedef struct stream_point {
    gpu_stream *stream;
    uint64_t serial;
} stream_point;

extern gpu_stream *newest_stream;
/* The context whose work is running, or NULL. */
extern gpu_context *running_context;

/* The stream must be of the current context, and NULL names the legacy one. */
gpu_stream *stream_look_up(CUstream handle);
/* The same for a stream that is to be used, which a capture may forbid of the legacy one. */
CUresult stream_find(CUstream handle, gpu_stream **out_stream);
/* Takes over the work's state, even after a failure. */
CUresult stream_add_work(CUstream handle, const tw_stand_in_work *work);
void stream_add_wait(gpu_stream *stream, stream_point point);
stream_point stream_end(gpu_stream *stream);
void work_destroy(const tw_stand_in_work *work);

/* Runs what the point depends on, and nothing else unless that is slow work. */
void point_reach(stream_point point);
/* The same for a call that blocks the host, which a capture may forbid. Reports a fault. */
CUresult point_wait(stream_point point);
/* The first poll of pending work finds it not ready, and the second runs what it can. */
CUresult point_poll(stream_point point);
/* Runs all that is pending, and returns the context's fault. */
CUresult streams_finish(gpu_context *context);
/* Runs as much of the slow work as it can without waiting. */
void streams_advance_slow_work(void);

/* ---- background.c ---- */

/* Other processes may wait for slow work while this one waits for something else than its GPU. So
 * from this call on, a thread advances such work whenever the host has left the driver alone. */
void background_start(void);

/* ---- capture.c ---- */

/* All that a stream had been given in a capture. */
typedef struct captured_point {
    uint64_t capture; /* its serial number; 0 for none */
    size_t node;
} captured_point;

/* Takes over the work's state, even after a failure. */
CUresult capture_add_work(gpu_stream *stream, const tw_stand_in_work *work);
CUresult capture_record(gpu_stream *stream, captured_point *out_point);
CUresult capture_wait(gpu_stream *stream, captured_point point);
/* Invalidates the capture with that serial number if it is still going on, and refuses the call. */
CUresult capture_refuse(uint64_t serial, CUresult error, const char *reason);
uint64_t capture_serial(const gpu_stream *stream);
/* Each of these refuses a call that conflicts with a capture, and invalidates that. */
CUresult capture_check_unsafe_call(void);
CUresult capture_check_legacy_stream(const gpu_context *context);
CUresult capture_check_context_wait(const gpu_context *context);
/* For a stream that is being destroyed. */
void capture_leave(gpu_stream *stream);

/* ---- graphs.c ---- */

/* Takes over the array and the states. The work is in the order in which it is to run. */
CUgraph graph_create(tw_stand_in_work *work, size_t count);

/* ---- modules.c ---- */

typedef struct gpu_function {
    gpu_object object;
    struct gpu_function *next; /* of the module */
    char *name;
    const tw_kernel_entry *entry;
    memory_region *variables; /* the module's */
    size_t variable_count;
    int opted_shared_bytes; /* the most dynamic shared memory, if that has been set; or else -1 */
} gpu_function;

extern const object_kind function_kind;

#endif
