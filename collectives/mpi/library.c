#include "library.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "patience.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int holds;

/* MPI_Init waits for all ranks and knows no deadline, and MPI_Finalize belongs on the same thread.
 * So both run on a thread of their own, which sleeps in between. */
static struct {
    bool exists;
    pthread_t thread;
    pid_t process;
    int result, thread_level;
    atomic_bool has_initialised;
    sem_t may_finalise;
} keeper;

/* ---- Errors ---- */

tw_code tw_mpi_fail(tw_message *out_error, tw_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out_error->text, sizeof out_error->text, format, arguments);
    va_end(arguments);
    return code;
}

tw_code tw_mpi_check(int result, const char *function, tw_message *out_error)
{
    if (result == MPI_SUCCESS)
        return TW_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(result, text, &length);
    return tw_mpi_fail(out_error, TW_COMMUNICATION_ERROR, "%s failed: %s", function, text);
}

/* ---- The library's life ---- */

tw_code tw_mpi_probe(tw_message *out_detail)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length, version = 0, subversion = 0;
    MPI_Get_library_version(library, &length);
    MPI_Get_version(&version, &subversion);

    /* The name and the version come first, and then pages of settings. */
    snprintf(out_detail->text, sizeof out_detail->text, "%.*s, MPI %d.%d",
             (int)strcspn(library, ",\n"), library, version, subversion);
    return TW_OK;
}

void tw_mpi_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tw_mpi_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void tw_mpi_hold(void)
{
    holds++;
}

void tw_mpi_let_go(void)
{
    holds--;
}

static bool is_initialised(void)
{
    int answer = 0;
    MPI_Initialized(&answer);
    return answer;
}

static bool is_finalised(void)
{
    int answer = 0;
    MPI_Finalized(&answer);
    return answer;
}

tw_code tw_mpi_require_running(tw_message *out_error)
{
    if (is_finalised())
        return tw_mpi_fail(out_error, TW_INVALID_ARGUMENT,
                           "the application has already called MPI_Finalize");
    if (!is_initialised())
        return tw_mpi_fail(out_error, TW_INVALID_ARGUMENT,
                           "the application has not called MPI_Init, or uses another MPI library");
    return TW_OK;
}

static void *keep(void *unused)
{
    (void)unused;
    keeper.result = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &keeper.thread_level);
    if (keeper.result == MPI_SUCCESS)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    keeper.has_initialised = true;

    while (sem_wait(&keeper.may_finalise) != 0 && errno == EINTR)
        continue;
    if (keeper.result == MPI_SUCCESS && !is_finalised())
        MPI_Finalize();
    return NULL;
}

static void finalise_at_exit(void)
{
    bool is_forked = getpid() != keeper.process;
    if (is_forked || !keeper.has_initialised || holds > 0)
        return;
    sem_post(&keeper.may_finalise);
    pthread_join(keeper.thread, NULL);
}

static tw_code start_keeper(tw_message *out_error)
{
    sem_init(&keeper.may_finalise, 0, 0);

    /* Signals are for the application's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&keeper.thread, NULL, keep, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    char cause[128];
    if (error)
        return tw_mpi_fail(out_error, TW_UNAVAILABLE, "cannot start a thread: %s",
                           strerror_r(error, cause, sizeof cause));

    keeper.exists = true;
    keeper.process = getpid();
    return TW_OK;
}

static tw_code await_keeper(double timeout_seconds, tw_message *out_error)
{
    tw_mpi_patience patience = tw_mpi_be_patient(timeout_seconds);
    while (!keeper.has_initialised)
        if (!tw_mpi_pause(&patience, false))
            return tw_mpi_fail(out_error, TW_COMMUNICATION_ERROR,
                               "not all ranks reached MPI_Init within %g s", timeout_seconds);
    if (keeper.result != MPI_SUCCESS)
        return tw_mpi_fail(out_error, TW_COMMUNICATION_ERROR, "MPI_Init failed with error %d",
                           keeper.result);
    if (keeper.thread_level < MPI_THREAD_SERIALIZED)
        return tw_mpi_fail(out_error, TW_UNAVAILABLE, "this MPI was built without threads");
    return TW_OK;
}

tw_code tw_mpi_initialise(double timeout_seconds, tw_message *out_error)
{
    static bool will_finalise;
    if (!keeper.exists && is_initialised())
        return TW_OK;
    if (!keeper.exists)
        TW_MPI_TRY(start_keeper(out_error));
    TW_MPI_TRY(await_keeper(timeout_seconds, out_error));

    /* Handlers run last to first, so this one precedes any that MPI has registered. */
    if (!will_finalise && atexit(finalise_at_exit) != 0)
        return tw_mpi_out_of_memory(out_error);
    will_finalise = true;
    return TW_OK;
}
