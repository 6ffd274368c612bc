#include "spans/conversion.h"

#include <math.h>
#include <string.h>

static int64_t saturate(double value, int64_t lowest, int64_t highest)
{
    if (value <= (double)lowest)
        return lowest;
    if (value >= (double)highest)
        return highest;
    return isnan(value) ? 0 : (int64_t)value;
}

static uint64_t saturate_unsigned(double value)
{
    if (value >= (double)UINT64_MAX)
        return UINT64_MAX;
    return value > 0 ? (uint64_t)value : 0;
}

/* Of the two floats around an inexact value, the one whose last bit is set. Rounding that again, to
 * a 16-bit float, gives what rounding the value once would. */
static float round_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    if (fabs((double)nearest) > fabs(value))
        bits--;
    if (nearest != value)
        bits |= 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

TW_CPU_UNARY(i8_to_i64, int64_t, int8_t, a)
TW_CPU_UNARY(i16_to_i64, int64_t, int16_t, a)
TW_CPU_UNARY(i32_to_i64, int64_t, int32_t, a)
TW_CPU_UNARY(u8_to_i64, int64_t, uint8_t, a)
TW_CPU_UNARY(u16_to_i64, int64_t, uint16_t, a)
TW_CPU_UNARY(u32_to_i64, int64_t, uint32_t, a)

TW_CPU_UNARY(i64_to_bool, uint8_t, int64_t, a != 0)
TW_CPU_UNARY(wrap_to_8_bits, uint8_t, int64_t, a)
TW_CPU_UNARY(wrap_to_16_bits, uint16_t, int64_t, a)
TW_CPU_UNARY(wrap_to_32_bits, uint32_t, int64_t, a)
TW_CPU_UNARY(i64_to_f64, double, int64_t, a)
TW_CPU_UNARY(u64_to_f64, double, uint64_t, a)

TW_CPU_UNARY(f64_to_bool, uint8_t, double, a != 0)
TW_CPU_UNARY(f64_to_i8, int8_t, double, saturate(a, INT8_MIN, INT8_MAX))
TW_CPU_UNARY(f64_to_i16, int16_t, double, saturate(a, INT16_MIN, INT16_MAX))
TW_CPU_UNARY(f64_to_i32, int32_t, double, saturate(a, INT32_MIN, INT32_MAX))
TW_CPU_UNARY(f64_to_i64, int64_t, double, saturate(a, INT64_MIN, INT64_MAX))
TW_CPU_UNARY(f64_to_u8, uint8_t, double, saturate(a, 0, UINT8_MAX))
TW_CPU_UNARY(f64_to_u16, uint16_t, double, saturate(a, 0, UINT16_MAX))
TW_CPU_UNARY(f64_to_u32, uint32_t, double, saturate(a, 0, UINT32_MAX))
TW_CPU_UNARY(f64_to_u64, uint64_t, double, saturate_unsigned(a))
TW_CPU_UNARY(f64_to_odd_f32, float, double, round_to_odd(a))

/* By type. i64 and u64 need no span between them. */
static tw_cpu_span *const to_i64[TW_CPU_DTYPES] = {
    [TW_I8] = i8_to_i64,   [TW_I16] = i16_to_i64, [TW_I32] = i32_to_i64, [TW_U8] = u8_to_i64,
    [TW_U16] = u16_to_i64, [TW_U32] = u32_to_i64, [TW_BOOL] = u8_to_i64,
};
static tw_cpu_span *const from_i64[TW_CPU_DTYPES] = {
    [TW_I8] = wrap_to_8_bits, [TW_I16] = wrap_to_16_bits, [TW_I32] = wrap_to_32_bits,
    [TW_U8] = wrap_to_8_bits, [TW_U16] = wrap_to_16_bits, [TW_U32] = wrap_to_32_bits,
    [TW_BOOL] = i64_to_bool,
};
static tw_cpu_span *const from_f64[TW_CPU_DTYPES] = {
    [TW_I8] = f64_to_i8,   [TW_I16] = f64_to_i16, [TW_I32] = f64_to_i32,
    [TW_I64] = f64_to_i64, [TW_U8] = f64_to_u8,   [TW_U16] = f64_to_u16,
    [TW_U32] = f64_to_u32, [TW_U64] = f64_to_u64, [TW_BOOL] = f64_to_bool,
};

/* A span, or NULL where none is needed, and the type that it gives. */
typedef struct hop {
    tw_cpu_span *span;
    tw_dtype result;
} hop;

static hop first_hop(const tw_cpu_vectors *vectors, tw_dtype from, tw_dtype to)
{
    if (from == TW_F32) {
        tw_dtype next = vectors->from_f32[to] ? to : TW_F64;
        return (hop){vectors->from_f32[next], next};
    }
    if (from == TW_F64) {
        if (!tw_dtype_is_float(to))
            return (hop){from_f64[to], to};
        return (hop){to == TW_F32 ? vectors->to_f32[TW_F64] : f64_to_odd_f32, TW_F32};
    }
    if (from == TW_I64 || from == TW_U64) {
        if (!tw_dtype_is_float(to))
            return (hop){from_i64[to], to};
        return (hop){from == TW_I64 ? i64_to_f64 : u64_to_f64, TW_F64};
    }
    if (tw_dtype_is_float(from) || (from == TW_BOOL && tw_dtype_is_float(to)))
        return (hop){vectors->to_f32[from], TW_F32};
    return (hop){to_i64[from], TW_I64};
}

tw_cpu_conversion tw_cpu_conversion_plan(const tw_cpu_vectors *vectors, tw_dtype from, tw_dtype to)
{
    tw_cpu_conversion conversion = {0};
    while (from != to) {
        hop next = first_hop(vectors, from, to);
        if (next.span)
            conversion.hops[conversion.count++] = next.span;
        from = next.result;
    }
    return conversion;
}

tw_cpu_element tw_cpu_convert_element(const tw_cpu_vectors *vectors, tw_cpu_element element,
                                      tw_dtype from, tw_dtype to)
{
    tw_cpu_conversion conversion = tw_cpu_conversion_plan(vectors, from, to);
    for (int i = 0; i < conversion.count; i++) {
        tw_cpu_element converted = {0};
        conversion.hops[i](&converted, (const void *[]){&element}, 1);
        element = converted;
    }
    return element;
}
