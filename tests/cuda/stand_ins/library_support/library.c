#include "library.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct live_handle {
    tw_library_handle handle;
    struct live_handle *next;
} live_handle;

static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;
static live_handle *handles;

/* The link to the handle, or the empty one at the list's end. Needs the lock. */
static live_handle **find_link(const tw_library_handle *handle)
{
    live_handle **link = &handles;
    while (*link && &(*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

tw_library_handle *tw_library_handle_create(const char *function)
{
    CUcontext context = NULL;
    if (tw_stand_in_call_fails(function) || tw_stand_in_blocking_call(function) != CUDA_SUCCESS ||
        cuCtxGetCurrent(&context) != CUDA_SUCCESS)
        return NULL;
    live_handle *live = tw_stand_in_allocate(sizeof *live);
    pthread_mutex_lock(&handles_lock);
    *live = (live_handle){.handle.context = context, .next = handles};
    handles = live;
    pthread_mutex_unlock(&handles_lock);
    return &live->handle;
}

bool tw_library_handle_destroy(const char *function, tw_library_handle *handle)
{
    pthread_mutex_lock(&handles_lock);
    live_handle **link = find_link(handle);
    live_handle *live = *link;
    if (live)
        *link = live->next;
    pthread_mutex_unlock(&handles_lock);
    TW_REQUIRE(live, false, "%s: the handle is not live", function);
    free(live);
    return tw_stand_in_blocking_call(function) == CUDA_SUCCESS;
}

bool tw_library_handle_is_usable(const char *function, const tw_library_handle *handle)
{
    pthread_mutex_lock(&handles_lock);
    const live_handle *live = *find_link(handle);
    pthread_mutex_unlock(&handles_lock);
    TW_REQUIRE(live, false, "%s: the handle is not live", function);
    CUcontext context = NULL;
    TW_REQUIRE(cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == live->handle.context, false,
               "%s: the context that the handle was made in is not current", function);
    return !tw_stand_in_call_fails(function);
}

bool tw_enqueue_copy(CUstream stream, const char *name, void (*run)(void *state), const void *state,
                     size_t size)
{
    void *copy = memcpy(tw_stand_in_allocate(size), state, size);
    const tw_stand_in_work work = {.name = name, .run = run, .destroy = free, .state = copy};
    return tw_stand_in_enqueue(stream, &work) == CUDA_SUCCESS;
}

bool tw_scribble(void *workspace, size_t size, size_t used, const char *role)
{
    if (size == 0)
        return true;
    if (!tw_stand_in_touch(workspace, size, role))
        return false;
    memset(workspace, 0xff, used);
    return true;
}

bool tw_is_aligned(const void *address, size_t alignment)
{
    return (uintptr_t)address % alignment == 0;
}
