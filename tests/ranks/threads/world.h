/* A collectives plugin whose ranks are threads, and which holds its caller to collectives.h.
 *
 * An operation is a set of links to single ranks. A link waits in its world's list until the other
 * rank posts its counterpart; the two are then compared, and swap copies of what they carry.
 *
 * start poisons every target and finish writes it, once it has made sure that no borrowed memory
 * has changed in between. A send is done only when its receive has started. A wait for a rank that
 * has closed or aborted fails at once, so that tests of failures need not sit out the timeout.
 *
 * The functions here expect the lock to be held. */
#ifndef TW_TESTS_RANKS_THREADS_WORLD_H
#define TW_TESTS_RANKS_THREADS_WORLD_H

#include <pthread.h>

#include "ledger.h"

enum {
    DESCRIPTION_BYTES = 160,
};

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

/* ---- world.c ---- */

extern pthread_mutex_t lock;
extern pthread_cond_t changed;
extern _Thread_local tw_test_ledger ledger;

void *allocate(size_t count, size_t size);
void *copy_of(const void *data, size_t bytes);
int own_rank(const tw_communicator *communicator);
seat *seat_of(const tw_communicator *communicator);
/* Returns false. All ranks of the world, if there is one yet, fail from now on. */
__attribute__((format(printf, 2, 3))) bool break_rule(thread_world *world, const char *format, ...);
tw_code report_broken_rule(const tw_message *rule, tw_message *out_error);
bool check_turn(const tw_communicator *communicator);

/* ---- loans.c ---- */

bool borrow(tw_operation *operation, const void *start, size_t bytes, bool is_written);
void poison_and_remember(tw_operation *operation);
bool check_loans(const tw_operation *operation);

/* ---- links.c ---- */

link *add_link(tw_operation *operation, int peer, link_role role, size_t bytes);
tw_operation *add_operation(tw_communicator *communicator, size_t most_links);
void remove_operation(tw_operation *operation);
bool post_links(tw_operation *operation);
tw_code await(const tw_operation *operation, tw_message *out_error);

/* ---- calls.c ---- */

tw_code start_locked(tw_communicator *communicator, const tw_collective *call,
                     tw_operation **out_operation, tw_message *out_error);
tw_code finish_locked(tw_operation *operation, tw_message *out_error);

/* ---- communicators.c ---- */

void make_id_locked(void *out_id);
void dispose(tw_communicator *communicator);
tw_code open_locked(const tw_communicator_config *config, tw_communicator **out_communicator,
                    tw_message *out_error);
tw_code open_group_locked(tw_communicator *parent, const int32_t *ranks, int32_t count,
                          tw_communicator **out_group, tw_message *out_error);

#endif
