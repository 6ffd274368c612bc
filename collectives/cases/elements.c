#include "elements.h"

#include <math.h>

enum {
    SIGN_BIT = 0x8000
};

typedef struct half_format {
    int fraction_bits, bias;
} half_format;

static half_format format_of(tw_dtype dtype)
{
    return dtype == TW_F16 ? (half_format){10, 15} : (half_format){7, 127};
}

static unsigned infinity_of(half_format format)
{
    return (2U * format.bias + 1) << format.fraction_bits;
}

static double decode(half_format format, unsigned bits)
{
    unsigned magnitude = bits & ~SIGN_BIT, one = 1U << format.fraction_bits;
    int exponent = (int)(magnitude / one);
    double value;
    if (magnitude >= infinity_of(format))
        value = magnitude == infinity_of(format) ? INFINITY : NAN;
    else if (exponent == 0)
        value = ldexp(magnitude, 1 - format.bias - format.fraction_bits);
    else
        value = ldexp(one + magnitude % one, exponent - format.bias - format.fraction_bits);
    return bits & SIGN_BIT ? -value : value;
}

static unsigned encode(half_format format, double value)
{
    unsigned one = 1U << format.fraction_bits, sign = signbit(value) ? SIGN_BIT : 0;
    if (isnan(value))
        return infinity_of(format) | one / 2;
    if (fabs(value) >= ldexp(2, format.bias))
        return sign | infinity_of(format);

    int lowest = 1 - format.bias;
    int exponent = fabs(value) < ldexp(1, lowest) ? lowest : ilogb(value);
    /* The leading bit, and any carry from rounding, add to the exponent. */
    double digits = nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    return sign | ((unsigned)(exponent - lowest) * one + (unsigned)digits);
}

double tw_test_read_float(tw_dtype dtype, const void *elements, size_t index)
{
    if (dtype == TW_F32)
        return ((const float *)elements)[index];
    if (dtype == TW_F64)
        return ((const double *)elements)[index];
    return decode(format_of(dtype), ((const uint16_t *)elements)[index]);
}

void tw_test_write_float(tw_dtype dtype, void *elements, size_t index, double value)
{
    if (dtype == TW_F32)
        ((float *)elements)[index] = (float)value;
    else if (dtype == TW_F64)
        ((double *)elements)[index] = value;
    else
        ((uint16_t *)elements)[index] = (uint16_t)encode(format_of(dtype), value);
}

bool tw_test_has_sums(tw_dtype dtype)
{
    return tw_dtype_is_float(dtype) || dtype == TW_I32 || dtype == TW_I64;
}

static void add_floats(tw_dtype dtype, const void *const *terms, size_t term_count, size_t index,
                       void *totals)
{
    double total = tw_test_read_float(dtype, terms[0], index);
    for (size_t term = 1; term < term_count; term++)
        total += tw_test_read_float(dtype, terms[term], index);
    tw_test_write_float(dtype, totals, index, total);
}

static void add_integers(tw_dtype dtype, const void *const *terms, size_t term_count, size_t index,
                         void *totals)
{
    uint64_t total = 0;
    for (size_t term = 0; term < term_count; term++)
        total += dtype == TW_I32 ? ((const uint32_t *)terms[term])[index]
                                 : ((const uint64_t *)terms[term])[index];
    if (dtype == TW_I32)
        ((uint32_t *)totals)[index] = (uint32_t)total;
    else
        ((uint64_t *)totals)[index] = total;
}

void tw_test_add_arrays(tw_dtype dtype, const void *const *terms, size_t term_count, size_t count,
                        void *out_totals)
{
    for (size_t i = 0; i < count; i++) {
        if (tw_dtype_is_float(dtype))
            add_floats(dtype, terms, term_count, i, out_totals);
        else
            add_integers(dtype, terms, term_count, i, out_totals);
    }
}
