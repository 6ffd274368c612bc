/* Starting and finishing collectives. */
#include <stdio.h>
#include <string.h>

#include "collectives/cases/elements.h"
#include "world.h"

enum {
    NO_PEER = -1
};

/* ---- Starting ---- */

static bool is_sum(const tw_collective *call)
{
    return call->kind == TW_ALL_REDUCE || call->kind == TW_REDUCE_SCATTER;
}

static bool check_collective(const tw_communicator *communicator, const tw_collective *call)
{
    thread_world *world = communicator->world;
    if (call->count < 1)
        return break_rule(world, "a count is %lld", (long long)call->count);
    if (is_sum(call) && !tw_test_has_sums(call->dtype))
        return break_rule(world, "type %d has no sums", (int)call->dtype);
    if (call->kind != TW_BROADCAST)
        return true;
    if (call->root < 0 || call->root >= communicator->size)
        return break_rule(world, "the root is %d of %d", (int)call->root, communicator->size);
    if (call->root != communicator->rank && call->source)
        return break_rule(world, "a rank other than the root gave a broadcast a source");
    return true;
}

static bool borrow_for_collective(tw_operation *operation, size_t source_bytes, size_t target_bytes)
{
    const tw_collective *call = &operation->call;
    bool is_broadcast = call->kind == TW_BROADCAST;
    if (is_broadcast && call->root != operation->communicator->rank)
        return borrow(operation, call->target, target_bytes, true);
    if (call->source == call->target && (is_broadcast || call->kind == TW_ALL_REDUCE))
        return borrow(operation, call->target, target_bytes, !is_broadcast);
    return borrow(operation, call->source, source_bytes, false) &&
           borrow(operation, call->target, target_bytes, true);
}

static bool prepare_collective(tw_operation *operation)
{
    static const char *const names[] = {"an all-reduce", "a reduce-scatter", "an all-gather",
                                        "an all-to-all", "a broadcast"};
    const tw_collective *call = &operation->call;
    int size = operation->communicator->size;
    if (!check_collective(operation->communicator, call))
        return false;

    size_t bytes = (size_t)call->count * tw_dtype_size(call->dtype);
    bool scatters = call->kind == TW_REDUCE_SCATTER || call->kind == TW_ALL_TO_ALL;
    bool gathers = call->kind == TW_ALL_GATHER || call->kind == TW_ALL_TO_ALL;
    size_t source_bytes = scatters ? size * bytes : bytes;
    if (!borrow_for_collective(operation, source_bytes, gathers ? size * bytes : bytes))
        return false;
    ledger.tally.bytes[call->kind] += source_bytes;

    for (int peer = 0; peer < size; peer++) {
        link *added = add_link(operation, peer, SHARES, bytes);
        added->copy =
            copy_of(scatters ? (const char *)call->source + peer * bytes : call->source, bytes);
        added->target = (char *)call->target + (gathers ? peer * bytes : 0);
        snprintf(added->description, sizeof added->description, "%s of %lld of type %d, root %d",
                 names[call->kind], (long long)call->count, (int)call->dtype,
                 call->kind == TW_BROADCAST ? (int)call->root : NO_PEER);
    }
    return true;
}

static bool prepare_parcel(tw_operation *operation, tw_parcel parcel, link_role role)
{
    const tw_communicator *communicator = operation->communicator;
    if (parcel.count < 1 || parcel.peer < 0 || parcel.peer >= communicator->size ||
        parcel.peer == communicator->rank)
        return break_rule(communicator->world, "rank %d of %d has a parcel of %lld with peer %d",
                          communicator->rank, communicator->size, (long long)parcel.count,
                          (int)parcel.peer);
    size_t bytes = (size_t)parcel.count * tw_dtype_size(operation->call.dtype);
    if (!borrow(operation, parcel.elements, bytes, role == RECEIVES))
        return false;

    link *added = add_link(operation, parcel.peer, role, bytes);
    added->target = parcel.elements;
    if (role == SENDS) {
        added->copy = copy_of(parcel.elements, bytes);
        ledger.tally.bytes[TW_SEND_RECEIVE] += bytes;
    }
    snprintf(added->description, sizeof added->description,
             "a parcel of %lld of type %d after %zu shared collectives", (long long)parcel.count,
             (int)operation->call.dtype, seat_of(communicator)->shared[added->to]);
    return true;
}

static bool prepare(tw_operation *operation)
{
    const tw_collective *call = &operation->call;
    if (call->struct_size != sizeof *call || call->is_on_device || !tw_dtype_size(call->dtype))
        return break_rule(operation->communicator->world, "a call has a bad size, device or type");
    if (call->kind != TW_SEND_RECEIVE)
        return prepare_collective(operation);
    for (size_t i = 0; i < call->send_count; i++)
        if (!prepare_parcel(operation, call->sends[i], SENDS))
            return false;
    for (size_t i = 0; i < call->receive_count; i++)
        if (!prepare_parcel(operation, call->receives[i], RECEIVES))
            return false;
    return true;
}

static void count_start(const tw_communicator *communicator, tw_collective_kind kind)
{
    size_t under_way = 0;
    for (const tw_operation *each = seat_of(communicator)->under_way; each; each = each->next)
        under_way++;
    if (under_way > ledger.tally.most_under_way)
        ledger.tally.most_under_way = under_way;
    ledger.tally.calls[kind]++;
}

tw_code start_locked(tw_communicator *communicator, const tw_collective *call,
                     tw_operation **out_operation, tw_message *out_error)
{
    if ((unsigned)call->kind >= TW_TEST_KIND_COUNT) {
        snprintf(out_error->text, sizeof out_error->text, "kind %d is unknown", (int)call->kind);
        return TW_UNSUPPORTED;
    }
    size_t links = call->kind == TW_SEND_RECEIVE ? call->send_count + call->receive_count
                                                 : (size_t)communicator->size;
    tw_operation *operation = add_operation(communicator, links);
    operation->call = *call;
    count_start(communicator, call->kind);
    if (!check_turn(communicator) || !prepare(operation) || !post_links(operation))
        return report_broken_rule(&communicator->world->broken_rule, out_error);
    poison_and_remember(operation);
    *out_operation = operation;
    return TW_OK;
}

/* ---- Finishing ---- */

static void deliver(const tw_operation *operation)
{
    const tw_collective *call = &operation->call;
    const void *terms[TW_TEST_MOST_RANKS];
    for (size_t i = 0; i < operation->link_count; i++) {
        const link *each = &operation->links[i];
        if (is_sum(call))
            terms[i] = each->copy;
        else if (each->copy)
            memcpy(each->target, each->copy, each->bytes);
    }
    if (is_sum(call))
        tw_test_add_arrays(call->dtype, terms, operation->link_count, (size_t)call->count,
                           call->target);
}

tw_code finish_locked(tw_operation *operation, tw_message *out_error)
{
    const tw_message *rule = &operation->communicator->world->broken_rule;
    if (!check_turn(operation->communicator))
        return report_broken_rule(rule, out_error);
    tw_code code = await(operation, out_error);
    if (code != TW_OK)
        return code;
    if (!check_loans(operation))
        return report_broken_rule(rule, out_error);
    deliver(operation);
    remove_operation(operation);
    return TW_OK;
}
