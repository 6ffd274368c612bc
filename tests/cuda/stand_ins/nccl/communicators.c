/* A communicator's life. What a nonblocking one does in the background happens when it is polled,
 * and never at the first poll. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

static const char ID_PREFIX[] = "/tw-nccl-stand-in-";

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static ncclComm_t newest;

static ncclResult_t require_live(ncclComm_t comm, const char *function)
{
    pthread_mutex_lock(&list_lock);
    ncclComm_t found = newest;
    while (found && found != comm)
        found = found->older;
    pthread_mutex_unlock(&list_lock);
    if (found && found->phase != PHASE_GONE)
        return ncclSuccess;
    return refuse(ncclInvalidArgument, "%s: the communicator %s", function,
                  found ? "has been destroyed or aborted" : "does not exist");
}

static bool is_in_progress(ncclComm_t comm)
{
    const phase now = comm->phase;
    return now == PHASE_CONNECTING || now == PHASE_LAUNCHING || now == PHASE_FINALISING;
}

ncclResult_t communicator_require_ready(ncclComm_t comm, const char *function)
{
    TW_PASS_ON(require_live(comm, function));
    if (comm->error != ncclSuccess)
        return comm->error;
    if (comm->phase == PHASE_READY)
        return ncclSuccess;
    return refuse(ncclInvalidUsage, "%s: the communicator %s", function,
                  is_in_progress(comm) ? "is still in progress" : "has been finalised");
}

/* ---- Phases ---- */

static ncclResult_t check_seats(ncclComm_t comm)
{
    const seat *seats = comm->clique->seats;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!seats[rank].is_filled_in)
            return ncclInProgress;
        if (seats[rank].size != comm->size)
            return refuse(ncclInvalidUsage, "rank %d counts %d ranks, and rank %d counts %d", rank,
                          seats[rank].size, comm->rank, comm->size);
    }
    shm_unlink(comm->id.internal);
    for (int rank = 0; rank < comm->size; rank++)
        for (int other = 0; other < rank; other++)
            if (seats[rank].gpu == seats[other].gpu)
                return refuse(ncclInvalidUsage,
                              "Duplicate GPU detected : ranks %d and %d are on GPU %d", other, rank,
                              seats[rank].gpu);
    return ncclSuccess;
}

static ncclResult_t enqueue_pending(ncclComm_t comm)
{
    launch *pending = comm->pending;
    comm->pending = NULL;
    return launch_enqueue(pending);
}

static ncclResult_t check_all_finalised(ncclComm_t comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!comm->clique->seats[rank].is_finalised)
            return ncclInProgress;
    return ncclSuccess;
}

static ncclResult_t poll_state(ncclComm_t comm)
{
    if (comm->error != ncclSuccess || !is_in_progress(comm))
        return comm->error;
    if (comm->polls++ == 0)
        return ncclInProgress;

    const phase now = comm->phase;
    ncclResult_t state;
    if (now == PHASE_CONNECTING)
        state = check_seats(comm);
    else if (now == PHASE_LAUNCHING)
        state = enqueue_pending(comm);
    else
        state = check_all_finalised(comm);

    if (state == ncclSuccess)
        comm->phase = now == PHASE_FINALISING ? PHASE_FINALISED : PHASE_READY;
    else if (state != ncclInProgress)
        comm->error = state;
    return state;
}

static ncclResult_t begin_phase(ncclComm_t comm, phase next)
{
    comm->phase = next;
    comm->polls = comm->is_blocking;
    if (!comm->is_blocking)
        return ncclInProgress;
    for (;;) {
        const ncclResult_t state = poll_state(comm);
        if (state != ncclInProgress)
            return state;
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
    }
}

ncclResult_t communicator_issue(ncclComm_t comm, launch *issued)
{
    comm->pending = issued;
    return begin_phase(comm, PHASE_LAUNCHING);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    ENTER();
    TW_PASS_ON(require_live(comm, __func__));
    *asyncError = poll_state(comm);
    return ncclSuccess;
}

/* ---- Creating ---- */

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    ENTER();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "%s%d-%lld.%09ld", ID_PREFIX, gettid(),
             (long long)now.tv_sec, now.tv_nsec);
    return ncclSuccess;
}

static ncclResult_t map_clique(const ncclUniqueId *id, clique **out_clique)
{
    const char *name = id->internal;
    if (strncmp(name, ID_PREFIX, strlen(ID_PREFIX)) != 0 || name[sizeof id->internal - 1])
        return refuse(ncclSystemError, "the id is not one that ncclGetUniqueId has made");
    const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    void *memory = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof(clique)) == 0)
        memory = mmap(NULL, sizeof(clique), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    *out_clique = memory;
    return memory != MAP_FAILED ? ncclSuccess : refuse(ncclSystemError, "cannot map %s", name);
}

static ncclResult_t take_seat(ncclComm_t comm)
{
    seat *own = &comm->clique->seats[comm->rank];
    if (atomic_exchange(&own->is_taken, true))
        return refuse(ncclInvalidUsage, "two processes are rank %d", comm->rank);
    own->size = comm->size;
    own->gpu = tw_stand_in_installed_number(comm->device);
    own->is_filled_in = true;
    return ncclSuccess;
}

static ncclResult_t create(ncclComm_t *out_comm, int size, ncclUniqueId id, int rank,
                           bool is_blocking)
{
    if (!out_comm || rank < 0 || rank >= size || size > MOST_RANKS)
        return refuse(ncclInvalidArgument, "there is no rank %d of %d", rank, size);
    CUdevice device;
    if (tw_stand_in_blocking_call("ncclCommInitRank") != CUDA_SUCCESS ||
        cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    clique *shared = NULL;
    TW_PASS_ON(map_clique(&id, &shared));

    ncclComm_t comm = tw_stand_in_allocate(sizeof *comm);
    *comm = (struct ncclComm){.id = id,
                              .clique = shared,
                              .rank = rank,
                              .size = size,
                              .device = device,
                              .is_blocking = is_blocking};
    pthread_mutex_lock(&list_lock);
    comm->older = newest;
    *out_comm = newest = comm;
    pthread_mutex_unlock(&list_lock);
    if (cuCtxGetCurrent(&comm->context) == CUDA_SUCCESS)
        comm->error = take_seat(comm);
    else
        comm->error = ncclUnhandledCudaError;
    return begin_phase(comm, PHASE_CONNECTING);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    ENTER();
    const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
    if (config && config->magic != defaults.magic)
        return refuse(ncclInvalidArgument, "the config lacks NCCL_CONFIG_INITIALIZER");
    const int blocking = config && config->blocking != defaults.blocking ? config->blocking : 1;
    if (blocking != 0 && blocking != 1)
        return refuse(ncclInvalidArgument, "blocking is %d", blocking);
    return create(comm, nranks, commId, rank, blocking);
}

/* ---- Ending ---- */

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    ENTER();
    TW_PASS_ON(communicator_require_ready(comm, __func__));
    comm->clique->seats[comm->rank].is_finalised = true;
    return begin_phase(comm, PHASE_FINALISING);
}

/* Freeing device memory waits for the whole GPU, and so for every other communicator's work. */
static ncclResult_t release(ncclComm_t comm)
{
    comm->phase = PHASE_GONE;
    shm_unlink(comm->id.internal);
    if (comm->pending)
        launch_destroy(comm->pending);
    CUcontext popped;
    if (cuCtxPushCurrent(comm->context) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    const CUresult result = cuCtxSynchronize();
    cuCtxPopCurrent(&popped);
    if (result != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    munmap(comm->clique, sizeof *comm->clique);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    ENTER();
    if (!comm)
        return ncclSuccess;
    TW_PASS_ON(require_live(comm, __func__));
    if (comm->error != ncclSuccess || is_in_progress(comm))
        return refuse(ncclInvalidUsage, "a communicator that has failed or is in progress can "
                                        "only be aborted");
    comm->clique->seats[comm->rank].is_finalised = true;
    return release(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TW_PASS_ON(require_live(comm, __func__));
    while (tw_stand_in_setting("TW_STAND_IN_NCCL_ABORT_HANGS", 0))
        pause();
    comm->is_aborted = true;
    return release(comm);
}
