#include "core/data/convert.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/scalar.h"

enum {
    BYTE_VALUES = UINT8_MAX + 1
};

/* ---- Loops over one example ---- */

static void copy(const tw_conversion *conversion, const unsigned char *source, void *target,
                 int64_t count)
{
    memcpy(target, source, (size_t)count * tw_dtype_size(conversion->to));
}

static void convert_u8_to_i64(const tw_conversion *conversion, const unsigned char *source,
                              void *target, int64_t count)
{
    (void)conversion;
    int64_t *results = target;
    for (int64_t i = 0; i < count; i++)
        results[i] = source[i];
}

static void convert_i32_to_i64(const tw_conversion *conversion, const unsigned char *source,
                               void *target, int64_t count)
{
    (void)conversion;
    int64_t *results = target;
    for (int64_t i = 0; i < count; i++, source += sizeof(int32_t)) {
        int32_t element;
        memcpy(&element, source, sizeof element);
        results[i] = element;
    }
}

static void convert_f64_to_f32(const tw_conversion *conversion, const unsigned char *source,
                               void *target, int64_t count)
{
    (void)conversion;
    float *results = target;
    for (int64_t i = 0; i < count; i++, source += sizeof(double)) {
        double element;
        memcpy(&element, source, sizeof element);
        results[i] = (float)element;
    }
}

static void convert_any(const tw_conversion *conversion, const unsigned char *source, void *target,
                        int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        tw_scalar element = tw_scalar_load(conversion->from, source, i);
        tw_scalar_store(conversion->to, target, i,
                        tw_scalar_cast(element, conversion->from, conversion->to));
    }
}

/* Inlined with a constant size, so that each memcpy becomes one move. */
static inline void look_up_sized(const tw_conversion *conversion, const unsigned char *source,
                                 unsigned char *target, int64_t count, size_t size)
{
    const unsigned char *table = conversion->tables;
    int64_t per_channel = count / conversion->table_count;
    for (int64_t channel = 0; channel < conversion->table_count; channel++) {
        for (int64_t i = 0; i < per_channel; i++, target += size)
            memcpy(target, table + *source++ * size, size);
        table += BYTE_VALUES * size;
    }
}

static void look_up(const tw_conversion *conversion, const unsigned char *source, void *target,
                    int64_t count)
{
    if (conversion->to == TW_F32)
        look_up_sized(conversion, source, target, count, sizeof(float));
    else if (conversion->to == TW_F64)
        look_up_sized(conversion, source, target, count, sizeof(double));
    else
        look_up_sized(conversion, source, target, count, sizeof(uint16_t));
}

/* ---- Choosing one ---- */

static tw_status choose_tables(tw_arena *arena, const tw_conversion_request *request,
                               tw_conversion *out_conversion)
{
    int64_t count = request->normalization.pair_count;
    if (count != 1 && count != request->channel_count)
        return tw_fail(TW_INVALID_DATA,
                       "normalize has %" PRId64 " pairs, but an example's first axis gives %" PRId64
                       " channel%s; give one pair, or one for each channel",
                       count, request->channel_count, request->channel_count == 1 ? "" : "s");

    tw_dtype to = request->to;
    void *tables = tw_arena_allocate(arena, (size_t)count * BYTE_VALUES, tw_dtype_size(to));
    if (!tables)
        return tw_out_of_memory();
    for (int64_t channel = 0; channel < count; channel++) {
        tw_channel_statistics pair = request->normalization.pairs[channel];
        for (int byte = 0; byte < BYTE_VALUES; byte++)
            tw_store_real(to, tables, channel * BYTE_VALUES + byte,
                          ((double)byte / UINT8_MAX - pair.mean) / pair.deviation);
    }
    *out_conversion = (tw_conversion){TW_U8, to, look_up, tables, count};
    return NULL;
}

static tw_conversion plain_conversion(tw_dtype from, tw_dtype to)
{
    tw_conversion conversion = {.from = from, .to = to, .run = convert_any};
    if (from == to)
        conversion.run = copy;
    else if (from == TW_U8 && to == TW_I64)
        conversion.run = convert_u8_to_i64;
    else if (from == TW_I32 && to == TW_I64)
        conversion.run = convert_i32_to_i64;
    else if (from == TW_F64 && to == TW_F32)
        conversion.run = convert_f64_to_f32;
    return conversion;
}

tw_status tw_conversion_choose(tw_arena *arena, const tw_conversion_request *request,
                               tw_conversion *out_conversion)
{
    tw_dtype from = request->from;
    tw_dtype to = request->to;
    bool drops_fractions = tw_dtype_is_float(from) && !tw_dtype_is_float(to);
    if (request->is_label) {
        *out_conversion = plain_conversion(from, drops_fractions ? from : to);
        return NULL;
    }

    if (from == TW_U8 && tw_dtype_is_float(to))
        return choose_tables(arena, request, out_conversion);
    if (drops_fractions || (tw_dtype_is_integer(from) && tw_dtype_is_float(to)))
        return tw_fail(TW_INVALID_DATA,
                       "found %s, expected %s; if the values are meant as they are, convert them "
                       "before saving",
                       tw_dtype_name(from), tw_dtype_name(to));
    *out_conversion = plain_conversion(from, to);
    return NULL;
}

/* ---- Ranges of integers ---- */

static bool is_negative(tw_scalar value, tw_dtype dtype)
{
    return tw_dtype_is_signed(dtype) && value.integer < 0;
}

/* The second test catches what i64 and u64 spell with the same bits. */
static bool survives(const tw_conversion *conversion, tw_scalar value)
{
    return tw_scalar_narrow(conversion->to, value).integer == value.integer &&
           is_negative(value, conversion->from) == is_negative(value, conversion->to);
}

static tw_status out_of_range(const tw_conversion *conversion, tw_scalar value, int64_t example)
{
    bool negative = is_negative(value, conversion->from);
    uint64_t magnitude = negative ? -(uint64_t)value.integer : (uint64_t)value.integer;
    return tw_fail(
        TW_INVALID_DATA,
        "example %" PRId64 " holds %s%" PRIu64 ", expected %" PRId64 " to %" PRIu64 " to fit %s",
        example, negative ? "-" : "", magnitude, tw_scalar_lowest(conversion->to).integer,
        (uint64_t)tw_scalar_highest(conversion->to).integer, tw_dtype_name(conversion->to));
}

bool tw_conversion_narrows(const tw_conversion *conversion)
{
    tw_dtype from = conversion->from;
    if (tw_dtype_is_float(from) || tw_dtype_is_float(conversion->to))
        return false;
    return !survives(conversion, tw_scalar_lowest(from)) ||
           !survives(conversion, tw_scalar_highest(from));
}

tw_status tw_conversion_check_range(const tw_conversion *conversion, const void *source,
                                    int64_t count, int64_t example)
{
    for (int64_t i = 0; i < count; i++) {
        tw_scalar value = tw_scalar_load(conversion->from, source, i);
        if (!survives(conversion, value))
            return out_of_range(conversion, value, example);
    }
    return NULL;
}
