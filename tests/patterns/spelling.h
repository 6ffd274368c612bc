/* What the suites of the patterns share: building a formula with and without them, and comparing.
 */
#ifndef TW_TESTS_PATTERNS_SPELLING_H
#define TW_TESTS_PATTERNS_SPELLING_H

#include <math.h>

#include "core/patterns/patterns.h"
#include "ops/rules.h"
#include "tests/support/graphs.h"

/* Builds a formula from the inputs below, in the same way each time. */
typedef tw_value *(*tw_spelling)(int variant);

/* Seeded, uniform from low to high. */
tw_value *tw_drawn(tw_dtype dtype, tw_shape shape, double low, double high);
/* f64, uniform from -2 to 2. */
tw_value *tw_drawn_reals(tw_shape shape);
tw_value *tw_listed(tw_dtype dtype, tw_shape shape, const double *elements);
/* Returns the value, having made it a result, and so given it one more use. */
tw_value *tw_also_read(tw_value *value);

/* The formula as the last result of a new graph, whose patterns have been recognised. The caller
 * destroys the graph. */
tw_value *tw_spell(tw_spelling spelling, int variant, tw_fusions disabled);

/* Asserts that the patterns change neither the results nor the gradient of any float input, on the
 * reference device. The tolerance is for the rounding of the formula's type. */
void tw_assert_same_meaning(tw_spelling spelling, int variant);

/* What is left of a formula, of one op, once patterns have been recognised and dead code dropped.
 * The rest describes the last such node. */
typedef struct tw_census {
    size_t count;
    size_t input_count;
    tw_shape sources[8]; /* of each input, before any broadcast */
    const void *attributes;
} tw_census;

tw_census tw_take_census(tw_spelling spelling, int variant, tw_fusions disabled, const tw_op *op);

/* Asserts the same meaning, and that op appears once, but not with the fusion disabled. */
tw_census tw_assert_recognized(tw_spelling spelling, int variant, tw_fusion fusion,
                               const tw_op *op);
/* Asserts the same meaning, and that op does not appear. */
void tw_assert_left_alone(tw_spelling spelling, int variant, const tw_op *op);

#endif
