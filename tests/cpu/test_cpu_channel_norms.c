/* Batch norm with its ReLU, and the norms over channels on channels-last and 16-bit images, against
 * their decompositions on the reference device. */
#include <math.h>

#include "core/passes/passes.h"
#include "tests/cpu/images.h"
#include "tests/cpu/sweep.h"

static const tw_dtype TYPES[] = {TW_F32, TW_BF16, TW_F16};
static const double EPSILON = 0.05;

enum {
    X,
    SCALE,
    BIAS,
    ADDEND,
    INPUT_COUNT,
};

typedef enum norm_kind {
    BATCH,
    GROUP,
    RECTIFIED,
    RECTIFIED_SUM,
    KIND_COUNT,
} norm_kind;

static const char *const GRADIENT_OPS[] = {
    [BATCH] = TW_OP_BATCH_NORM_GRADIENT,
    [GROUP] = TW_OP_GROUP_NORM_GRADIENT,
    [RECTIFIED] = TW_OP_BATCH_NORM_RELU_GRADIENT,
    [RECTIFIED_SUM] = TW_OP_BATCH_NORM_RELU_GRADIENT,
};

/* The reference rounds each of a decomposition's several steps to f32. */
static double tolerance_of(tw_dtype dtype)
{
    return fmax(tw_conform_tolerance(dtype), 1e-5);
}

static tw_normalized normalize(norm_kind kind, tw_value *const *inputs)
{
    int64_t channels = inputs[X]->shape.dims[1];
    if (kind == BATCH)
        return tw_batch_norm(inputs[X], inputs[SCALE], inputs[BIAS], EPSILON);
    if (kind == GROUP)
        return tw_group_norm(inputs[X], inputs[SCALE], inputs[BIAS], channels % 2 ? 1 : 2, EPSILON);
    return tw_batch_norm_relu(inputs[X], inputs[SCALE], inputs[BIAS],
                              kind == RECTIFIED_SUM ? inputs[ADDEND] : NULL, EPSILON);
}

/* Bit i of wanted asks for the gradient of input i. */
static void add_norm(tw_test_random *random, norm_kind kind, tw_value *x, unsigned wanted)
{
    tw_shape parameter = TW_SHAPE(x->shape.dims[1]);
    tw_value *inputs[INPUT_COUNT] = {x};
    inputs[SCALE] = tw_sweep_input(x->graph, random, TW_F32, parameter);
    inputs[BIAS] = tw_sweep_input(x->graph, random, TW_F32, parameter);
    inputs[ADDEND] = tw_sweep_input(x->graph, random, x->dtype, x->shape);
    tw_normalized normalized = normalize(kind, inputs);
    tw_graph_add_result(normalized.mean);
    tw_graph_add_result(normalized.variance);
    for (size_t i = 0; i < INPUT_COUNT; i++)
        if (!(wanted >> i & 1))
            inputs[i] = NULL;
    tw_sweep_add_with_gradients(random, normalized.y, inputs, INPUT_COUNT);
}

START_TEST(agrees_on_any_view_for_every_set_of_gradients)
{
    norm_kind kind = _i % KIND_COUNT;
    tw_dtype dtype = TYPES[_i / KIND_COUNT];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (unsigned wanted = 0; wanted < 1 << INPUT_COUNT;) {
        tw_shape shape = tw_conform_shape(&random, 2, 4);
        if (tw_shape_count(shape) > 0)
            add_norm(&random, kind, tw_sweep_input(graph, &random, dtype, shape), wanted++);
    }
    tw_sweep_assert(graph, GRADIENT_OPS[kind], tolerance_of(dtype));
}
END_TEST

/* Several rows in a strip, in parts; more channels than a strip; planes longer than one. */
START_TEST(large_images_are_shared_among_threads)
{
    norm_kind kind = _i % 2 ? RECTIFIED_SUM : GROUP;
    tw_dtype dtype = TYPES[_i / 2];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    add_norm(&random, kind, tw_test_image(graph, &random, dtype, TW_SHAPE(2, 66, 15, 17), 2), ~0U);
    add_norm(&random, kind, tw_test_image(graph, &random, dtype, TW_SHAPE(2, 518, 3, 1), 2), ~0U);
    add_norm(&random, kind,
             tw_test_random_input(graph, &random, dtype, TW_SHAPE(2, 2, 1101), -1, 2), ~0U);
    tw_sweep_assert(graph, GRADIENT_OPS[kind], tolerance_of(dtype));
}
END_TEST

START_TEST(the_relu_keeps_nans_and_takes_empty_inputs)
{
    const tw_shape empty[] = {TW_SHAPE(0, 2, 3), TW_SHAPE(2, 0, 3), TW_SHAPE(3, 2, 0)};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    const double elements[] = {1, 2, 3, NAN, 6, 7};
    add_norm(&random, _i, tw_test_input(graph, TW_F32, TW_SHAPE(3, 2), elements), ~0U);
    for (size_t i = 0; i < TW_COUNT_OF(empty); i++)
        add_norm(&random, _i, tw_sweep_input(graph, &random, TW_F32, empty[i]), ~0U);
    tw_sweep_assert_with_nans(graph, GRADIENT_OPS[_i], tolerance_of(TW_F32));
}
END_TEST

START_TEST(a_16_bit_norm_is_rounded_before_its_addend)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_shape shape = TW_SHAPE(2, 5, 7, 3);
    tw_value *x = tw_test_image(graph, &random, TYPES[_i], shape, 1);
    tw_value *addend = tw_test_image(graph, &random, TYPES[_i], shape, 1);
    tw_value *scale = tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(5), 0.5, 1);
    tw_graph_add_result(tw_batch_norm_relu(x, scale, scale, addend, EPSILON).y);
    tw_value *unfused = tw_batch_norm(x, scale, scale, EPSILON).y;
    tw_graph_add_result(tw_unary(TW_EW_RELU, tw_add(unfused, addend)));

    const tw_tensor *results = tw_test_run(graph, "cpu");
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_BATCH_NORM), 1);
    tw_test_assert_close(&results[0], &results[1], 0);
    tw_graph_destroy(graph);
}
END_TEST

/* ---- Mixed precision ---- */

/* Asserts the type of x in the norm and in its gradient, and that the scale stays f32. */
static void assert_mixed_type(norm_kind kind, tw_value *x, tw_dtype expected)
{
    tw_graph *graph = x->graph, *mixed = NULL;
    add_norm(&(tw_test_random){1}, kind, x, ~0U);
    TW_ASSERT_OK(tw_graph_take_status(graph));
    TW_ASSERT_OK(tw_mix_precision(graph, TW_BF16, &mixed));
    size_t norms = 0;
    for (size_t i = 0; i < mixed->nodes.count; i++) {
        const tw_node *node = mixed->nodes.items[i];
        if (node->op->level != TW_COMPOSITE)
            continue;
        ck_assert_int_eq(node->inputs[X]->dtype, expected);
        ck_assert_int_eq(node->inputs[SCALE]->dtype, TW_F32);
        norms++;
    }
    ck_assert_uint_eq(norms, 2);
    tw_graph_destroy(mixed);
    tw_graph_destroy(graph);
}

static tw_value *data(tw_graph *graph, tw_shape shape)
{
    return tw_graph_input(graph, "data", TW_F32, shape, NULL);
}

static tw_value *convolved(tw_graph *graph)
{
    tw_window window = {.rank = 1, .sizes = {2}, .strides = {1}, .dilations = {1}};
    return tw_conv(data(graph, TW_SHAPE(2, 3, 6)), data(graph, TW_SHAPE(4, 3, 2)), &window, 1);
}

START_TEST(is_low_only_after_a_convolution)
{
    assert_mixed_type(_i, convolved(tw_test_graph()), TW_BF16);
    tw_value *x = convolved(tw_test_graph());
    assert_mixed_type(_i, tw_add(x, tw_along_axis(data(x->graph, TW_SHAPE(4)), 1, 3)), TW_BF16);
    assert_mixed_type(_i, tw_exp(convolved(tw_test_graph())), TW_F32);
    assert_mixed_type(_i, data(tw_test_graph(), TW_SHAPE(2, 4, 5)), TW_F32);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_channel_norms");
    TCase *tests = tw_test_case(suite, "channel_norms");
    tcase_add_loop_test(tests, agrees_on_any_view_for_every_set_of_gradients, 0,
                        KIND_COUNT * TW_COUNT_OF(TYPES));
    tcase_add_loop_test(tests, large_images_are_shared_among_threads, 0, 4);
    tcase_add_loop_test(tests, the_relu_keeps_nans_and_takes_empty_inputs, RECTIFIED, KIND_COUNT);
    tcase_add_loop_test(tests, a_16_bit_norm_is_rounded_before_its_addend, 1, TW_COUNT_OF(TYPES));
    tcase_add_loop_test(tests, is_low_only_after_a_convolution, 0, KIND_COUNT);
    return suite;
}
