/* The CPU's layer and RMS norm in each type, against their decompositions on the reference device.
 */
#include <math.h>

#include "tests/cpu/sweep.h"
#include "tests/support/norms.h"

static const tw_dtype floats[] = {TW_F32, TW_BF16, TW_F16};

/* These reach several parts, several runs in a part, rows longer than a tile, and no elements. */
static const tw_shape shapes[] = {
    {2, {65, 520}}, {2, {150, 37}}, {3, {2, 3, 1031}}, {1, {5}}, {2, {0, 3}},
};

START_TEST(row_norms_agree)
{
    tw_dtype dtype = floats[_i / 2];
    tw_test_norm norm = _i % 2 ? TW_TEST_RMS_NORM : TW_TEST_LAYER_NORM;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < TW_COUNT_OF(shapes); i++) {
        tw_shape parameter = tw_test_norm_parameter(norm, shapes[i]);
        tw_value *inputs[] = {tw_test_random_input(graph, &random, dtype, shapes[i], -1, 2),
                              tw_sweep_input(graph, &random, TW_F32, parameter),
                              tw_sweep_input(graph, &random, TW_F32, parameter)};
        tw_sweep_add_with_gradients(&random, tw_test_normalize(norm, inputs).y, inputs,
                                    TW_COUNT_OF(inputs));
    }
    /* The reference rounds each of a decomposition's several steps to f32. */
    double tolerance = fmax(1e-5, tw_conform_tolerance(dtype));
    tw_sweep_assert(graph, _i % 2 ? TW_OP_RMS_NORM : TW_OP_LAYER_NORM, tolerance);
    const char *gradient_op = _i % 2 ? TW_OP_RMS_NORM_GRADIENT : TW_OP_LAYER_NORM_GRADIENT;
    ck_assert_uint_gt(tw_test_launch_count(gradient_op), 0);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_row_norms");
    tcase_add_loop_test(tw_test_case(suite, "all"), row_norms_agree, 0, 2 * TW_COUNT_OF(floats));
    return suite;
}
