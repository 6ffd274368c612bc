/* The plugin's table, whose entries take the lock. */
#include <stdio.h>

#include "world.h"

static tw_code probe(tw_message *out_detail)
{
    snprintf(out_detail->text, sizeof out_detail->text, "threads of one process");
    return TW_OK;
}

static tw_code make_id(void *out_id, tw_message *out_error)
{
    (void)out_error;
    pthread_mutex_lock(&lock);
    make_id_locked(out_id);
    pthread_mutex_unlock(&lock);
    return TW_OK;
}

static tw_code open_communicator(const tw_communicator_config *config,
                                 tw_communicator **out_communicator, int32_t *out_rank,
                                 int32_t *out_size, tw_message *out_error)
{
    pthread_mutex_lock(&lock);
    tw_code code = open_locked(config, out_communicator, out_error);
    pthread_mutex_unlock(&lock);
    *out_rank = config->rank;
    *out_size = config->size;
    return code;
}

/* Releases the lock at the end of an entry whose failure leaves only abort. */
static tw_code leave_entry(const tw_communicator *communicator, tw_code code)
{
    seat_of(communicator)->has_failed |= code != TW_OK;
    pthread_mutex_unlock(&lock);
    return code;
}

static tw_code open_group(tw_communicator *parent, const int32_t *ranks, int32_t count,
                          tw_communicator **out_group, tw_message *out_error)
{
    pthread_mutex_lock(&lock);
    return leave_entry(parent, open_group_locked(parent, ranks, count, out_group, out_error));
}

static void close_communicator(tw_communicator *communicator)
{
    pthread_mutex_lock(&lock);
    check_turn(communicator);
    for (const tw_operation *each = seat_of(communicator)->under_way; each; each = each->next)
        if (each->communicator == communicator)
            break_rule(communicator->world, "an operation was under way at close");
    dispose(communicator);
    pthread_mutex_unlock(&lock);
}

static bool abort_communicator(tw_communicator *communicator)
{
    pthread_mutex_lock(&lock);
    dispose(communicator);
    pthread_mutex_unlock(&lock);
    return true;
}

static tw_code start(tw_communicator *communicator, const tw_collective *call,
                     tw_operation **out_operation, tw_message *out_error)
{
    pthread_mutex_lock(&lock);
    return leave_entry(communicator, start_locked(communicator, call, out_operation, out_error));
}

static tw_code finish(tw_operation *operation, tw_message *out_error)
{
    const tw_communicator *communicator = operation->communicator;
    pthread_mutex_lock(&lock);
    return leave_entry(communicator, finish_locked(operation, out_error));
}

static void progress(tw_communicator *communicator)
{
    pthread_mutex_lock(&lock);
    check_turn(communicator);
    ledger.tally.progress_calls++;
    pthread_mutex_unlock(&lock);
}

const tw_collectives *tw_collectives_entry(uint32_t core_abi_major)
{
    static const tw_collectives table = {
        .struct_size = sizeof table,
        .abi_major = TW_COLLECTIVES_ABI_MAJOR,
        .rendezvous = TW_BY_ID,
        .name = "threads",
        .probe = probe,
        .make_id = make_id,
        .open = open_communicator,
        .open_group = open_group,
        .close = close_communicator,
        .abort = abort_communicator,
        .start = start,
        .finish = finish,
        .progress = progress,
    };
    (void)core_abi_major;
    return &table;
}
