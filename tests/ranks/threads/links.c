/* Operations as sets of links, and matching those with the other ranks'. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "world.h"

/* ---- Links ---- */

static bool are_counterparts(const link *a, const link *b)
{
    if (a->from != b->to || a->to != b->from)
        return false;
    if (a->role == SHARES || b->role == SHARES)
        return a->role == b->role;
    return a->role != b->role && a->communicator == b->communicator;
}

static bool post(thread_world *world, link *own)
{
    if (own->from == own->to) {
        own->is_matched = true;
        return true;
    }
    link **place = &world->unmatched;
    while (*place && !are_counterparts(*place, own))
        place = &(*place)->next;
    link *other = *place;
    if (!other) {
        *place = own;
        return true;
    }

    if (own->communicator != other->communicator ||
        strcmp(own->description, other->description) != 0)
        return break_rule(world, "rank %d started %s on communicator %d, but rank %d %s on %d",
                          own->from, own->description, (int)own->communicator, other->from,
                          other->description, (int)other->communicator);
    *place = other->next;
    void *theirs = other->copy;
    other->copy = own->copy;
    own->copy = theirs;
    own->is_matched = other->is_matched = true;
    pthread_cond_broadcast(&changed);
    return true;
}

static void withdraw(thread_world *world, const link *own)
{
    link **place = &world->unmatched;
    while (*place && *place != own)
        place = &(*place)->next;
    if (*place)
        *place = own->next;
}

link *add_link(tw_operation *operation, int peer, link_role role, size_t bytes)
{
    const tw_communicator *communicator = operation->communicator;
    link *added = &operation->links[operation->link_count++];
    *added = (link){
        .from = own_rank(communicator),
        .to = communicator->members[peer],
        .role = role,
        .communicator = communicator->number,
        .bytes = bytes,
    };
    return added;
}

/* ---- Operations ---- */

tw_operation *add_operation(tw_communicator *communicator, size_t most_links)
{
    seat *own = seat_of(communicator);
    tw_operation *operation = allocate(1, sizeof *operation);
    operation->communicator = communicator;
    operation->links = allocate(most_links, sizeof *operation->links);
    operation->loans = allocate(most_links + 2, sizeof *operation->loans);
    operation->next = own->under_way;
    own->under_way = operation;
    return operation;
}

void remove_operation(tw_operation *operation)
{
    tw_operation **place = &seat_of(operation->communicator)->under_way;
    while (*place != operation)
        place = &(*place)->next;
    *place = operation->next;

    for (size_t i = 0; i < operation->link_count; i++) {
        withdraw(operation->communicator->world, &operation->links[i]);
        free(operation->links[i].copy);
    }
    for (size_t i = 0; i < operation->loan_count; i++)
        free(operation->loans[i].contents);
    free(operation->links);
    free(operation->loans);
    free(operation);
}

bool post_links(tw_operation *operation)
{
    for (size_t i = 0; i < operation->link_count; i++) {
        link *each = &operation->links[i];
        seat_of(operation->communicator)->shared[each->to] += each->role == SHARES;
        if (!post(operation->communicator->world, each))
            return false;
    }
    return true;
}

/* Prefers a link to a rank that has left. NULL if all are matched. */
static const link *find_awaited(const tw_operation *operation)
{
    const seat *seats = operation->communicator->world->seats;
    const link *awaited = NULL;
    for (size_t i = 0; i < operation->link_count; i++) {
        const link *each = &operation->links[i];
        if (!each->is_matched && (!awaited || seats[each->to].has_left))
            awaited = each;
    }
    return awaited;
}

static struct timespec deadline_in(double seconds)
{
    const double century = 3e9;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double total = (double)time.tv_nsec * 1e-9 + (seconds < century ? seconds : century);
    time.tv_sec += (time_t)total;
    time.tv_nsec = (long)((total - (double)(time_t)total) * 1e9);
    return time;
}

tw_code await(const tw_operation *operation, tw_message *out_error)
{
    const tw_communicator *communicator = operation->communicator;
    const thread_world *world = communicator->world;
    struct timespec deadline = deadline_in(communicator->timeout_seconds);
    for (bool is_late = false;;) {
        const link *awaited = find_awaited(operation);
        if (world->broken_rule.text[0])
            return report_broken_rule(&world->broken_rule, out_error);
        if (!awaited)
            return TW_OK;
        if (is_late || world->seats[awaited->to].has_left) {
            snprintf(out_error->text, sizeof out_error->text, "%s while waiting for rank %d",
                     is_late ? "timed out" : "lost touch", awaited->to);
            return TW_COMMUNICATION_ERROR;
        }
        seat_of(communicator)->is_waiting = true;
        is_late = pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
        seat_of(communicator)->is_waiting = false;
    }
}
