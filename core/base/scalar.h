/* Single elements of any type. Addresses need not be aligned. */
#ifndef TW_BASE_SCALAR_H
#define TW_BASE_SCALAR_H

#include <trainwright/provider_ops.h>
#include <trainwright/trainwright.h>

/* True for the signed integer types. */
bool tw_dtype_is_signed(tw_dtype dtype);
/* True for signed and unsigned integers, but not for bool. */
bool tw_dtype_is_integer(tw_dtype dtype);
/* The type of sums and statistics: f32 for f16 and bf16, otherwise the type itself. */
tw_dtype tw_dtype_accumulator(tw_dtype dtype);

/* Element number index, which may be negative, of the array at data. Storing rounds a float to
 * the nearest of its type and wraps an integer. */
tw_scalar tw_scalar_load(tw_dtype dtype, const void *data, int64_t index);
void tw_scalar_store(tw_dtype dtype, void *data, int64_t index, tw_scalar value);

/* What storing value and loading it again would give. */
tw_scalar tw_scalar_narrow(tw_dtype dtype, tw_scalar value);
/* Converts as TW_EW_CAST does. */
tw_scalar tw_scalar_cast(tw_scalar value, tw_dtype from, tw_dtype to);

/* The ends of a type's range; infinities for floats. */
tw_scalar tw_scalar_lowest(tw_dtype dtype);
tw_scalar tw_scalar_highest(tw_dtype dtype);

/* Load or store with a cast from or to the C type. */
double tw_load_real(tw_dtype dtype, const void *data, int64_t index);
int64_t tw_load_integer(tw_dtype dtype, const void *data, int64_t index);
void tw_store_real(tw_dtype dtype, void *data, int64_t index, double value);

#endif
