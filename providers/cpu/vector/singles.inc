/* The opcodes on f32, with SLEEF's functions where elementary.h has none. */

typedef float real;

#define ELEMENTARY(function, accuracy)                                              \
    static void function##_span(void *out, const void *const *args, int64_t count)  \
    {                                                                               \
        const float *x = args[0];                                                   \
        for (int64_t i = 0; i < count; i += LANES) {                                \
            lanes result = SLEEF(function, accuracy)(load_lanes(x + i, count - i)); \
            store_lanes((float *)out + i, count - i, result);                       \
        }                                                                           \
    }

/* Defines the span function_span from function_lanes. */
#define MAPPED_SPAN(function)                                                      \
    SPECIALIZED lanes function##_at(const void *x, int64_t i, int64_t left)        \
    {                                                                              \
        return function##_lanes(load_lanes((const float *)x + i, left));           \
    }                                                                              \
    static void function##_span(void *out, const void *const *args, int64_t count) \
    {                                                                              \
        map_lanes(out, function##_at, args[0], count);                             \
    }

MAPPED_SPAN(erf)
MAPPED_SPAN(sigmoid)
MAPPED_SPAN(tanh)

static void log1p_span(void *out, const void *const *args, int64_t count)
{
    const float *x = args[0];
    for (int64_t i = 0; i < count; i += LANES) {
        lanes argument = load_lanes(x + i, count - i);
        lanes result = SLEEF(log1p, u10)(argument);
        /* SLEEF gives infinity at the very top of the range. */
        for (int lane = 0; lane < LANES; lane++) {
            if (argument[lane] > 1e37F)
                result[lane] = logf(argument[lane]);
        }
        store_lanes((float *)out + i, count - i, result);
    }
}

static void power(void *out, const void *const *args, int64_t count)
{
    const float *bases = args[0], *exponents = args[1];
    for (int64_t i = 0; i < count; i += LANES) {
        lanes result =
            SLEEF(pow, u10)(load_lanes(bases + i, count - i), load_lanes(exponents + i, count - i));
        store_lanes((float *)out + i, count - i, result);
    }
}

#include "spans/reals.inc"
