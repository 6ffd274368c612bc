/* The spans of the elementwise opcodes. They exist for five types only, in which all others are
 * computed: f32, f64, i64, u64 and bool. */
#ifndef TW_CPU_SPANS_OPERATIONS_H
#define TW_CPU_SPANS_OPERATIONS_H

#include "vector/vectors.h"

/* The one of the five that computes with elements of dtype. */
tw_dtype tw_cpu_compute_type(tw_dtype dtype);
/* f64, i64 or u64: the one that holds every element of dtype, and its sums best. */
tw_dtype tw_cpu_wide_type(tw_dtype dtype);

/* For arguments in the compute type of dtype. NULL if the opcode does not apply to them. */
tw_cpu_span *tw_cpu_operation(const tw_cpu_vectors *vectors, tw_opcode opcode, tw_dtype dtype);

/* The tables behind it, by opcode. Integers have a common one and one for each signedness. */
extern tw_cpu_span *const *const tw_cpu_double_operations;
extern tw_cpu_span *const tw_cpu_integer_operations[TW_CPU_OPCODES];
extern tw_cpu_span *const tw_cpu_signed_operations[TW_CPU_OPCODES];
extern tw_cpu_span *const tw_cpu_unsigned_operations[TW_CPU_OPCODES];
extern tw_cpu_span *const tw_cpu_bool_operations[TW_CPU_OPCODES];

#endif
