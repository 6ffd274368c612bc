/* One operation of the cases, from drawing its input to judging its result. What returns false has
 * written why into the party's fault. */
#ifndef TW_COLLECTIVES_CASES_TRIAL_H
#define TW_COLLECTIVES_CASES_TRIAL_H

#include "collective_cases.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    MOST_RANKS = 16,
    KIND_COUNT = TW_SEND_RECEIVE + 1,
};

/* A communicator, and the way to report a fault. */
typedef struct party {
    const tw_test_subject *subject;
    tw_communicator *communicator;
    int32_t rank, size;
    int32_t members[MOST_RANKS]; /* as the subject's ranks */
    tw_message *fault;
} party;

typedef enum contents {
    EXACT_TERMS, /* any bits, or whole numbers where floats are added */
    FRACTIONS,   /* whose sums are rounded */
    EVERY_HALF,  /* every pattern of 16 bits on each of two ranks, and -0 on the others */
} contents;

typedef struct recipe {
    tw_collective_kind kind;
    tw_dtype dtype;
    int64_t count;
    bool is_in_place;
    int32_t root;
    contents contents;
} recipe;

/* Elements between guards. */
typedef struct buffer {
    char *memory; /* the plugin's to use, on the host or the device */
    char *image;  /* on the host: what it held at first */
    size_t bytes, guard_bytes;
} buffer;

/* One operation. A send-receive is an all-to-all without a rank's own part, in two parcels each. */
typedef struct trial {
    const party *party;
    recipe recipe;
    uint64_t seed;
    buffer source, target; /* no source in place */
    tw_parcel sends[2 * MOST_RANKS], receives[2 * MOST_RANKS];
    tw_operation *operation;
} trial;

__attribute__((format(printf, 2, 3))) bool tw_test_fail(const party *own, const char *format, ...);
party tw_test_party_of(const tw_test_subject *subject, tw_message *fault);
bool tw_test_is_sum(recipe r);
void tw_test_release_trial(const trial *t);
bool tw_test_start_trial(trial *t, const party *own, recipe r, uint64_t seed);
bool tw_test_gather_on_host(const party *own, const void *source, size_t bytes, void *out_all);
bool tw_test_finish_trial(const trial *t);
bool tw_test_run_trial(const party *own, recipe r);

#endif
