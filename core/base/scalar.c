#include "core/base/scalar.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "integers are narrowed, and files are read, as little-endian");

/* A 16-bit float has a sign bit, then its exponent, then this many bits of fraction. */
enum {
    F16_FRACTION_BITS = 10,
    BF16_FRACTION_BITS = 7,
    HALF_SIGN = 0x8000
};

const char *tw_dtype_name(tw_dtype dtype)
{
    static const char *const names[] = {
        [TW_F32] = "f32",   [TW_F64] = "f64", [TW_F16] = "f16", [TW_BF16] = "bf16",
        [TW_I8] = "i8",     [TW_I16] = "i16", [TW_I32] = "i32", [TW_I64] = "i64",
        [TW_U8] = "u8",     [TW_U16] = "u16", [TW_U32] = "u32", [TW_U64] = "u64",
        [TW_BOOL] = "bool",
    };
    return tw_dtype_size(dtype) > 0 ? names[dtype] : "unknown";
}

bool tw_dtype_is_signed(tw_dtype dtype)
{
    return dtype == TW_I8 || dtype == TW_I16 || dtype == TW_I32 || dtype == TW_I64;
}

bool tw_dtype_is_integer(tw_dtype dtype)
{
    return tw_dtype_size(dtype) > 0 && !tw_dtype_is_float(dtype) && dtype != TW_BOOL;
}

tw_dtype tw_dtype_accumulator(tw_dtype dtype)
{
    return dtype == TW_F16 || dtype == TW_BF16 ? TW_F32 : dtype;
}

static int fraction_bits(tw_dtype dtype)
{
    return dtype == TW_F16 ? F16_FRACTION_BITS : BF16_FRACTION_BITS;
}

static double decode_half(uint16_t bits, int fraction_width)
{
    int top_exponent = (HALF_SIGN - 1) >> fraction_width;
    int exponent = (bits >> fraction_width) & top_exponent;
    int fraction = bits & ((1 << fraction_width) - 1);
    int bias = top_exponent / 2;

    double magnitude;
    if (exponent == top_exponent)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias - fraction_width);
    else
        magnitude = ldexp(fraction + (1 << fraction_width), exponent - bias - fraction_width);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static uint16_t encode_half(double value, int fraction_width)
{
    int top_exponent = (HALF_SIGN - 1) >> fraction_width;
    int infinity = top_exponent << fraction_width;
    int bias = top_exponent / 2;
    int sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);

    if (isnan(value))
        return (uint16_t)(sign | infinity | 1 << (fraction_width - 1));
    if (magnitude >= ldexp(1, bias + 1))
        return (uint16_t)(sign | infinity);

    /* The significand's leading bit, and any carry from rounding, add into the exponent field. */
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    int significand = (int)nearbyint(ldexp(magnitude, fraction_width - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_width) + significand));
}

/* Wraps to the type's width, extending the sign if it has one. */
static int64_t wrap_integer(tw_dtype dtype, int64_t value)
{
    switch (dtype) {
    case TW_BOOL:
        return value != 0;
    case TW_I8:
        return (int8_t)value;
    case TW_U8:
        return (uint8_t)value;
    case TW_I16:
        return (int16_t)value;
    case TW_U16:
        return (uint16_t)value;
    case TW_I32:
        return (int32_t)value;
    case TW_U32:
        return (uint32_t)value;
    default:
        return value;
    }
}

tw_scalar tw_scalar_load(tw_dtype dtype, const void *data, int64_t index)
{
    size_t size = tw_dtype_size(dtype);
    const char *address = (const char *)data + index * (int64_t)size;
    tw_scalar result = {.integer = 0};

    if (dtype == TW_F32) {
        float single;
        memcpy(&single, address, sizeof single);
        result.real = single;
    } else if (dtype == TW_F64) {
        memcpy(&result.real, address, sizeof result.real);
    } else if (tw_dtype_is_float(dtype)) {
        uint16_t half;
        memcpy(&half, address, sizeof half);
        result.real = decode_half(half, fraction_bits(dtype));
    } else {
        memcpy(&result.integer, address, size);
        result.integer = wrap_integer(dtype, result.integer);
    }
    return result;
}

void tw_scalar_store(tw_dtype dtype, void *data, int64_t index, tw_scalar value)
{
    size_t size = tw_dtype_size(dtype);
    char *address = (char *)data + index * (int64_t)size;

    if (dtype == TW_F32) {
        float single = (float)value.real;
        memcpy(address, &single, sizeof single);
    } else if (dtype == TW_F64) {
        memcpy(address, &value.real, sizeof value.real);
    } else if (tw_dtype_is_float(dtype)) {
        uint16_t half = encode_half(value.real, fraction_bits(dtype));
        memcpy(address, &half, sizeof half);
    } else {
        int64_t wrapped = wrap_integer(dtype, value.integer);
        memcpy(address, &wrapped, size);
    }
}

tw_scalar tw_scalar_narrow(tw_dtype dtype, tw_scalar value)
{
    if (dtype == TW_F32)
        value.real = (float)value.real;
    else if (dtype == TW_F16 || dtype == TW_BF16)
        value.real =
            decode_half(encode_half(value.real, fraction_bits(dtype)), fraction_bits(dtype));
    else if (dtype != TW_F64)
        value.integer = wrap_integer(dtype, value.integer);
    return value;
}

tw_scalar tw_scalar_highest(tw_dtype dtype)
{
    if (tw_dtype_is_float(dtype))
        return (tw_scalar){.real = INFINITY};
    if (tw_dtype_is_signed(dtype))
        return (tw_scalar){.integer = INT64_MAX >> (64 - 8 * tw_dtype_size(dtype))};
    return (tw_scalar){.integer = wrap_integer(dtype, -1)};
}

tw_scalar tw_scalar_lowest(tw_dtype dtype)
{
    if (tw_dtype_is_float(dtype))
        return (tw_scalar){.real = -INFINITY};
    return (tw_scalar){.integer =
                           tw_dtype_is_signed(dtype) ? ~tw_scalar_highest(dtype).integer : 0};
}

static double to_real(tw_scalar value, tw_dtype dtype)
{
    if (tw_dtype_is_float(dtype))
        return value.real;
    return dtype == TW_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

static tw_scalar saturate(double value, tw_dtype dtype)
{
    if (isnan(value))
        return (tw_scalar){.integer = 0};
    if (value <= to_real(tw_scalar_lowest(dtype), dtype))
        return tw_scalar_lowest(dtype);
    if (value >= to_real(tw_scalar_highest(dtype), dtype))
        return tw_scalar_highest(dtype);
    return (tw_scalar){.integer = dtype == TW_U64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

tw_scalar tw_scalar_cast(tw_scalar value, tw_dtype from, tw_dtype to)
{
    if (tw_dtype_is_float(to))
        return tw_scalar_narrow(to, (tw_scalar){.real = to_real(value, from)});
    if (!tw_dtype_is_float(from))
        return tw_scalar_narrow(to, value);
    if (to == TW_BOOL)
        return (tw_scalar){.integer = value.real != 0};
    return saturate(value.real, to);
}

double tw_load_real(tw_dtype dtype, const void *data, int64_t index)
{
    return to_real(tw_scalar_load(dtype, data, index), dtype);
}

int64_t tw_load_integer(tw_dtype dtype, const void *data, int64_t index)
{
    return tw_scalar_cast(tw_scalar_load(dtype, data, index), dtype, TW_I64).integer;
}

void tw_store_real(tw_dtype dtype, void *data, int64_t index, double value)
{
    tw_scalar_store(dtype, data, index, tw_scalar_cast((tw_scalar){.real = value}, TW_F64, dtype));
}
