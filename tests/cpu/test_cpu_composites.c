/* The CPU's composite kernels against their decompositions on the reference device. */
#include <math.h>

#include "ops/descriptors.h"
#include "tests/cpu/sweep.h"

/* The reference rounds each of a decomposition's several steps to f32. */
static const double TOLERANCE = 1e-5;

/* The types that the kernels take. */
static const tw_dtype floats[] = {TW_F32, TW_BF16, TW_F16};

static void assert_both_launched(tw_graph *graph, tw_dtype dtype, const char *op,
                                 const char *gradient_op)
{
    tw_sweep_assert(graph, op, fmax(TOLERANCE, tw_conform_tolerance(dtype)));
    ck_assert_uint_gt(tw_test_launch_count(gradient_op), 0);
}

/* ---- Softmax and cross-entropy ---- */

START_TEST(softmax_agrees)
{
    tw_dtype dtype = floats[_i / 2];
    tw_softmax_attributes attributes = {.logarithm = _i % 2};
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < 20; trial++) {
        tw_shape shape = trial == 0 ? TW_SHAPE(11, 1031) : tw_conform_shape(&random, 1, 3);
        int axis = trial == 0 ? 1 : (int)tw_test_integer(&random, 0, shape.rank - 1);
        tw_value *x = tw_conform_input(graph, &random, dtype, shape, -6, 6);
        tw_value *y = attributes.logarithm ? tw_log_softmax(x, axis) : tw_softmax(x, axis);
        if (dtype == TW_F32) {
            tw_sweep_add_with_gradients(&random, y, &x, 1);
            continue;
        }
        /* The devices might round y apart, so the gradient reads an input in its place. */
        tw_value *inputs[] = {tw_conform_input(graph, &random, dtype, shape, -2, 0),
                              tw_sweep_input(graph, &random, dtype, shape)};
        tw_graph_add_result(y);
        tw_graph_add_result(tw_graph_apply_one(graph, &tw_op_softmax_gradient, inputs, 2,
                                               &attributes, sizeof attributes));
    }
    assert_both_launched(graph, dtype, TW_OP_SOFTMAX, TW_OP_SOFTMAX_GRADIENT);
}
END_TEST

static const double hard_logits[][3] = {
    {1e4, 1e4 - 1, -1e4}, {-INFINITY, 0, 1}, {-3e38, -3e38, -3e38},
    {1, NAN, 2},          {INFINITY, 0, 1},  {-INFINITY, -INFINITY, -INFINITY},
};

static tw_value *hard_logits_input(tw_graph *graph)
{
    return tw_test_input(graph, TW_F32, TW_SHAPE(TW_COUNT_OF(hard_logits), 3),
                         (const double *)hard_logits);
}

START_TEST(softmax_takes_extreme_rows)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = hard_logits_input(graph);
    tw_graph_add_result(tw_softmax(x, 1));
    tw_graph_add_result(tw_log_softmax(x, 1));
    tw_sweep_assert_with_nans(graph, TW_OP_SOFTMAX, TOLERANCE);
}
END_TEST

START_TEST(cross_entropy_agrees)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < 20; trial++) {
        tw_shape shape = trial == 0 ? TW_SHAPE(11, 1031) : tw_conform_shape(&random, 2, 2);
        tw_value *logits = tw_conform_input(graph, &random, floats[_i], shape, -6, 6);
        tw_value *labels = tw_conform_input(graph, &random, TW_I64, TW_SHAPE(shape.dims[0]), -1,
                                            (double)shape.dims[1]);
        tw_sweep_add_with_gradients(&random, tw_cross_entropy(logits, labels), &logits, 1);
    }
    assert_both_launched(graph, floats[_i], TW_OP_CROSS_ENTROPY, TW_OP_CROSS_ENTROPY_GRADIENT);
}
END_TEST

START_TEST(cross_entropy_ignores_whatever_an_ignored_row_holds)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *logits = hard_logits_input(graph);
    tw_value *labels = tw_test_input(graph, TW_I64, TW_SHAPE(TW_COUNT_OF(hard_logits)),
                                     (double[]){-100, 1, 3, -1, 1e30, -1e30});
    tw_sweep_add_with_gradients(&random, tw_cross_entropy(logits, labels), &logits, 1);
    assert_both_launched(graph, TW_F32, TW_OP_CROSS_ENTROPY, TW_OP_CROSS_ENTROPY_GRADIENT);
}
END_TEST

START_TEST(cross_entropy_spreads_nans)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *logits = tw_narrow(hard_logits_input(graph), 0, 3, 3);
    tw_value *labels = tw_test_input(graph, TW_I64, TW_SHAPE(3), (double[]){0, 1, 2});
    tw_sweep_add_with_gradients(&random, tw_cross_entropy(logits, labels), &logits, 1);
    tw_sweep_assert_with_nans(graph, TW_OP_CROSS_ENTROPY, TOLERANCE);
}
END_TEST

/* ---- GELU ---- */

START_TEST(gelu_agrees)
{
    tw_dtype dtype = floats[_i / 2];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < 20; trial++) {
        tw_shape shape = trial == 0 ? TW_SHAPE(11, 1031) : tw_conform_shape(&random, 0, 3);
        tw_value *x = tw_conform_input(graph, &random, dtype, shape, -6, 6);
        tw_sweep_add_with_gradients(&random, tw_gelu(x, _i % 2), &x, 1);
    }
    assert_both_launched(graph, dtype, TW_OP_GELU, TW_OP_GELU_GRADIENT);
}
END_TEST

START_TEST(gelu_takes_extremes)
{
    static const double extremes[] = {0,   -0.0, 0x1p-140, 13,    -13, 14,       -14,
                                      1e9, -1e9, 3e38,     -3e38, NAN, INFINITY, -INFINITY};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(TW_COUNT_OF(extremes)), extremes);
    tw_sweep_add_with_gradients(&random, tw_gelu(x, _i), &x, 1);
    tw_sweep_assert_with_nans(graph, TW_OP_GELU_GRADIENT, tw_conform_tolerance(TW_F32));
}
END_TEST

/* ---- Dropout ---- */

START_TEST(dropout_keeps_the_reference_elements)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *key = tw_test_input(graph, TW_I64, TW_SCALAR_SHAPE, (double[]){-0x1.234p50});
    for (int trial = 0; trial < 12; trial++) {
        tw_shape shape = trial == 0 ? TW_SHAPE(13, 1001) : tw_conform_shape(&random, 0, 3);
        tw_value *x = tw_conform_input(graph, &random, floats[_i], shape, 1, 2);
        tw_graph_add_result(tw_dropout(x, key, trial, tw_test_real(&random, 0.05, 0.95)));
    }
    tw_graph_add_result(tw_dropout(hard_logits_input(graph), key, 0, 0.5));
    tw_sweep_assert_with_nans(graph, TW_OP_DROPOUT, tw_conform_tolerance(floats[_i]));
}
END_TEST

/* ---- Optimizers ---- */

static const tw_sgd_attributes sgds[] = {{0, 0, 0}, {0, 0.1, 0}, {0.9, 0, 0}, {0.9, 0.1, 1}};
static const tw_adam_attributes adams[] = {
    {0.9, 0.999, 1e-8, 0, TW_ADAM_DECAY_GRADIENT, true},
    {0.8, 0.9, 1e-2, 0.1, TW_ADAM_DECAY_GRADIENT, true},
    {0.9, 0.999, 1e-8, 0.1, TW_ADAM_DECAY_WEIGHTS, true},
    {0.8, 0.9, 1e-2, 0.1, TW_ADAM_DECAY_WEIGHTS, false},
    {0.8, 0.9, 1e-2, 0.5, TW_ADAM_DECAY_UPDATED_WEIGHTS, true},
    {0.8, 0.9, 1e-2, 0, TW_ADAM_DECAY_UPDATED_WEIGHTS, false},
};
static const tw_lamb_attributes lambs[] = {
    {0.9, 0.999, 1e-6, 0, 0, INFINITY, false},
    {0.8, 0.9, 1e-2, 0.1, 0.7, 1.2, true},
};

enum {
    SGDS = TW_COUNT_OF(sgds),
    FIRST_LAMB = SGDS + TW_COUNT_OF(adams),
    OPTIMIZERS = FIRST_LAMB + TW_COUNT_OF(lambs),
    PARAMETERS = 7,
};

/* The odd parameters are computed, so that their new values may replace them. */
static tw_update random_update(tw_graph *graph, tw_test_random *random, int parameter)
{
    tw_shape shape = parameter == 3 ? TW_SHAPE(23003) : tw_conform_shape(random, 0, 3);
    tw_value *operands[1 + TW_MAX_OPTIMIZER_STATES];
    for (size_t i = 0; i < TW_COUNT_OF(operands); i++) {
        operands[i] = tw_conform_input(graph, random, TW_F32, shape, 0.01, 1);
        if (parameter % 2)
            operands[i] = tw_sqrt(operands[i]);
    }
    return (tw_update){
        tw_sweep_input(graph, random, TW_F32, shape), operands[0], {operands[1], operands[2]}};
}

START_TEST(optimizers_agree_with_the_gate_open_and_closed)
{
    int optimizer = _i / 2;
    bool is_open = _i % 2;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_update_scalars scalars = {
        .gate = tw_test_input(graph, TW_BOOL, TW_SCALAR_SHAPE, (double[]){is_open}),
        .learning_rate = tw_test_input(graph, TW_F32, TW_SCALAR_SHAPE, (double[]){0.1}),
        .gradient_scale =
            tw_test_input(graph, TW_F32, TW_SCALAR_SHAPE, (double[]){is_open ? 0.5 : NAN}),
        .step = tw_test_input(graph, TW_I64, TW_SCALAR_SHAPE, (double[]){3}),
    };
    tw_update updates[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        updates[i] = random_update(graph, &random, i);
    /* LAMB treats a zero weight and a zero direction apart. */
    updates[0].weights = tw_zeros_like(updates[0].weights);
    updates[2].gradient = updates[2].states[0] = tw_zeros_like(updates[2].gradient);

    int states = TW_MAX_OPTIMIZER_STATES;
    if (optimizer < SGDS) {
        tw_sgd(&scalars, &sgds[optimizer], updates, PARAMETERS);
        states = sgds[optimizer].momentum != 0;
    } else if (optimizer < FIRST_LAMB) {
        tw_adam(&scalars, &adams[optimizer - SGDS], updates, PARAMETERS);
    } else {
        tw_lamb(&scalars, &lambs[optimizer - FIRST_LAMB], updates, PARAMETERS);
    }
    for (int i = 0; i < PARAMETERS; i++) {
        tw_graph_add_result(updates[i].weights);
        for (int state = 0; state < states; state++)
            tw_graph_add_result(updates[i].states[state]);
    }
    tw_sweep_assert(graph, updates[0].weights->producer->op->name, is_open ? TOLERANCE : 0);
}
END_TEST

/* Left alone, a velocity with this momentum would come to rest among the subnormals. */
START_TEST(fading_states_become_zero_and_later_kernels_keep_subnormals)
{
    tw_graph *graph = tw_test_graph();
    tw_value *tiny = tw_test_input(graph, TW_F32, TW_SCALAR_SHAPE, (double[]){0x1p-126});
    tw_value *one = tw_test_input(graph, TW_F32, TW_SCALAR_SHAPE, (double[]){1});
    tw_update_scalars scalars = {tw_cast(one, TW_BOOL), one, one, tw_cast(one, TW_I64)};
    tw_update update = {tw_zeros_like(one), one, {tiny}};
    tw_sgd(&scalars, &(tw_sgd_attributes){.momentum = 0.9}, &update, 1);
    tw_graph_add_result(tw_scale(tw_multiply(update.weights, tiny), 0.5));
    tw_graph_add_result(update.states[0]);

    const tw_tensor *results = tw_test_run(graph, "cpu");
    tw_test_assert_elements(&results[0], (double[]){0x1p-127}, 1, 0);
#ifdef __x86_64__
    tw_test_assert_elements(&results[1], (double[]){0}, 1, 0);
#endif
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(gradient_norm_agrees)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *gradients[PARAMETERS];
    for (size_t i = 0; i < PARAMETERS; i++) {
        tw_shape shape = i == PARAMETERS - 1 ? TW_SHAPE(70001) : tw_conform_shape(&random, 0, 3);
        gradients[i] = tw_sweep_input(graph, &random, TW_F32, i == 0 ? TW_SHAPE(0) : shape);
        tw_graph_add_result(tw_gradient_norm(graph, gradients, i + 1));
    }
    tw_value *logits = hard_logits_input(graph);
    for (int64_t row = 0; row < logits->shape.dims[0]; row++) {
        gradients[0] = tw_narrow(logits, 0, row, 1);
        tw_graph_add_result(tw_gradient_norm(graph, gradients, 2));
    }
    tw_sweep_assert_with_nans(graph, TW_OP_GRADIENT_NORM, TOLERANCE);
}
END_TEST

START_TEST(doubles_run_as_primitives)
{
    tw_test_random random = {1};
    tw_value *x = tw_sweep_input(tw_test_graph(), &random, TW_F64, TW_SHAPE(5, 9));
    tw_sweep_assert_value(tw_softmax(x, 1), TW_OP_REDUCE, tw_conform_tolerance(TW_F64));
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_SOFTMAX), 0);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_composites");
    TCase *rows = tw_test_case(suite, "rows");
    tcase_add_loop_test(rows, softmax_agrees, 0, 2 * TW_COUNT_OF(floats));
    tcase_add_test(rows, softmax_takes_extreme_rows);
    tcase_add_loop_test(rows, cross_entropy_agrees, 0, TW_COUNT_OF(floats));
    tcase_add_test(rows, cross_entropy_ignores_whatever_an_ignored_row_holds);
    tcase_add_test(rows, cross_entropy_spreads_nans);
    tcase_add_test(rows, doubles_run_as_primitives);

    TCase *tiles = tw_test_case(suite, "tiles");
    tcase_add_loop_test(tiles, gelu_agrees, 0, 2 * TW_COUNT_OF(floats));
    tcase_add_loop_test(tiles, gelu_takes_extremes, 0, 2);
    tcase_add_loop_test(tiles, dropout_keeps_the_reference_elements, 0, TW_COUNT_OF(floats));

    TCase *update = tw_test_case(suite, "optimizers");
    tcase_add_loop_test(update, optimizers_agree_with_the_gate_open_and_closed, 0, 2 * OPTIMIZERS);
    tcase_add_test(update, fading_states_become_zero_and_later_kernels_keep_subnormals);
    tcase_add_test(update, gradient_norm_agrees);
    return suite;
}
