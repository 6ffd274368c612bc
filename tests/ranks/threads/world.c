/* What all of the plugin shares: the lock, the ledger, and what a broken rule does. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
_Thread_local tw_test_ledger ledger;

tw_test_ledger *tw_threads_ledger(void)
{
    return &ledger;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        abort();
    return memory;
}

void *copy_of(const void *data, size_t bytes)
{
    return data ? memcpy(allocate(bytes, 1), data, bytes) : NULL;
}

int own_rank(const tw_communicator *communicator)
{
    return communicator->members[communicator->rank];
}

seat *seat_of(const tw_communicator *communicator)
{
    return &communicator->world->seats[own_rank(communicator)];
}

bool break_rule(thread_world *world, const char *format, ...)
{
    tw_message rule;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule.text, sizeof rule.text, format, arguments);
    va_end(arguments);
    if (!ledger.broken_rule.text[0])
        ledger.broken_rule = rule;
    if (world && !world->broken_rule.text[0])
        world->broken_rule = rule;
    pthread_cond_broadcast(&changed);
    return false;
}

tw_code report_broken_rule(const tw_message *rule, tw_message *out_error)
{
    snprintf(out_error->text, sizeof out_error->text, "broken rule: %.900s", rule->text);
    return TW_COMMUNICATION_ERROR;
}

bool check_turn(const tw_communicator *communicator)
{
    if (seat_of(communicator)->has_failed)
        return break_rule(communicator->world, "only abort may follow a failure");
    if (seat_of(communicator)->is_waiting)
        return break_rule(communicator->world, "two threads use one rank's communicators at once");
    return true;
}
