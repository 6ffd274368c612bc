/* Runs a function as the ranks of a world, each on a thread, over the strict plugin "threads". */
#ifndef TW_TESTS_RANKS_THREAD_RANKS_H
#define TW_TESTS_RANKS_THREAD_RANKS_H

#include "tests/ranks/threads/ledger.h"
#include "tests/support/suite.h"

/* A rank may use Check's assertions, but not suite.h's context, arena, log or paths, nor anything
 * made from them: those serve one thread. It has its own here, and must leak nothing from them. */
typedef struct tw_test_rank {
    int rank, size;
    tw_context *context;
    tw_arena *arena;
    tw_world *world; /* to leave early, destroy it and set this to NULL */
    /* With collectives and collective-timeout set as the world's. The rank may add to them. */
    tw_options *options;
    void *data; /* shared by all */
} tw_test_rank;

typedef void tw_test_rank_body(tw_test_rank *rank);

typedef struct tw_test_launch {
    int size; /* up to TW_TEST_MOST_RANKS; a world of one loads no plugin */
    void *data;
    double timeout_seconds; /* 0 for one that only a deadlock reaches */
    /* Part of the rule of collectives.h that some rank is to break, or NULL if none may be. */
    const char *broken_rule;
} tw_test_launch;

/* These return once all ranks have. */
void tw_test_launch_ranks(tw_test_launch launch, tw_test_rank_body *body);
void tw_test_run_ranks(int size, tw_test_rank_body *body, void *data);

/* What the calling rank has started since its world was made, or since it last asked. */
tw_test_tally tw_test_take_tally(void);
/* As tw_test_log and tw_test_allocation_count, for a rank's context. */
const char *tw_test_rank_log(const tw_test_rank *rank);
size_t tw_test_rank_allocation_count(const tw_test_rank *rank);

/* The plugin's file, for the option collectives. */
const char *tw_test_threads_plugin(void);

#endif
