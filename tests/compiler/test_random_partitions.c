/* Random models on random mock devices. */
#include <string.h>

#include "core/device/reference.h"
#include "tests/compiler/checked_plans.h"
#include "tests/compiler/mock_devices.h"
#include "tests/compiler/toy.h"
#include "tests/support/graphs.h"

#define LAYER_COUNT 8

static tw_value *random_layer(tw_test_random *random, tw_value *a, tw_value *b)
{
    switch (tw_test_integer(random, 0, 6)) {
    case 0:
        return tw_matmul(a, tw_swap_axes(b, 0, 1));
    case 1:
        return tw_multiply(tw_unary(TW_EW_TANH, a), b);
    case 2:
        return tw_add(tw_softmax(a, 1), b);
    case 3: /* a view that needs a copy */
        return tw_add(tw_reshape(tw_reshape(tw_swap_axes(a, 0, 1), TW_SHAPE(2, 8)), a->shape), b);
    case 4:
        return tw_concat((tw_value *[]){tw_narrow(a, 1, 1, 3), tw_narrow(b, 1, 0, 1)}, 2, 1);
    case 5:
        return tw_subtract(tw_gelu(a, false), b);
    default:
        return tw_add(a, tw_broadcast(tw_reduce_all(TW_REDUCE_MAX, b), a->shape));
    }
}

/* A chain of layers, each of which also reads a parameter or any earlier value. */
static void build_random_model(tw_toy *built, uint64_t seed)
{
    tw_test_random random = {seed};
    tw_toy_create_parameters(built);
    tw_toy_start_graph(built);
    tw_value *values[TW_TOY_PARAMETER_COUNT + 1 + LAYER_COUNT];
    memcpy(values, built->weights, sizeof built->weights);
    values[TW_TOY_PARAMETER_COUNT] = built->x;
    for (int64_t layer = 0; layer < LAYER_COUNT; layer++) {
        int64_t last = TW_TOY_PARAMETER_COUNT + layer;
        int64_t other = layer < TW_TOY_PARAMETER_COUNT ? layer : tw_test_integer(&random, 0, last);
        values[last + 1] = random_layer(&random, values[last], values[other]);
    }
    tw_toy_add_training(built, values[TW_TOY_PARAMETER_COUNT + LAYER_COUNT],
                        seed % 5 == 0 ? TW_TOY_PARAMETER_COUNT : 1);
}

/* The last takes every primitive. */
static void open_random_mocks(tw_devices *devices, uint64_t seed)
{
    tw_open_mocks(devices, (const char *[]){"", "", ""}, TW_MOCK_COUNT);
    tw_mocks[0].seed = 2 * seed;
    tw_mocks[1].seed = 2 * seed + 1;
}

static void assert_same_weights(const tw_toy *found, const tw_toy *expected)
{
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i++) {
        const tw_toy_parameter *placed = &found->parameters[i];
        double elements[TW_TOY_SIDE * TW_TOY_SIDE], wanted[TW_TOY_SIDE * TW_TOY_SIDE];
        TW_ASSERT_OK(tw_variable_read(&placed->weights, elements));
        TW_ASSERT_OK(tw_variable_read(&expected->parameters[i].weights, wanted));
        tw_tensor weights = {.dtype = TW_F64, .shape = placed->weights.shape, .data = elements};
        tw_test_assert_elements(&weights, wanted, TW_COUNT_OF(wanted), 1e-10);
        ck_assert_mem_ne(elements, placed->initial, sizeof elements);
        tw_toy_assert_home(placed, placed->weights.device);
    }
}

/* Returns how many devices had work. */
static size_t compare_with_reference(uint64_t seed)
{
    tw_devices devices, reference;
    open_random_mocks(&devices, seed);
    TW_ASSERT_OK(tw_test_open_devices(&reference, "reference"));
    tw_toy mixed, plain;
    build_random_model(&mixed, seed);
    build_random_model(&plain, seed);

    tw_compile_options options = {.keeps_islands = seed % 2, .recompute = seed % 3 == 0};
    tw_plan *plan = tw_checked_plan(mixed.graph, &devices, options);
    tw_plan *expected = tw_checked_plan(plain.graph, &reference, (tw_compile_options){0});
    const void *const *inputs = &mixed.x->data;
    TW_ASSERT_OK(tw_plan_run(plan, inputs));
    TW_ASSERT_OK(tw_plan_run_segments(plan, inputs, TW_FORWARD, TW_FORWARD));
    TW_ASSERT_OK(tw_plan_run_segments(plan, (const void *[]){NULL}, TW_BACKWARD, TW_UPDATE));
    for (int step = 0; step < 2; step++)
        TW_ASSERT_OK(tw_plan_run(expected, inputs));
    for (size_t i = 0; i < expected->results.count; i++)
        tw_test_assert_close(&plan->results.items[i], &expected->results.items[i], 1e-10);
    assert_same_weights(&mixed, &plain);

    size_t busy_count = 0;
    for (int device = 0; device < TW_MOCK_COUNT; device++)
        busy_count += tw_count_launches(plan, "transfer", device) > 0;
    tw_toy_release_parameters(&mixed);
    tw_toy_release_parameters(&plain);
    tw_finish(plan, &devices, mixed.graph);
    tw_finish(expected, &reference, plain.graph);
    return busy_count;
}

START_TEST(random_models_on_three_devices_train_like_the_reference)
{
    const size_t seed_count = 15;
    size_t fully_mixed = 0;
    for (uint64_t seed = 1; seed <= seed_count; seed++)
        fully_mixed += compare_with_reference(seed) == TW_MOCK_COUNT;
    ck_assert_uint_ge(fully_mixed, seed_count / 2);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("random_partitions");
    TCase *tests = tw_test_case(suite, "random_partitions");
    tcase_add_test(tests, random_models_on_three_devices_train_like_the_reference);
    return suite;
}
