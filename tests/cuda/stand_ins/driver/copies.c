/* Copies and fills. Pinned memory is read or written only when the copy runs. A copy from pageable
 * memory takes the bytes at once and delivers them late, and one to pageable memory blocks. */
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"

typedef struct copy_side {
    void *address;
    memory_kind kind;
} copy_side;

typedef struct pending_copy {
    copy_side to, from;
    size_t bytes;
    char staged[];
} pending_copy;

typedef struct pending_fill {
    void *to;
    unsigned value;
    size_t value_bytes, count;
} pending_fill;

static CUresult check_side(const void *address, size_t bytes, bool is_on_device,
                           copy_side *out_side)
{
    const memory_kind kind = allocations_classify(address, bytes);
    *out_side = (copy_side){(void *)address, kind};
    if (kind == MEMORY_OVERRUN)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p run past their allocation", bytes,
                      address);
    if (!address || is_on_device != (kind == MEMORY_DEVICE))
        return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not in %s", address,
                      is_on_device ? "live device memory" : "host memory");
    return CUDA_SUCCESS;
}

/* A graph can outlive the memory that it names. */
static bool open_side(copy_side side)
{
    if (side.kind == MEMORY_PAGEABLE || allocations_open(side.address))
        return true;
    tw_stand_in_complain("a copy uses %p, which has been freed", side.address);
    running_context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return false;
}

static void run_copy(void *state)
{
    const pending_copy *copy = state;
    if (open_side(copy->to) && open_side(copy->from))
        memcpy(copy->to.address, copy->from.address, copy->bytes);
}

static void count_copy(tw_stand_in_copies *copies, memory_kind to, memory_kind from)
{
    copies->to_device += from != MEMORY_DEVICE;
    copies->to_host += to != MEMORY_DEVICE;
    copies->within_device += to == from;
    copies->pageable += to == MEMORY_PAGEABLE || from == MEMORY_PAGEABLE;
}

static CUresult add_copy(CUstream handle, copy_side to, copy_side from, size_t bytes)
{
    gpu_stream *stream;
    TRY(stream_find(handle, &stream));
    count_copy(&counts.copies, to.kind, from.kind);
    count_copy(&stream->copies, to.kind, from.kind);

    const bool is_staged = from.kind == MEMORY_PAGEABLE && !stream->capture;
    pending_copy *copy = tw_stand_in_allocate(sizeof *copy + (is_staged ? bytes : 0));
    *copy = (pending_copy){to, from, bytes};
    if (is_staged) {
        copy->from.address = memcpy(copy->staged, from.address, bytes);
        counts.host_waits++; /* the documentation allows it to wait for the stream */
    }
    TRY(stream_add_work(handle, &(tw_stand_in_work){"a copy", run_copy, free, copy, NULL}));
    if (to.kind != MEMORY_PAGEABLE || stream->capture)
        return CUDA_SUCCESS;
    counts.host_waits++;
    point_reach(stream_end(stream));
    return stream->object.context->fault;
}

static CUresult copy_between(void *to, bool is_to_device, const void *from, bool is_from_device,
                             size_t bytes, CUstream handle)
{
    if (bytes == 0)
        return CUDA_SUCCESS;
    copy_side target, source;
    TRY(check_side(to, bytes, is_to_device, &target));
    TRY(check_side(from, bytes, is_from_device, &source));
    if ((uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the source and the target overlap");
    return add_copy(handle, target, source, bytes);
}

static CUresult wait_for_legacy_stream(void)
{
    gpu_stream *stream;
    TRY(stream_find(NULL, &stream));
    return point_wait(stream_end(stream));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_between(as_pointer(dstDevice), true, srcHost, false, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_between(dstHost, false, as_pointer(srcDevice), true, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_between(as_pointer(dstDevice), true, as_pointer(srcDevice), true, ByteCount,
                        hStream);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER(NEEDS_CONTEXT);
    TRY(capture_check_unsafe_call());
    TRY(copy_between(dstHost, false, as_pointer(srcDevice), true, ByteCount, NULL));
    return wait_for_legacy_stream();
}

/* ---- Fills ---- */

static void run_fill(void *state)
{
    const pending_fill *fill = state;
    if (!tw_stand_in_touch(fill->to, fill->count * fill->value_bytes, "the target of a fill"))
        return;
    if (fill->value_bytes == 1)
        memset(fill->to, (int)fill->value, fill->count);
    else
        for (size_t i = 0; i < fill->count; i++)
            ((unsigned *)fill->to)[i] = fill->value;
}

static CUresult add_fill(CUstream handle, pending_fill fill)
{
    if (fill.count == 0)
        return CUDA_SUCCESS;
    if ((uintptr_t)fill.to % fill.value_bytes != 0 || fill.count > SIZE_MAX / fill.value_bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE,
                      "the address is misaligned, or the count too large");
    copy_side side;
    TRY(check_side(fill.to, fill.count * fill.value_bytes, true, &side));
    pending_fill *state = tw_stand_in_allocate(sizeof *state);
    *state = fill;
    return stream_add_work(handle, &(tw_stand_in_work){"a fill", run_fill, free, state, NULL});
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return add_fill(hStream, (pending_fill){as_pointer(dstDevice), uc, sizeof uc, N});
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return add_fill(hStream, (pending_fill){as_pointer(dstDevice), ui, sizeof ui, N});
}
