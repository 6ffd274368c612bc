/* A collectives plugin whose ranks are threads, and which holds its caller to collectives.h.
 *
 * An operation is a set of links to single ranks. A link waits in its world's list until the other
 * rank posts its counterpart; the two are then compared, and swap copies of what they carry.
 *
 * start poisons every target and finish writes it, once it has made sure that no borrowed memory
 * has changed in between. A send is done only when its receive has started. A wait for a rank that
 * has closed or aborted fails at once, so that tests of failures need not sit out the timeout. */
#include "threads_plugin.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collectives/cases/elements.h"

enum {
    POISON = 0xff, /* NaN in every float type */
    DESCRIPTION_BYTES = 160,
    NO_PEER = -1,
};

static const uint64_t ID_MARK = 0x7468726561647321;

typedef struct id {
    uint64_t mark, number;
} id;

typedef enum link_role {
    SHARES, /* in a collective */
    SENDS,
    RECEIVES,
} link_role;

typedef struct link {
    struct link *next; /* among the unmatched */
    int from, to;      /* ranks of the world */
    link_role role;
    uint64_t communicator;
    char description[DESCRIPTION_BYTES]; /* which its counterpart must have too */
    bool is_matched;
    void *copy; /* of what goes to the other rank, and once matched of what came from it */
    void *target;
    size_t bytes;
} link;

typedef struct loan {
    char *start;
    size_t bytes;
    bool is_written;
    char *contents; /* as start left them */
} loan;

struct tw_operation {
    tw_operation *next;
    tw_communicator *communicator;
    tw_collective call;
    link *links;
    loan *loans;
    size_t link_count, loan_count;
};

typedef struct seat {
    bool is_taken, has_left, has_failed, is_waiting;
    tw_operation *under_way;
    size_t shared[TW_TEST_MOST_RANKS]; /* collectives started with each other rank */
} seat;

typedef struct thread_world {
    struct thread_world *next;
    uint64_t number;
    int size, present;
    link *unmatched;
    tw_message broken_rule;
    seat seats[TW_TEST_MOST_RANKS];
} thread_world;

struct tw_communicator {
    thread_world *world;
    tw_communicator *parent;
    uint64_t number; /* the same on all of its ranks */
    int rank, size, groups;
    int members[TW_TEST_MOST_RANKS]; /* as ranks of the world */
    double timeout_seconds;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static thread_world *worlds;
static uint64_t latest_number;
static _Thread_local tw_test_ledger ledger;

tw_test_ledger *tw_threads_ledger(void)
{
    return &ledger;
}

/* ---- Small things ---- */

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        abort();
    return memory;
}

static void *copy_of(const void *data, size_t bytes)
{
    return data ? memcpy(allocate(bytes, 1), data, bytes) : NULL;
}

static int own_rank(const tw_communicator *communicator)
{
    return communicator->members[communicator->rank];
}

static seat *seat_of(const tw_communicator *communicator)
{
    return &communicator->world->seats[own_rank(communicator)];
}

/* Returns false. All ranks of the world, if there is one yet, fail from now on. */
__attribute__((format(printf, 2, 3))) static bool break_rule(thread_world *world,
                                                             const char *format, ...)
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

static tw_code report_broken_rule(const tw_message *rule, tw_message *out_error)
{
    snprintf(out_error->text, sizeof out_error->text, "broken rule: %.900s", rule->text);
    return TW_COMMUNICATION_ERROR;
}

static bool check_turn(const tw_communicator *communicator)
{
    if (seat_of(communicator)->has_failed)
        return break_rule(communicator->world, "only abort may follow a failure");
    if (seat_of(communicator)->is_waiting)
        return break_rule(communicator->world, "two threads use one rank's communicators at once");
    return true;
}

/* ---- Borrowed memory ---- */

static bool conflict(const loan *a, const loan *b)
{
    uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
    return (a->is_written || b->is_written) && a_start < b_start + b->bytes &&
           b_start < a_start + a->bytes;
}

static bool borrow(tw_operation *operation, const void *start, size_t bytes, bool is_written)
{
    thread_world *world = operation->communicator->world;
    loan new_loan = {(char *)start, bytes, is_written, NULL};
    if (!start || (uintptr_t)start % tw_dtype_size(operation->call.dtype) != 0)
        return break_rule(world, "elements are missing or misaligned");
    for (tw_operation *each = seat_of(operation->communicator)->under_way; each; each = each->next)
        for (size_t i = 0; i < each->loan_count; i++)
            if (conflict(&each->loans[i], &new_loan))
                return break_rule(world, "a target overlaps other memory of %s",
                                  each == operation ? "its call" : "an operation under way");
    operation->loans[operation->loan_count++] = new_loan;
    return true;
}

static void poison_and_remember(tw_operation *operation)
{
    for (size_t i = 0; i < operation->loan_count; i++) {
        loan *each = &operation->loans[i];
        if (each->is_written)
            memset(each->start, POISON, each->bytes);
        each->contents = copy_of(each->start, each->bytes);
    }
}

static bool check_loans(const tw_operation *operation)
{
    for (size_t i = 0; i < operation->loan_count; i++) {
        const loan *each = &operation->loans[i];
        if (memcmp(each->start, each->contents, each->bytes) != 0)
            return break_rule(
                operation->communicator->world, "a %s was written between start and finish of %s",
                each->is_written ? "target" : "source", operation->links[0].description);
    }
    return true;
}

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

static link *add_link(tw_operation *operation, int peer, link_role role, size_t bytes)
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

static tw_operation *add_operation(tw_communicator *communicator, size_t most_links)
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

static void remove_operation(tw_operation *operation)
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

static bool post_links(tw_operation *operation)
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

static tw_code await(const tw_operation *operation, tw_message *out_error)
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

static tw_code start_locked(tw_communicator *communicator, const tw_collective *call,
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

static tw_code finish_locked(tw_operation *operation, tw_message *out_error)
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

/* ---- Communicators ---- */

static void dispose(tw_communicator *communicator)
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

static tw_code open_locked(const tw_communicator_config *config, tw_communicator **out_communicator,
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

static tw_code open_group_locked(tw_communicator *parent, const int32_t *ranks, int32_t count,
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

/* ---- The table ---- */

static tw_code probe(tw_message *out_detail)
{
    snprintf(out_detail->text, sizeof out_detail->text, "threads of one process");
    return TW_OK;
}

static tw_code make_id(void *out_id, tw_message *out_error)
{
    (void)out_error;
    pthread_mutex_lock(&lock);
    id made = {ID_MARK, ++latest_number};
    pthread_mutex_unlock(&lock);
    memset(out_id, 0, TW_WORLD_ID_BYTES);
    memcpy(out_id, &made, sizeof made);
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
