#include "tests/patterns/spelling.h"

static const double EPSILON = 0.125;

/* ---- Layer and RMS norm. A variant is a set of these. ---- */

enum {
    CENTERED = 1 << 0,
    SCALED = 1 << 1,
    BIASED = 1 << 2,

    BY_RECIPROCAL = 1 << 3,
    BY_POWER = 1 << 4,
    CENTERED_TWICE = 1 << 5,
    TWO_AXES = 1 << 6,
    AXES_DROPPED = 1 << 7,
    WIDENED = 1 << 8,

    MIDDLE_AXIS = 1 << 9,
    UNBIASED_VARIANCE = 1 << 10,
    OTHER_NUMERATOR = 1 << 11,
    VARIANCE_IS_SPREAD_ACROSS = 1 << 12,
    SQUARE_IS_READ = 1 << 13,
    CENTERED_IS_READ = 1 << 14,
};

#define AFFINE_FORMS 8

static const int spellings[] = {
    0, BY_RECIPROCAL, BY_POWER, CENTERED_TWICE, TWO_AXES, AXES_DROPPED, WIDENED,
};

static const int misses[] = {
    MIDDLE_AXIS, UNBIASED_VARIANCE, OTHER_NUMERATOR, VARIANCE_IS_SPREAD_ACROSS, SQUARE_IS_READ,
};

static tw_value *mean_of(tw_value *x, int variant)
{
    tw_axes axes = variant & TWO_AXES      ? tw_axes_between(1, 3)
                   : variant & MIDDLE_AXIS ? tw_axis(1)
                                           : tw_axis(2);
    return tw_mean(x, axes);
}

static tw_value *centered(tw_value *x, int variant)
{
    return variant & CENTERED ? tw_subtract(x, mean_of(x, variant)) : x;
}

static tw_value *padded_variance(tw_value *x, int variant)
{
    tw_value *squares = tw_square(variant & CENTERED_IS_READ ? tw_also_read(x) : x);
    tw_value *mean = mean_of(variant & SQUARE_IS_READ ? tw_also_read(squares) : squares, variant);
    if (variant & UNBIASED_VARIANCE)
        mean = tw_divide(tw_sum(squares, tw_axis(2)), tw_like(x, 3));
    if (variant & (AXES_DROPPED | VARIANCE_IS_SPREAD_ACROSS))
        return tw_unsqueeze(tw_offset(tw_squeeze(mean, 2), EPSILON),
                            variant & AXES_DROPPED ? 2 : 1);
    return tw_offset(mean, EPSILON);
}

static tw_value *divided_by_root(tw_value *x, tw_value *variance, int variant)
{
    if (variant & BY_POWER)
        return tw_multiply(tw_binary(TW_EW_POWER, variance, tw_like(x, -0.5)), x);
    if (variant & BY_RECIPROCAL)
        return tw_multiply(x, tw_reciprocal(tw_sqrt(variance)));
    return tw_divide(x, tw_sqrt(variance));
}

static tw_value *norm(int variant)
{
    tw_dtype dtype = variant & WIDENED ? TW_F16 : TW_F64;
    tw_value *x = tw_widen(tw_drawn(dtype, TW_SHAPE(2, 4, 4), -2, 2));
    tw_value *numerator = centered(x, variant);
    tw_value *variance = padded_variance(numerator, variant);
    if (variant & (CENTERED_TWICE | OTHER_NUMERATOR))
        numerator = centered(variant & OTHER_NUMERATOR ? tw_drawn_reals(x->shape) : x, variant);

    tw_value *y = tw_cast(divided_by_root(numerator, variance, variant), dtype);
    tw_shape parameter = variant & TWO_AXES ? TW_SHAPE(4, 4) : TW_SHAPE(4);
    if (variant & SCALED)
        y = tw_multiply(tw_drawn(dtype, parameter, -2, 2), y);
    return variant & BIASED ? tw_add(y, tw_drawn(dtype, parameter, -2, 2)) : y;
}

START_TEST(every_spelling_of_a_norm_is_recognized)
{
    int variant = spellings[_i / AFFINE_FORMS] | _i % AFFINE_FORMS;
    tw_census found =
        variant & CENTERED
            ? tw_assert_recognized(norm, variant, TW_FUSE_LAYER_NORM, &tw_op_layer_norm)
            : tw_assert_recognized(norm, variant, TW_FUSE_RMS_NORM, &tw_op_rms_norm);
    ck_assert_int_eq(found.sources[1].rank, variant & SCALED ? 1 : 0);
    if (variant & CENTERED)
        ck_assert_int_eq(found.sources[2].rank, variant & BIASED ? 1 : 0);
    ck_assert_uint_eq(tw_take_census(norm, variant, 0, &tw_op_reduce).count, 0);
}
END_TEST

START_TEST(a_near_miss_is_no_norm)
{
    tw_assert_left_alone(norm, misses[_i] | SCALED, &tw_op_rms_norm);
    tw_assert_left_alone(norm, misses[_i] | CENTERED | SCALED | BIASED, &tw_op_layer_norm);
}
END_TEST

START_TEST(a_centered_input_with_another_use_gets_an_rms_norm)
{
    tw_assert_left_alone(norm, CENTERED | CENTERED_IS_READ, &tw_op_layer_norm);
    tw_assert_recognized(norm, CENTERED | CENTERED_IS_READ, TW_FUSE_RMS_NORM, &tw_op_rms_norm);
}
END_TEST

static tw_value *norm_scaled_by_row(int variant)
{
    tw_value *y = norm(variant);
    return tw_multiply(y, tw_drawn_reals(TW_SHAPE(4, 1)));
}

START_TEST(a_factor_along_another_axis_is_no_scale)
{
    tw_census found =
        tw_assert_recognized(norm_scaled_by_row, CENTERED, TW_FUSE_LAYER_NORM, &tw_op_layer_norm);
    ck_assert_int_eq(found.sources[1].rank, 0);
}
END_TEST

/* ---- Batch norm and ReLU ---- */

enum {
    PLAIN,
    WITH_RESIDUAL,
    WITH_NORMALIZED_RESIDUAL,
    FIRST_MISS,
    NORM_IS_READ = FIRST_MISS,
    SUM_IS_READ,
    RESIDUAL_NEEDS_STATISTICS,
    OTHER_ACTIVATION,
    BLOCK_COUNT,
};

static tw_normalized batch_norm(void)
{
    tw_value *x = tw_drawn_reals(TW_SHAPE(3, 2, 5));
    tw_value *scale = tw_drawn_reals(TW_SHAPE(2));
    tw_normalized normalized = tw_batch_norm(x, scale, tw_drawn_reals(TW_SHAPE(2)), EPSILON);
    /* As in a model, the running statistics are updated before the activation. */
    tw_also_read(tw_scale(normalized.mean, 0.1));
    tw_also_read(tw_scale(normalized.variance, 0.1));
    return normalized;
}

static tw_value *block(int variant)
{
    tw_value *residual = tw_exp(tw_drawn_reals(TW_SHAPE(3, 2, 5)));
    tw_normalized normalized = batch_norm();
    tw_value *y = variant == NORM_IS_READ ? tw_also_read(normalized.y) : normalized.y;
    if (variant == WITH_NORMALIZED_RESIDUAL)
        residual = batch_norm().y;
    if (variant == RESIDUAL_NEEDS_STATISTICS)
        residual = tw_multiply(residual, tw_along_axis(normalized.mean, 1, 3));
    if (variant != PLAIN)
        y = tw_add(y, residual);
    return tw_unary(variant == OTHER_ACTIVATION ? TW_EW_TANH : TW_EW_RELU,
                    variant == SUM_IS_READ ? tw_also_read(y) : y);
}

START_TEST(a_batch_norm_joins_its_relu_and_gives_up_its_statistics)
{
    tw_census found =
        tw_assert_recognized(block, _i, TW_FUSE_BATCH_NORM_RELU, &tw_op_batch_norm_relu);
    ck_assert_uint_eq(found.input_count, _i == PLAIN ? 3 : 4);
    ck_assert_uint_eq(tw_take_census(block, _i, 0, &tw_op_batch_norm).count,
                      _i == WITH_NORMALIZED_RESIDUAL);
}
END_TEST

START_TEST(a_near_miss_stays_a_batch_norm)
{
    tw_assert_left_alone(block, _i, &tw_op_batch_norm_relu);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("norm patterns");
    TCase *tests = tw_test_case(suite, "norms");
    tcase_add_loop_test(tests, every_spelling_of_a_norm_is_recognized, 0,
                        TW_COUNT_OF(spellings) * AFFINE_FORMS);
    tcase_add_loop_test(tests, a_near_miss_is_no_norm, 0, TW_COUNT_OF(misses));
    tcase_add_test(tests, a_centered_input_with_another_use_gets_an_rms_norm);
    tcase_add_test(tests, a_factor_along_another_axis_is_no_scale);
    tcase_add_loop_test(tests, a_batch_norm_joins_its_relu_and_gives_up_its_statistics, 0,
                        FIRST_MISS);
    tcase_add_loop_test(tests, a_near_miss_stays_a_batch_norm, FIRST_MISS, BLOCK_COUNT);
    return suite;
}
