/* Reading and writing the elements that have sums, in ways that share no code with any plugin. */
#ifndef TW_COLLECTIVES_CASES_ELEMENTS_H
#define TW_COLLECTIVES_CASES_ELEMENTS_H

#include <trainwright/types.h>

/* These two take f32, f64, f16 and bf16. Writing rounds to the nearest, with ties to even. */
double tw_test_read_float(tw_dtype dtype, const void *elements, size_t index);
void tw_test_write_float(tw_dtype dtype, void *elements, size_t index, double value);

bool tw_test_has_sums(tw_dtype dtype);
/* Adds the arrays element by element. Floats add up in double, and integers wrap around. */
void tw_test_add_arrays(tw_dtype dtype, const void *const *terms, size_t term_count, size_t count,
                        void *out_totals);

#endif
