#include "ops/onnx/activations.h"
#include "tests/patterns/spelling.h"

static const double SLOPE = M_2_SQRTPI * M_SQRT1_2;
static const double CUBIC = 0.044715;

typedef enum curve_form {
    ERF_OF_QUOTIENT,
    ERF_OF_PRODUCT,
    ERF_IN_F32, /* as the lowering of Erf has it for a narrow type */
    TANH_OF_CUBE,
    TANH_OF_FACTORS,
    CURVE_COUNT,
} curve_form;

typedef enum product_form {
    HALF_LAST,
    HALF_ON_X,
    HALF_ON_GATE,
    HALF_DISTRIBUTED,
    DIVIDED_BY_TWO,
    PRODUCT_COUNT,
} product_form;

static tw_value *factored_tanh(tw_value *x, double cubic)
{
    return tw_unary(TW_EW_TANH, tw_multiply(tw_scale(x, SLOPE),
                                            tw_offset(tw_multiply(tw_scale(x, cubic), x), 1)));
}

static tw_value *erf_of(tw_value *x)
{
    return tw_unary(TW_EW_ERF, tw_divide(x, tw_like(x, M_SQRT2)));
}

static tw_value *curve_of(tw_value *x, curve_form form)
{
    switch (form) {
    case ERF_OF_QUOTIENT:
        return erf_of(x);
    case ERF_OF_PRODUCT:
        return tw_unary(TW_EW_ERF, tw_multiply(tw_like(x, M_SQRT1_2), x));
    case ERF_IN_F32:
        return tw_cast(tw_unary(TW_EW_ERF, tw_widen(tw_scale(x, M_SQRT1_2))), x->dtype);
    case TANH_OF_CUBE: {
        tw_value *cube = tw_multiply(tw_square(x), x);
        return tw_unary(TW_EW_TANH, tw_scale(tw_add(x, tw_scale(cube, CUBIC)), SLOPE));
    }
    default:
        return factored_tanh(x, CUBIC);
    }
}

static tw_value *product_of(tw_value *x, tw_value *curve, product_form form)
{
    switch (form) {
    case HALF_LAST:
        return tw_scale(tw_multiply(x, tw_offset(curve, 1)), 0.5);
    case HALF_ON_X:
        return tw_multiply(tw_scale(x, 0.5), tw_add(tw_like(x, 1), curve));
    case HALF_ON_GATE:
        return tw_multiply(tw_scale(tw_offset(curve, 1), 0.5), x);
    case HALF_DISTRIBUTED:
        return tw_multiply(x, tw_offset(tw_scale(curve, 0.5), 0.5));
    default:
        return tw_divide(tw_multiply(x, tw_offset(curve, 1)), tw_like(x, 2));
    }
}

static tw_value *gelu(int variant)
{
    curve_form form = variant / PRODUCT_COUNT;
    tw_value *drawn = tw_drawn(form == ERF_IN_F32 ? TW_F16 : TW_F64, TW_SHAPE(3, 7), -4, 4);
    /* x has a factor of its own, which is no part of the pattern. */
    tw_value *x = tw_scale(drawn, 3);
    return product_of(x, curve_of(x, form), variant % PRODUCT_COUNT);
}

START_TEST(every_order_of_factors_is_recognized)
{
    tw_census found = tw_assert_recognized(gelu, _i, TW_FUSE_GELU, &tw_op_gelu);
    const tw_gelu_attributes *attributes = found.attributes;
    ck_assert_int_eq(attributes->uses_tanh, _i / PRODUCT_COUNT >= TANH_OF_CUBE);
    ck_assert_uint_eq(tw_take_census(gelu, _i, 0, &tw_op_elementwise).count, 1);
}
END_TEST

enum {
    OTHER_SLOPE,
    OTHER_CUBIC,
    OTHER_OFFSET,
    OTHER_FACTOR,
    OTHER_INPUT,
    HIGHER_DEGREE,
    CLAMPED,
    CURVE_IS_READ,
    ARGUMENT_IS_READ,
    MISS_COUNT,
};

static tw_value *near_miss(int variant)
{
    tw_value *x = tw_drawn_reals(TW_SHAPE(3, 7));
    switch (variant) {
    case OTHER_SLOPE:
        return product_of(x, tw_unary(TW_EW_ERF, tw_scale(x, 0.7071)), HALF_LAST);
    case OTHER_CUBIC:
        return product_of(x, factored_tanh(x, 0.0447), HALF_LAST);
    case OTHER_OFFSET:
        return tw_scale(tw_multiply(x, tw_offset(erf_of(x), 2)), 0.5);
    case OTHER_FACTOR:
        return tw_scale(tw_multiply(x, tw_offset(erf_of(x), 1)), 0.25);
    case OTHER_INPUT:
        return product_of(x, erf_of(tw_drawn_reals(x->shape)), HALF_ON_X);
    case HIGHER_DEGREE:
        return product_of(x, erf_of(tw_add(x, tw_square(tw_square(x)))), HALF_LAST);
    case CLAMPED:
        return product_of(x, erf_of(tw_clamp(x, tw_like(x, -1), tw_like(x, 1))), HALF_LAST);
    case CURVE_IS_READ:
        return product_of(x, tw_also_read(erf_of(x)), HALF_LAST);
    default:
        return product_of(x, tw_unary(TW_EW_ERF, tw_also_read(tw_scale(x, M_SQRT1_2))), HALF_LAST);
    }
}

START_TEST(a_near_miss_is_left_alone)
{
    tw_assert_left_alone(near_miss, _i, &tw_op_gelu);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("GELU pattern");
    TCase *tests = tw_test_case(suite, "gelu");
    tcase_add_loop_test(tests, every_order_of_factors_is_recognized, 0,
                        CURVE_COUNT * PRODUCT_COUNT);
    tcase_add_loop_test(tests, a_near_miss_is_left_alone, 0, MISS_COUNT);
    return suite;
}
