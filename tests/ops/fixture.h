/* What the suites of the ops share: a graph for each test, and short ways to fill and run it. */
#ifndef TW_TESTS_OPS_FIXTURE_H
#define TW_TESTS_OPS_FIXTURE_H

#include <math.h>

#include "tests/support/graphs.h"

typedef struct tw_numbers {
    size_t count;
    const double *items;
} tw_numbers;

#define TW_NUMBERS(...) \
    ((tw_numbers){TW_COUNT_OF(((double[]){__VA_ARGS__})), (const double[]){__VA_ARGS__}})
#define TW_NO_NUMBERS ((tw_numbers){0})

/* Like tw_test_case, and gives each test an empty graph, in which the functions below build. */
TCase *tw_graph_case(Suite *suite, const char *name);
tw_graph *tw_case_graph(void);

/* ---- Inputs, which are never folded ---- */

tw_value *tw_given(tw_dtype dtype, tw_shape shape, tw_numbers elements);
tw_value *tw_given_vector(tw_dtype dtype, tw_numbers elements);
/* f64, holding 1, 2, 3, ... */
tw_value *tw_given_counting(tw_shape shape);
/* Seeded, uniform from low to high. */
tw_value *tw_given_random(tw_dtype dtype, tw_shape shape, double low, double high);
/* f64, uniform from -1 to 1. */
tw_value *tw_given_reals(tw_shape shape);

/* ---- Results, from the reference device ---- */

const tw_tensor *tw_computed(tw_value *value);
/* The gradient of the sum of y's elements, as zeros if there is none. */
tw_value *tw_gradient_of_sum(tw_value *y, tw_value *x);

/* These allow for the rounding of f32 or f64, and compare other types exactly. */
void tw_assert_tensor(tw_value *value, tw_shape shape, tw_numbers expected);
void tw_assert_vector(tw_value *value, tw_numbers expected);
void tw_assert_all_nan(tw_value *value);

/* Asserts that building value failed the graph with TW_INVALID_MODEL, and clears the failure. */
void tw_assert_rejected(const tw_value *value, const char *text);

#endif
