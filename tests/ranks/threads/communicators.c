/* Opening and ending worlds and their groups. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

static const uint64_t ID_MARK = 0x7468726561647321;

typedef struct id {
    uint64_t mark, number;
} id;

static thread_world *worlds;
static uint64_t latest_number;

void make_id_locked(void *out_id)
{
    id made = {ID_MARK, ++latest_number};
    memset(out_id, 0, TW_WORLD_ID_BYTES);
    memcpy(out_id, &made, sizeof made);
}

void dispose(tw_communicator *communicator)
{
    thread_world *left = communicator->world;
    if (communicator->groups > 0)
        break_rule(left, "a communicator was ended before its groups");
    for (tw_operation *each = seat_of(communicator)->under_way, *next; each; each = next) {
        next = each->next;
        if (each->communicator == communicator)
            remove_operation(each);
    }
    ledger.open_communicators--;
    if (communicator->groups > 0)
        return; /* they still point to it */

    if (communicator->parent)
        communicator->parent->groups--;
    else
        seat_of(communicator)->has_left = true;
    free(communicator);
    pthread_cond_broadcast(&changed);
    if (--left->present > 0)
        return;
    thread_world **place = &worlds;
    while (*place != left)
        place = &(*place)->next;
    *place = left->next;
    free(left);
}

/* Waits for the members of a new communicator, which all take their first one's number for it. */
static tw_code gather_members(tw_communicator *communicator, tw_communicator **out_communicator,
                              tw_message *out_error)
{
    communicator->world->present++;
    ledger.open_communicators++;
    unsigned members = 0;
    for (int i = 0; i < communicator->size; i++)
        members |= 1U << communicator->members[i];

    uint64_t number = ++latest_number;
    tw_operation *operation = add_operation(communicator, (size_t)communicator->size);
    for (int peer = 0; peer < communicator->size; peer++) {
        link *added = add_link(operation, peer, SHARES, sizeof number);
        added->copy = copy_of(&number, sizeof number);
        snprintf(added->description, sizeof added->description, "opening the group 0x%x", members);
    }
    post_links(operation);
    tw_code code = await(operation, out_error);
    if (code != TW_OK) {
        dispose(communicator);
        return code;
    }
    memcpy(&communicator->number, operation->links[0].copy, sizeof number);
    remove_operation(operation);
    *out_communicator = communicator;
    return TW_OK;
}

/* NULL after a broken rule. */
static thread_world *take_seat(const tw_communicator_config *config)
{
    id given = {0};
    if (config->struct_size == sizeof *config && config->rendezvous == TW_BY_ID)
        memcpy(&given, config->handle, sizeof given);
    if (given.mark != ID_MARK || config->size > TW_TEST_MOST_RANKS || config->rank < 0 ||
        config->rank >= config->size || !(config->timeout_seconds > 0)) {
        break_rule(NULL, "open was given a bad id, rank, size or timeout");
        return NULL;
    }

    thread_world *found = worlds;
    while (found && found->number != given.number)
        found = found->next;
    if (!found) {
        found = allocate(1, sizeof *found);
        *found = (thread_world){.next = worlds, .number = given.number, .size = config->size};
        worlds = found;
    }
    if (found->size != config->size || found->seats[config->rank].is_taken) {
        break_rule(found, "the ranks differ on their number, or two are rank %d", config->rank);
        return NULL;
    }
    found->seats[config->rank].is_taken = true;
    return found;
}

tw_code open_locked(const tw_communicator_config *config, tw_communicator **out_communicator,
                    tw_message *out_error)
{
    thread_world *world = take_seat(config);
    if (!world)
        return report_broken_rule(&ledger.broken_rule, out_error);
    tw_communicator *communicator = allocate(1, sizeof *communicator);
    *communicator = (tw_communicator){
        .world = world,
        .rank = config->rank,
        .size = config->size,
        .timeout_seconds = config->timeout_seconds,
    };
    for (int rank = 0; rank < config->size; rank++)
        communicator->members[rank] = rank;
    return gather_members(communicator, out_communicator, out_error);
}

static bool check_group(const tw_communicator *parent, const int32_t *ranks, int32_t count)
{
    bool is_member = false;
    for (int32_t i = 0; i < count; i++) {
        if (ranks[i] < (i > 0 ? ranks[i - 1] + 1 : 0) || ranks[i] >= parent->size)
            return break_rule(parent->world, "a group's ranks do not ascend within its parent's");
        is_member |= ranks[i] == parent->rank;
    }
    if (count < 2 || !is_member)
        return break_rule(parent->world, "a group needs two ranks, and the caller among them");
    return true;
}

tw_code open_group_locked(tw_communicator *parent, const int32_t *ranks, int32_t count,
                          tw_communicator **out_group, tw_message *out_error)
{
    ledger.tally.groups++;
    if (!check_turn(parent) || !check_group(parent, ranks, count))
        return report_broken_rule(&parent->world->broken_rule, out_error);
    tw_communicator *group = allocate(1, sizeof *group);
    *group = (tw_communicator){
        .world = parent->world,
        .parent = parent,
        .number = parent->number,
        .size = count,
        .timeout_seconds = parent->timeout_seconds,
    };
    for (int32_t i = 0; i < count; i++) {
        group->members[i] = parent->members[ranks[i]];
        if (ranks[i] == parent->rank)
            group->rank = i;
    }
    parent->groups++;
    return gather_members(group, out_group, out_error);
}
