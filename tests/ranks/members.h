/* Trainers on ranks that are threads, for a model of f64 that takes "x" and "label". */
#ifndef TW_TESTS_RANKS_MEMBERS_H
#define TW_TESTS_RANKS_MEMBERS_H

#include "tests/ranks/thread_ranks.h"
#include "tests/support/faults.h"
#include "tests/support/models.h"

enum {
    TW_TEST_MOST_SETTINGS = 12
};

/* Names and values of options in turn, up to the first NULL. */
typedef struct tw_test_settings {
    const char *words[2 * TW_TEST_MOST_SETTINGS + 1];
} tw_test_settings;

void tw_test_add_setting(tw_test_settings *settings, const char *name, const char *value);
void tw_test_apply_settings(const tw_test_settings *settings, tw_options *options);

/* Fills x, of this shape, from -1 to 1, and gives each of its rows a label. */
void tw_test_draw_examples(tw_test_random *random, tw_shape shape, int64_t classes, double *out_x,
                           int64_t *out_labels);

typedef struct tw_test_member {
    tw_test_rank *rank;
    tw_trainer *trainer;
    tw_batch *batch;
} tw_test_member;

/* Creates the rank's trainer, with the options that the rank has by then. */
tw_test_member tw_test_join(tw_test_rank *rank, ProtobufCBinaryData model);
void tw_test_leave(tw_test_member *member);

/* Makes these examples the member's batch. */
const tw_batch *tw_test_take(const tw_test_member *member, tw_shape x_shape, const double *x,
                             int64_t count, const int64_t *labels);

typedef struct tw_test_starvation {
    int size, starved_rank;
    ProtobufCBinaryData model;
    void (*set_options)(tw_options *options);
    tw_status (*work)(const tw_test_member *member);
    const char *checkpoint; /* to discard after each run, or NULL */
} tw_test_starvation;

/* Sweeps the allocations of one rank, from loading the model to the end of the work. Each run must
 * fail on all ranks or on none. */
void tw_test_starve_one_rank(tw_test_sweep sweep, tw_test_starvation starvation);

#endif
