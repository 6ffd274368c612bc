/* Streams. Work runs only when the host waits for it, or for work that depends on it. So whatever
 * lacks a wait finds that its producer has not run. */
#include <stdlib.h>

#include "driver/driver.h"

/* Either work or a wait. */
typedef struct stream_task {
    struct stream_task *next;
    uint64_t serial;
    tw_stand_in_work work;
    stream_point awaited;
    bool has_begun; /* of slow work */
} stream_task;

gpu_stream *newest_stream;
gpu_context *running_context;

static const size_t NO_NUMBER = SIZE_MAX;

static void destroy_stream(void *object)
{
    capture_leave(object);
}

static const object_kind stream_kind = {"stream", destroy_stream, true};
static const object_kind legacy_stream_kind = {"stream", destroy_stream, false};

static gpu_stream *create_stream(const object_kind *kind, size_t number)
{
    gpu_stream *stream = tw_stand_in_allocate(sizeof *stream);
    object_add(stream, kind);
    stream->number = number;
    stream->older = newest_stream;
    newest_stream = stream;
    return stream;
}

/* ---- Adding tasks ---- */

void work_destroy(const tw_stand_in_work *work)
{
    if (work->destroy)
        work->destroy(work->state);
}

static void append(gpu_stream *stream, stream_task task)
{
    static uint64_t serial;
    stream_task *added = tw_stand_in_allocate(sizeof *added);
    *added = task;
    added->serial = ++serial;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
}

static stream_point last_task(gpu_stream *stream)
{
    return (stream_point){stream, stream->first ? stream->last->serial : 0};
}

static bool point_is_reached(stream_point point)
{
    return !point.stream || !point.stream->first || point.stream->first->serial > point.serial;
}

void stream_add_wait(gpu_stream *stream, stream_point point)
{
    if (!point_is_reached(point))
        append(stream, (stream_task){.awaited = point});
}

/* The legacy stream and the blocking streams wait for what each other has been given. */
static void add_implicit_waits(gpu_stream *stream)
{
    const gpu_context *context = stream->object.context;
    if (stream->is_blocking && context->legacy_stream)
        stream_add_wait(stream, last_task(context->legacy_stream));
    if (stream != context->legacy_stream)
        return;
    for (gpu_stream *other = newest_stream; other; other = other->older)
        if (other->is_blocking && other->object.context == context)
            stream_add_wait(stream, last_task(other));
}

stream_point stream_end(gpu_stream *stream)
{
    add_implicit_waits(stream);
    return last_task(stream);
}

gpu_stream *stream_look_up(CUstream handle)
{
    if (handle && handle != CU_STREAM_LEGACY)
        return object_find_here(handle, &stream_kind);
    gpu_context *context = context_current();
    if (!context->legacy_stream)
        context->legacy_stream = create_stream(&legacy_stream_kind, NO_NUMBER);
    return context->legacy_stream;
}

CUresult stream_find(CUstream handle, gpu_stream **out_stream)
{
    *out_stream = stream_look_up(handle);
    if (!*out_stream)
        return CUDA_ERROR_INVALID_HANDLE;
    const gpu_context *context = context_current();
    return *out_stream == context->legacy_stream ? capture_check_legacy_stream(context)
                                                 : CUDA_SUCCESS;
}

CUresult stream_add_work(CUstream handle, const tw_stand_in_work *work)
{
    gpu_stream *stream = NULL;
    CUresult result = context_check_current();
    if (result == CUDA_SUCCESS)
        result = stream_find(handle, &stream);
    if (result == CUDA_SUCCESS && stream->capture && work->advance)
        result = capture_refuse(capture_serial(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "the stand-in cannot capture this");
    if (result != CUDA_SUCCESS) {
        work_destroy(work);
        return result;
    }
    if (stream->capture)
        return capture_add_work(stream, work);
    add_implicit_waits(stream);
    append(stream, (stream_task){.work = *work});
    if (work->advance) {
        stream->slow_serial = stream->last->serial;
        background_start();
    }
    return CUDA_SUCCESS;
}

CUresult tw_stand_in_enqueue(CUstream stream, const tw_stand_in_work *work)
{
    LOCK_AS(work->name);
    return stream_add_work(stream, work);
}

/* ---- Running tasks ---- */

/* NOLINTBEGIN(misc-no-recursion): no stream is entered twice */

static bool run_until(stream_point point);

/* Returns whether the work is done. */
static bool run_work(gpu_context *context, const tw_stand_in_work *work)
{
    if (context->fault != CUDA_SUCCESS)
        return true;
    running_context = context;
    if (work->run)
        work->run(work->state);
    const bool is_done = !work->advance || work->advance(work->state);
    running_context = NULL;
    return is_done;
}

static bool run_task(gpu_context *context, stream_task *task)
{
    if (!run_until(task->awaited))
        return false;
    if (run_work(context, &task->work))
        return true;
    if (task->has_begun)
        return false;
    task->has_begun = true;
    for (gpu_stream *other = newest_stream; other; other = other->older)
        if (other->object.context == context)
            run_until(last_task(other));
    return run_work(context, &task->work);
}

/* Returns false if slow work is in the way. */
static bool run_until(stream_point point)
{
    gpu_stream *stream = point.stream;
    while (!point_is_reached(point) && !stream->is_running) {
        stream_task *task = stream->first;
        stream->is_running = true;
        const bool is_done = run_task(stream->object.context, task);
        stream->is_running = false;
        if (!is_done)
            break;
        stream->first = task->next;
        work_destroy(&task->work);
        free(task);
    }
    return point_is_reached(point);
}

/* NOLINTEND(misc-no-recursion) */

static bool try_to_reach(stream_point point)
{
    const bool is_reached = run_until(point);
    allocations_close();
    return is_reached;
}

void point_reach(stream_point point)
{
    while (!try_to_reach(point))
        call_pause();
}

void streams_advance_slow_work(void)
{
    for (gpu_stream *stream = newest_stream; stream; stream = stream->older)
        try_to_reach((stream_point){stream, stream->slow_serial});
}

static CUresult fault_at(stream_point point)
{
    return point.stream ? point.stream->object.context->fault : CUDA_SUCCESS;
}

CUresult point_wait(stream_point point)
{
    TRY(capture_check_unsafe_call());
    counts.host_waits++;
    point_reach(point);
    return fault_at(point);
}

CUresult point_poll(stream_point point)
{
    TRY(capture_check_unsafe_call());
    if (!point_is_reached(point) && point.stream->polled_serial < point.serial) {
        point.stream->polled_serial = point.serial;
        return CUDA_ERROR_NOT_READY;
    }
    return try_to_reach(point) ? fault_at(point) : CUDA_ERROR_NOT_READY;
}

/* The stream that was given work last goes first, since it is the likeliest to lack a wait. */
CUresult streams_finish(gpu_context *context)
{
    for (;;) {
        stream_point latest = {0};
        for (gpu_stream *stream = newest_stream; stream; stream = stream->older)
            if (stream->object.context == context && last_task(stream).serial > latest.serial)
                latest = last_task(stream);
        if (!latest.stream)
            return context->fault;
        point_reach(latest);
    }
}

/* ---- The driver's functions ---- */

static CUresult create_for_caller(CUstream *out_handle, unsigned flags)
{
    TRY(require_pointer(out_handle));
    if (flags & ~CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the flags are %#x", flags);
    gpu_stream *stream = create_stream(&stream_kind, counts.streams++);
    stream->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    *out_handle = stream->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    return create_for_caller(phStream, Flags);
}

/* A priority is a hint, and any number will do. */
CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    ENTER(NEEDS_CONTEXT);
    (void)priority;
    return create_for_caller(phStream, flags);
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    ENTER(NEEDS_CONTEXT);
    if (leastPriority)
        *leastPriority = 0;
    if (greatestPriority)
        *greatestPriority = -5;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    gpu_stream *stream = object_find_here(hStream, &stream_kind);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    object_destroy(stream);
    return CUDA_SUCCESS;
}

static CUresult find_end(CUstream handle, stream_point *out_point)
{
    gpu_stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->capture)
        return capture_refuse(capture_serial(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                              "the stream is being captured");
    *out_point = stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    stream_point end = {0};
    TRY(find_end(hStream, &end));
    return point_wait(end);
}

CUresult cuStreamQuery(CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    stream_point end = {0};
    TRY(find_end(hStream, &end));
    return point_poll(end);
}
