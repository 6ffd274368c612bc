/* Building a linear cross-entropy with its gradients, and running it with chosen options. */
#ifndef TW_TESTS_LINEAR_LOSS_HEADS_H
#define TW_TESTS_LINEAR_LOSS_HEADS_H

#include "core/plan/compile.h"
#include "tests/cpu/conform.h"

typedef struct tw_test_head {
    tw_value *x, *weights, *labels;
    tw_value *bias; /* may be NULL */
} tw_test_head;

/* Dense and biased, with weights that are transposed as a linear layer's are. Every row counts. */
tw_test_head tw_test_head_of(tw_graph *graph, tw_test_random *random, tw_dtype dtype, int64_t rows,
                             int64_t width, int64_t classes);
tw_value *tw_test_head_losses(const tw_test_head *head);

/* Makes y a result, and its gradients for dy. Sources that are NULL are passed over. */
void tw_test_add_gradients(tw_value *y, tw_value *dy, tw_value *const *sources, size_t count);

typedef struct tw_test_outcome {
    const tw_tensor *results;
    size_t forward_launches, gradient_launches, joined_launches; /* of the three ops */
    size_t arena_bytes;
} tw_test_outcome;

/* Runs the graph on the CPU twice, so that the second run finds its memory dirty. */
tw_test_outcome tw_test_run_heads(tw_graph *graph, tw_compile_options options);

void tw_test_assert_results(const tw_graph *graph, const tw_tensor *actual,
                            const tw_tensor *expected, double tolerance);

#endif
