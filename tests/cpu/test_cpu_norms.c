/* The CPU's norm kernels against their decompositions on the reference device. */
#include <math.h>

#include "tests/cpu/sweep.h"
#include "tests/support/norms.h"

/* The reference rounds each of a decomposition's several steps to f32. */
static const double TOLERANCE = 1e-5;
static const uint64_t ALL_GRADIENTS = TW_NORM_DX | TW_NORM_DSCALE | TW_NORM_DBIAS;

static const struct {
    const char *op, *gradient_op;
} names[] = {
    [TW_TEST_BATCH_NORM] = {TW_OP_BATCH_NORM, TW_OP_BATCH_NORM_GRADIENT},
    [TW_TEST_GROUP_NORM] = {TW_OP_GROUP_NORM, TW_OP_GROUP_NORM_GRADIENT},
    [TW_TEST_LAYER_NORM] = {TW_OP_LAYER_NORM, TW_OP_LAYER_NORM_GRADIENT},
    [TW_TEST_RMS_NORM] = {TW_OP_RMS_NORM, TW_OP_RMS_NORM_GRADIENT},
};

static void add_norm(tw_test_random *random, tw_test_norm norm, tw_value *x, uint64_t wanted)
{
    tw_shape parameter = tw_test_norm_parameter(norm, x->shape);
    tw_value *inputs[] = {x, tw_sweep_input(x->graph, random, TW_F32, parameter),
                          tw_sweep_input(x->graph, random, TW_F32, parameter)};
    tw_normalized normalized = tw_test_normalize(norm, inputs);
    if (normalized.mean) {
        tw_graph_add_result(normalized.mean);
        tw_graph_add_result(normalized.variance);
    }
    for (size_t i = 0; i < TW_COUNT_OF(inputs); i++)
        if (!(wanted >> i & 1))
            inputs[i] = NULL;
    tw_sweep_add_with_gradients(random, normalized.y, inputs, TW_COUNT_OF(inputs));
}

static void assert_agreement(tw_graph *graph, tw_test_norm norm)
{
    tw_sweep_assert(graph, names[norm].op, TOLERANCE);
    ck_assert_uint_gt(tw_test_launch_count(names[norm].gradient_op), 0);
}

START_TEST(norm_agrees_for_every_set_of_gradients)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (uint64_t trial = 0; trial < 32;) {
        tw_shape shape = tw_conform_shape(&random, _i < TW_TEST_LAYER_NORM ? 2 : 1, 4);
        if (tw_shape_count(shape) > 0)
            add_norm(&random, _i, tw_sweep_input(graph, &random, TW_F32, shape),
                     trial++ & ALL_GRADIENTS);
    }
    assert_agreement(graph, _i);
}
END_TEST

/* For channel norms, these reach parts of the rows, planes longer than a tile and whole groups. */
static const struct {
    tw_test_norm norm;
    tw_shape shape;
} large_cases[] = {
    {TW_TEST_BATCH_NORM, {2, {65, 520}}},    {TW_TEST_BATCH_NORM, {3, {31, 2, 1101}}},
    {TW_TEST_GROUP_NORM, {3, {13, 4, 521}}}, {TW_TEST_GROUP_NORM, {2, {3, 1030}}},
    {TW_TEST_LAYER_NORM, {2, {65, 520}}},    {TW_TEST_RMS_NORM, {2, {33, 1031}}},
};

START_TEST(large_norms_are_shared_among_threads)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_random_input(graph, &random, TW_F32, large_cases[_i].shape, -1, 2);
    add_norm(&random, large_cases[_i].norm, x, ALL_GRADIENTS);
    assert_agreement(graph, large_cases[_i].norm);
}
END_TEST

START_TEST(variance_survives_a_large_mean)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(9, 4, 21), 999, 1001);
    tw_value *ones = tw_full(graph, TW_F32, tw_test_norm_parameter(_i, x->shape), 1);
    tw_value *variance = tw_test_normalize(_i, (tw_value *[]){x, ones, ones}).variance;
    tw_sweep_assert_value(variance, names[_i].op, TOLERANCE);
}
END_TEST

/* A NaN stays among the elements that share its statistics. Those of nothing are NaN. */
START_TEST(nans_and_empty_inputs_agree)
{
    const tw_shape empty[] = {TW_SHAPE(0, 2, 3), TW_SHAPE(2, 0, 3), TW_SHAPE(3, 2, 0)};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    add_norm(&random, _i,
             tw_test_input(graph, TW_F32, TW_SHAPE(3, 2), (double[]){1, 2, 3, NAN, 6, 7}),
             ALL_GRADIENTS);
    for (size_t i = 0; i < TW_COUNT_OF(empty); i++)
        add_norm(&random, _i, tw_sweep_input(graph, &random, TW_F32, empty[i]), ALL_GRADIENTS);
    tw_sweep_assert_with_nans(graph, names[_i].gradient_op, TOLERANCE);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_norms");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_loop_test(all, norm_agrees_for_every_set_of_gradients, 0, TW_TEST_NORM_COUNT);
    tcase_add_loop_test(all, large_norms_are_shared_among_threads, 0, TW_COUNT_OF(large_cases));
    tcase_add_loop_test(all, variance_survives_a_large_mean, 0, TW_TEST_RMS_NORM);
    tcase_add_loop_test(all, nans_and_empty_inputs_agree, 0, TW_TEST_NORM_COUNT);
    return suite;
}
