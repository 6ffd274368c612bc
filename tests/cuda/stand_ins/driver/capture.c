/* Stream capture: what it records, and what it forbids. */
#include <pthread.h>
#include <stdlib.h>

#include "driver/driver.h"

/* Work, or the join of two branches. Node 0 is the empty start. */
typedef struct captured_node {
    tw_stand_in_work work;
    size_t previous, awaited;
    bool is_placed;
} captured_node;

typedef struct gpu_capture {
    struct gpu_capture *next;
    uint64_t serial;
    gpu_stream *origin;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_invalid;
    captured_node *nodes;
    size_t node_count, node_capacity;
} gpu_capture;

static gpu_capture *captures;

static gpu_capture *find_capture(uint64_t serial)
{
    gpu_capture *capture = captures;
    while (capture && capture->serial != serial)
        capture = capture->next;
    return capture;
}

uint64_t capture_serial(const gpu_stream *stream)
{
    return stream->capture->serial;
}

static bool is_own(const gpu_capture *capture)
{
    return pthread_equal(capture->thread, pthread_self());
}

/* ---- What is forbidden ---- */

CUresult capture_refuse(uint64_t serial, CUresult error, const char *reason)
{
    gpu_capture *capture = find_capture(serial);
    if (capture)
        capture->is_invalid = true;
    return refuse(error, "%s", reason);
}

static bool forbids_unsafe_calls(const gpu_capture *capture)
{
    if (is_own(capture))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    for (const gpu_capture *capture = captures; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture))
            result = capture_refuse(capture->serial, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                    "a capture forbids calls that allocate, free or wait");
    return result;
}

CUresult capture_check_context_wait(const gpu_context *context)
{
    CUresult result = CUDA_SUCCESS;
    for (const gpu_capture *capture = captures; capture; capture = capture->next)
        if (capture->origin->object.context == context)
            result = capture_refuse(capture->serial, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                    "a stream of the context is being captured");
    return result;
}

static const gpu_stream *find_captured_blocking_stream(const gpu_context *context)
{
    for (const gpu_stream *stream = newest_stream; stream && captures; stream = stream->older)
        if (stream->capture && stream->is_blocking && stream->object.context == context)
            return stream;
    return NULL;
}

CUresult capture_check_legacy_stream(const gpu_context *context)
{
    const gpu_stream *stream = find_captured_blocking_stream(context);
    if (!stream)
        return CUDA_SUCCESS;
    return capture_refuse(capture_serial(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream is used while a blocking stream is being captured");
}

/* ---- Recording ---- */

static size_t add_node(gpu_capture *capture, captured_node node)
{
    capture->nodes = grow_array(capture->nodes, capture->node_count, &capture->node_capacity,
                                sizeof *capture->nodes);
    capture->nodes[capture->node_count] = node;
    return capture->node_count++;
}

static CUresult check_valid(const gpu_capture *capture)
{
    return capture->is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult capture_add_work(gpu_stream *stream, const tw_stand_in_work *work)
{
    stream->captured_tail = add_node(
        stream->capture, (captured_node){.work = *work, .previous = stream->captured_tail});
    return check_valid(stream->capture);
}

CUresult capture_record(gpu_stream *stream, captured_point *out_point)
{
    *out_point = (captured_point){capture_serial(stream), stream->captured_tail};
    return check_valid(stream->capture);
}

CUresult capture_wait(gpu_stream *stream, captured_point point)
{
    gpu_capture *capture = find_capture(point.capture);
    if (!capture)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the event is of a capture that has ended");
    TRY(check_valid(capture));
    if (stream == stream->object.context->legacy_stream)
        return capture_refuse(point.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                              "the legacy stream cannot join a capture");
    if (stream->capture && stream->capture != capture) {
        stream->capture->is_invalid = true;
        return capture_refuse(point.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                              "the stream and the event are of different captures");
    }
    const size_t previous = stream->capture ? stream->captured_tail : 0;
    stream->capture = capture;
    stream->captured_tail =
        add_node(capture, (captured_node){.previous = previous, .awaited = point.node});
    return CUDA_SUCCESS;
}

/* ---- Beginning and ending ---- */

static void destroy_capture(gpu_capture *capture)
{
    for (gpu_stream *stream = newest_stream; stream; stream = stream->older)
        if (stream->capture == capture)
            stream->capture = NULL;
    gpu_capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (size_t i = 0; i < capture->node_count; i++)
        work_destroy(&capture->nodes[i].work);
    free(capture->nodes);
    free(capture);
}

void capture_leave(gpu_stream *stream)
{
    if (stream->capture && stream->capture->origin == stream)
        destroy_capture(stream->capture);
    stream->capture = NULL;
}

/* Lists the work that the origin depends on, with each branch as late as its join allows. */
static size_t order_work(gpu_capture *capture, tw_stand_in_work *out_work)
{
    captured_node *nodes = capture->nodes;
    size_t *path = tw_stand_in_allocate(capture->node_count * sizeof *path);
    size_t depth = 0, count = 0;
    nodes[0].is_placed = true;
    path[depth++] = capture->origin->captured_tail;
    while (depth > 0) {
        captured_node *node = &nodes[path[depth - 1]];
        if (!nodes[node->previous].is_placed) {
            path[depth++] = node->previous;
        } else if (!nodes[node->awaited].is_placed) {
            path[depth++] = node->awaited;
        } else {
            node->is_placed = true;
            if (node->work.run)
                out_work[count++] = node->work;
            depth--;
        }
    }
    free(path);
    return count;
}

static CUresult make_graph(gpu_capture *capture, CUgraph *out_graph)
{
    TRY(check_valid(capture));
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !is_own(capture))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    tw_stand_in_work *work = tw_stand_in_allocate(capture->node_count * sizeof *work);
    const size_t count = order_work(capture, work);
    for (size_t i = 0; i < capture->node_count; i++) {
        if (capture->nodes[i].work.run && !capture->nodes[i].is_placed) {
            free(work);
            return refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                          "%s is on a branch that was not joined", capture->nodes[i].work.name);
        }
    }
    capture->node_count = 0; /* the graph has the states now */
    *out_graph = graph_create(work, count);
    return CUDA_SUCCESS;
}

static CUresult check_mode(CUstreamCaptureMode mode)
{
    if ((unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_VALUE, "there is no mode %d", mode);
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    static uint64_t serial;
    ENTER(NEEDS_CONTEXT);
    TRY(check_mode(mode));
    gpu_stream *stream = stream_look_up(hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream == context_current()->legacy_stream)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this is the legacy stream");
    if (stream->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");

    gpu_capture *capture = tw_stand_in_allocate(sizeof *capture);
    *capture = (gpu_capture){.next = captures,
                             .serial = ++serial,
                             .origin = stream,
                             .thread = pthread_self(),
                             .mode = mode};
    captures = stream->capture = capture;
    stream->captured_tail = add_node(capture, (captured_node){0});
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    LOCK_AS(__func__);
    /* A capture that fails to end is over all the same, so one that is made to fail is too. */
    CUresult result = call_admit(NEEDS_CONTEXT);
    if (!context_current() || context_current()->references == 0)
        return result;
    TRY(require_pointer(phGraph));
    *phGraph = NULL;
    const gpu_stream *stream = stream_look_up(hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    gpu_capture *capture = stream->capture;
    if (!capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (capture->origin != stream)
        return capture_refuse(capture->serial, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                              "the capture began in another stream");
    if (result == CUDA_SUCCESS)
        result = make_graph(capture, phGraph);
    destroy_capture(capture);
    return result;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    ENTER(NEEDS_CONTEXT);
    TRY(require_pointer(captureStatus));
    const gpu_stream *stream = stream_look_up(hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    const gpu_context *context = context_current();
    if (stream == context->legacy_stream && find_captured_blocking_stream(context))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (!stream->capture)
        *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->is_invalid)
        *captureStatus = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *captureStatus = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}
