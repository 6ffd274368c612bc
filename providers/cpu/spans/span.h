/* A span is a loop that does one thing to each element of some contiguous arrays. */
#ifndef TW_CPU_SPANS_SPAN_H
#define TW_CPU_SPANS_SPAN_H

#include <trainwright/provider.h>

/* out may be any argument whose elements have the same size. */
typedef void tw_cpu_span(void *out, const void *const *args, int64_t count);

/* The size of tables by opcode. */
#define TW_CPU_OPCODES (TW_EW_SELECT + 1)

/* Each defines a span. The expression calls the arguments' elements a and b. */
/* NOLINTBEGIN(bugprone-macro-parentheses): types cannot be put in parentheses */

#define TW_CPU_UNARY(name, result_type, type, expression)               \
    static void name(void *out, const void *const *args, int64_t count) \
    {                                                                   \
        result_type *results = out;                                     \
        const type *first = args[0];                                    \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)         \
        {                                                               \
            type a = first[i];                                          \
            results[i] = (result_type)(expression);                     \
        }                                                               \
    }

#define TW_CPU_BINARY(name, result_type, type, expression)              \
    static void name(void *out, const void *const *args, int64_t count) \
    {                                                                   \
        result_type *results = out;                                     \
        const type *first = args[0], *second = args[1];                 \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)         \
        {                                                               \
            type a = first[i], b = second[i];                           \
            results[i] = (result_type)(expression);                     \
        }                                                               \
    }

#define TW_CPU_SELECT(name, type)                                       \
    static void name(void *out, const void *const *args, int64_t count) \
    {                                                                   \
        type *results = out;                                            \
        const uint8_t *conditions = args[0];                            \
        const type *first = args[1], *second = args[2];                 \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)         \
        {                                                               \
            type a = first[i], b = second[i];                           \
            results[i] = conditions[i] ? a : b;                         \
        }                                                               \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#endif
