/* Conformance across instruction sets and thread counts, for the kernels that promise the same bits
 * on any number of threads. */
#ifndef TW_TESTS_CPU_SWEEP_H
#define TW_TESTS_CPU_SWEEP_H

#include "tests/cpu/conform.h"

/* Like tw_conform_assert, on each instruction set that the processor has. Also asserts equal bits
 * on one thread, on many, and when OpenMP grants fewer than the provider asks for. */
void tw_sweep_assert(tw_graph *graph, const char *op, double tolerance);
void tw_sweep_assert_value(tw_value *value, const char *op, double tolerance);
/* The same, where the results must have a NaN wherever the reference's do, and nowhere else. */
void tw_sweep_assert_with_nans(tw_graph *graph, const char *op, double tolerance);

/* An input of small numbers of both signs, scrambled as by tw_conform_input. Unsigned types
 * get the part of the range that they can hold. */
tw_value *tw_sweep_input(tw_graph *graph, tw_test_random *random, tw_dtype dtype, tw_shape shape);

/* Makes y a result, and its gradients for a random dy. Sources that are NULL are passed over. */
void tw_sweep_add_with_gradients(tw_test_random *random, tw_value *y, tw_value *const *sources,
                                 size_t count);

#endif
