/* Loading, storing and casting single elements. */
#include <math.h>

#include "core/base/scalar.h"
#include "tests/support/suite.h"

enum {
    SIGN_BIT = 0x8000
};

static const struct {
    tw_dtype dtype;
    uint16_t one, infinity;
    double smallest, largest;
} halves[] = {
    {TW_F16, 0x3c00, 0x7c00, 0x1p-24, 65504},
    {TW_BF16, 0x3f80, 0x7f80, 0x1p-133, 0x1.fep127},
};

static double decode(tw_dtype dtype, unsigned bits)
{
    return tw_load_real(dtype, &(uint16_t){(uint16_t)bits}, 0);
}

static unsigned encode(tw_dtype dtype, double value)
{
    uint16_t bits;
    tw_store_real(dtype, &bits, 0, value);
    return bits;
}

START_TEST(halves_have_their_known_values)
{
    tw_dtype dtype = halves[_i].dtype;
    ck_assert(decode(dtype, halves[_i].one) == 1);
    ck_assert(decode(dtype, 1) == halves[_i].smallest);
    ck_assert(decode(dtype, halves[_i].infinity - 1U) == halves[_i].largest);
    ck_assert(decode(dtype, SIGN_BIT | halves[_i].infinity) == -INFINITY);
    ck_assert_uint_eq(encode(dtype, 1e300), halves[_i].infinity);
    ck_assert_uint_eq(encode(dtype, -1e-300), SIGN_BIT);
}
END_TEST

START_TEST(bf16_is_the_top_of_f32)
{
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        double single = tw_load_real(TW_F32, &(uint32_t){bits << 16}, 0);
        if (!isnan(single) && decode(TW_BF16, bits) != single)
            ck_abort_msg("%#x is %a, expected %a", bits, decode(TW_BF16, bits), single);
    }
}
END_TEST

START_TEST(every_half_survives_a_round_trip)
{
    tw_dtype dtype = halves[_i].dtype;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        double value = decode(dtype, bits);
        unsigned again = encode(dtype, value);
        bool is_nan = (bits & ~SIGN_BIT) > halves[_i].infinity;
        if (is_nan ? !isnan(value) || !isnan(decode(dtype, again)) : again != bits)
            ck_abort_msg("%#x became %a and then %#x", bits, value, again);
    }
}
END_TEST

START_TEST(halves_round_to_nearest_and_ties_to_even)
{
    tw_dtype dtype = halves[_i].dtype;
    for (unsigned low = 0; low < halves[_i].infinity; low++) {
        /* Past the largest number, the gap is the same as before it. */
        unsigned gap_start = low + 1 < halves[_i].infinity ? low : low - 1;
        double gap = decode(dtype, gap_start + 1) - decode(dtype, gap_start);
        double tie = decode(dtype, low) + gap / 2;
        unsigned even = low + low % 2;
        if (encode(dtype, tie) != even || encode(dtype, -tie) != (SIGN_BIT | even) ||
            encode(dtype, nextafter(tie, 0)) != low ||
            encode(dtype, nextafter(tie, INFINITY)) != low + 1)
            ck_abort_msg("wrong rounding around %a, above %#x", tie, low);
    }
}
END_TEST

START_TEST(elements_may_be_unaligned_and_indices_negative)
{
    unsigned char bytes[1 + 3 * sizeof(int16_t)] = {0};
    tw_scalar_store(TW_I16, bytes + 5, -1, (tw_scalar){.integer = -2});
    ck_assert_mem_eq(bytes, "\0\0\0\xfe\xff\0\0", sizeof bytes);
    ck_assert_int_eq(tw_load_integer(TW_I16, bytes + 1, 1), -2);
    ck_assert_int_eq(tw_load_integer(TW_U16, bytes + 1, 1), 65534);
}
END_TEST

START_TEST(floats_truncate_and_saturate_to_integers)
{
    static const struct {
        double value;
        tw_dtype to;
        int64_t expected;
    } casts[] = {
        {-2.9, TW_I32, -2},
        {300, TW_U8, 255},
        {-1, TW_U8, 0},
        {-300, TW_I8, -128},
        {0x1p63, TW_I64, INT64_MAX},
        {-INFINITY, TW_I64, INT64_MIN},
        {1e30, TW_U64, -1},
        {NAN, TW_I32, 0},
        {0.25, TW_BOOL, 1},
        {-0.0, TW_BOOL, 0},
    };
    for (size_t i = 0; i < TW_COUNT_OF(casts); i++) {
        tw_scalar result = tw_scalar_cast((tw_scalar){.real = casts[i].value}, TW_F64, casts[i].to);
        ck_assert_int_eq(result.integer, casts[i].expected);
    }
}
END_TEST

START_TEST(integers_wrap_and_keep_their_sign)
{
    ck_assert_int_eq(tw_scalar_cast((tw_scalar){.integer = 200}, TW_I32, TW_I8).integer, -56);
    ck_assert_int_eq(tw_scalar_cast((tw_scalar){.integer = -1}, TW_I8, TW_U32).integer, UINT32_MAX);
    ck_assert_int_eq(tw_scalar_cast((tw_scalar){.integer = 256}, TW_I32, TW_BOOL).integer, 1);
    ck_assert(tw_scalar_cast((tw_scalar){.integer = -1}, TW_U64, TW_F64).real == 0x1p64);
    ck_assert(tw_scalar_cast((tw_scalar){.integer = 2049}, TW_I64, TW_F16).real == 2048);
}
END_TEST

START_TEST(types_describe_themselves)
{
    ck_assert_str_eq(tw_dtype_name(TW_BF16), "bf16");
    ck_assert_str_eq(tw_dtype_name((tw_dtype)99), "unknown");
    ck_assert(tw_dtype_is_integer(TW_U8) && !tw_dtype_is_integer(TW_BOOL));
    ck_assert_int_eq(tw_dtype_accumulator(TW_F16), TW_F32);
    ck_assert_int_eq(tw_scalar_lowest(TW_I16).integer, INT16_MIN);
    ck_assert_int_eq(tw_scalar_highest(TW_U32).integer, UINT32_MAX);
    ck_assert(tw_scalar_lowest(TW_F16).real == -INFINITY);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("scalar");
    TCase *tests = tw_test_case(suite, "scalar");
    tcase_add_loop_test(tests, halves_have_their_known_values, 0, TW_COUNT_OF(halves));
    tcase_add_test(tests, bf16_is_the_top_of_f32);
    tcase_add_loop_test(tests, every_half_survives_a_round_trip, 0, TW_COUNT_OF(halves));
    tcase_add_loop_test(tests, halves_round_to_nearest_and_ties_to_even, 0, TW_COUNT_OF(halves));
    tcase_add_test(tests, elements_may_be_unaligned_and_indices_negative);
    tcase_add_test(tests, floats_truncate_and_saturate_to_integers);
    tcase_add_test(tests, integers_wrap_and_keep_their_sign);
    tcase_add_test(tests, types_describe_themselves);
    return suite;
}
