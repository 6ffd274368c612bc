/* Converting elements as TW_EW_CAST does. Few pairs of types have a span; the rest go by way of
 * f32, f64 and i64. */
#ifndef TW_CPU_SPANS_CONVERSION_H
#define TW_CPU_SPANS_CONVERSION_H

#include "vector/vectors.h"

/* The longest way is such as i8, i64, f64, f32, f16. */
#define TW_CPU_MAX_HOPS 4

/* Spans to apply in turn; none if the bits stay as they are. */
typedef struct tw_cpu_conversion {
    int count;
    tw_cpu_span *hops[TW_CPU_MAX_HOPS];
} tw_cpu_conversion;

tw_cpu_conversion tw_cpu_conversion_plan(const tw_cpu_vectors *vectors, tw_dtype from, tw_dtype to);

/* One element of any type, in the first of these bytes. */
typedef union tw_cpu_element {
    tw_scalar scalar;
    unsigned char bytes[sizeof(tw_scalar)];
} tw_cpu_element;

tw_cpu_element tw_cpu_convert_element(const tw_cpu_vectors *vectors, tw_cpu_element element,
                                      tw_dtype from, tw_dtype to);

#endif
