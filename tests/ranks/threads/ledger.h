/* What the collectives plugin "threads" tells a test about the rank on the calling thread. */
#ifndef TW_TESTS_RANKS_THREADS_LEDGER_H
#define TW_TESTS_RANKS_THREADS_LEDGER_H

#include <trainwright/collectives.h>

enum {
    TW_TEST_MOST_RANKS = 16,
    TW_TEST_KIND_COUNT = TW_SEND_RECEIVE + 1,
};

/* The world's own messages count too: they are all-gathers, broadcasts and parcels of u8. */
typedef struct tw_test_tally {
    size_t calls[TW_TEST_KIND_COUNT]; /* by tw_collective_kind */
    /* Of the sources and the sent parcels. A broadcast counts on every rank. */
    size_t bytes[TW_TEST_KIND_COUNT];
    size_t groups;         /* calls of open_group */
    size_t most_under_way; /* operations at one time */
    size_t progress_calls;
} tw_test_tally;

typedef struct tw_test_ledger {
    tw_test_tally tally;
    int open_communicators;
    tw_message broken_rule; /* the first, or empty */
} tw_test_ledger;

/* The plugin exports it. */
TW_EXPORT tw_test_ledger *tw_threads_ledger(void);

#endif
