/* Launching one of the CPU provider's kernels without the core, so that a test chooses the strides
 * of every operand and the number of threads. */
#ifndef TW_TESTS_CPU_DIRECT_H
#define TW_TESTS_CPU_DIRECT_H

#include "tests/cpu/conform.h"

#define TW_DIRECT_MAX_OPERANDS 4
/* How often tw_direct_assert launches its kernel. */
#define TW_DIRECT_LAUNCHES 2

typedef struct tw_direct_case {
    const tw_node *node;                       /* with one output */
    tw_layout layouts[TW_DIRECT_MAX_OPERANDS]; /* of its inputs, then of its output */
    int threads;
    int64_t terms; /* in the longest sum, each of which may cost a rounding */
    bool has_ties; /* whether inputs take only a few values */
    /* In place of the op's evaluator, which a composite lacks. May be NULL. */
    void (*oracle)(const tw_evaluation *evaluation);
} tw_direct_case;

/* An input without data, to build a node from. */
tw_value *tw_direct_input(tw_graph *graph, tw_dtype dtype, tw_shape shape);
/* The case of the node that computes value, with dense operands and three threads. */
tw_direct_case tw_direct_case_of(const tw_value *value, int64_t terms);

bool tw_direct_supports(const tw_direct_case *test);

/* Asserts that the kernel supports the case, and that on random inputs it agrees with the op's
 * evaluator, writes nowhere else, and gives the same bits whatever its scratch held. */
void tw_direct_assert(const tw_direct_case *test, tw_test_random *random);

#endif
