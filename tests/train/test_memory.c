/* Recomputation, the memory limit, large weights and the profile, through the library's own calls.
 */
#include <string.h>

#include "core/train/memory.h"
#include "tests/support/faults.h"
#include "tests/train/calls.h"

enum {
    DEPTH = 9,
    WIDTH = 2,
    EXAMPLES = 128,
    ELEMENTS = EXAMPLES * WIDTH
};

static double x[ELEMENTS];

/* Applies x = tanh(x w) again and again. */
static Onnx__ModelProto *chain(void)
{
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_arena *arena = tw_test_arena();
    tw_test_model_input(graph, "x0", TW_F64, TW_SHAPE(TW_FREE, WIDTH));
    tw_test_initializer(graph, "w", TW_F64, TW_SHAPE(WIDTH, WIDTH), (double[]){1, -0.5, 0.25, 1});
    const char *output = "x0";
    for (int i = 1; i <= DEPTH; i++) {
        const char *product = tw_arena_format(arena, "product%d", i);
        tw_test_node(graph, "MatMul", tw_arena_format(arena, "%s w", output), product);
        output = tw_arena_format(arena, "x%d", i);
        tw_test_node(graph, "Tanh", product, output);
    }
    tw_test_model_output(graph, output, TW_F64, TW_SHAPE(TW_FREE, WIDTH));
    return model;
}

static tw_batch *examples(void)
{
    for (int i = 0; i < ELEMENTS; i++)
        x[i] = (double)i / ELEMENTS;
    tw_batch *batch = tw_test_batch();
    tw_test_put(batch, "x0", TW_F64, TW_SHAPE(EXAMPLES, WIDTH), x);
    tw_test_put(batch, "label", TW_F64, TW_SHAPE(EXAMPLES, WIDTH), x);
    return batch;
}

/* Returns the bytes of the arenas. */
static int64_t differentiate_around_a_run(const char *recompute, double *out_gradient)
{
    tw_trainer *trainer = TW_TEST_TRAINER(chain(), "loss", "mse", "recompute", recompute);
    tw_batch *batch = examples();
    const tw_batch *outputs;
    TW_ASSERT_OK(tw_trainer_forward(trainer, batch, NULL, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_run(trainer, batch, &outputs));
    TW_ASSERT_OK(tw_trainer_backward(trainer, NULL, NULL));
    TW_ASSERT_OK(
        tw_trainer_get(trainer, TW_GRADIENTS, "w", out_gradient, sizeof(double[WIDTH][WIDTH])));

    int64_t arenas = tw_memory_need_on(trainer, 0).arenas;
    tw_batch_destroy(batch);
    tw_trainer_destroy(trainer);
    return arenas;
}

START_TEST(a_split_step_recomputes_the_same_gradient)
{
    double kept[WIDTH * WIDTH];
    double recomputed[WIDTH * WIDTH];
    int64_t usual_bytes = differentiate_around_a_run("false", kept);
    ck_assert_int_lt(differentiate_around_a_run("true", recomputed), usual_bytes);
    ck_assert(kept[0] != 0);
    ck_assert_mem_eq(kept, recomputed, sizeof kept);
}
END_TEST

START_TEST(the_limit_counts_both_arenas_and_a_refusal_takes_nothing)
{
    tw_batch *batch = examples();
    tw_trainer *trainer = TW_TEST_TRAINER(chain(), "loss", "mse");
    TW_ASSERT_OK(tw_trainer_forward(trainer, batch, NULL, NULL, NULL));
    const char *limit =
        tw_arena_format(tw_test_arena(), "%lld", (long long)tw_memory_need_on(trainer, 0).total);
    tw_trainer_destroy(trainer);

    trainer = TW_TEST_TRAINER(chain(), "loss", "mse", "memory-limit", limit);
    const tw_batch *outputs;
    TW_ASSERT_OK(tw_trainer_forward(trainer, batch, NULL, NULL, NULL));
    TW_ASSERT_FAILS(tw_trainer_run(trainer, batch, &outputs), TW_OUT_OF_MEMORY, "memory-limit");
    ck_assert_ptr_null(trainer->devices.targets.items[0]->arenas[TW_ARENA_SHARED].memory);
    TW_ASSERT_OK(tw_trainer_backward(trainer, NULL, NULL));
    tw_trainer_destroy(trainer);
    tw_batch_destroy(batch);
}
END_TEST

START_TEST(a_profile_needs_its_option)
{
    tw_trainer *trainer = TW_TEST_TRAINER(chain(), "loss", "mse");
    tw_report *report;
    TW_ASSERT_FAILS(tw_report_profile(trainer, &report), TW_INVALID_ARGUMENT, "profile option");
    tw_trainer_destroy(trainer);
}
END_TEST

typedef struct job {
    ProtobufCBinaryData model;
    tw_options *options;
    tw_batch *batch;
} job;

static tw_status train_and_report(tw_context *context, void *user_data)
{
    const job *work = user_data;
    tw_model *model;
    tw_trainer *trainer = NULL;
    tw_report *report = NULL;
    TW_TRY(tw_model_load_memory(context, work->model.data, work->model.len, &model));
    tw_status status = tw_trainer_create(model, work->options, &trainer);
    for (int i = 0; i < 2 && !status; i++)
        status = tw_trainer_step(trainer, work->batch, NULL);
    if (!status)
        status = tw_report_profile(trainer, &report);
    ck_assert(status || strstr(tw_report_json(report), "\"matmul\""));
    tw_report_destroy(report);
    tw_trainer_destroy(trainer);
    tw_model_destroy(model);
    return status;
}

START_TEST(allocations_may_fail)
{
    const char *const settings[][2] = {
        {"device", "reference"}, {"loss", "mse"},     {"gradient-accumulation-steps", "3"},
        {"recompute", "true"},   {"profile", "true"}, {"memory-limit", "1MiB"},
    };
    job work = {.model = tw_test_model_bytes(chain()), .batch = examples()};
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &work.options));
    for (size_t i = 0; i < TW_COUNT_OF(settings); i++)
        TW_ASSERT_OK(tw_options_set(work.options, settings[i][0], settings[i][1]));
    tw_test_sweep_allocations_with((tw_test_sweep){.sampled = true}, train_and_report, &work);
    tw_options_destroy(work.options);
    tw_batch_destroy(work.batch);
}
END_TEST

/* f32 is copied whole, in pieces that threads share. bf16 is widened a part at a time. */
START_TEST(a_large_weight_reaches_its_device_and_comes_back)
{
    enum {
        COUNT = (1 << 21) + 1025,
        PERIOD = 251 /* of its values, all of which bf16 holds */
    };
    tw_dtype dtype = _i == 0 ? TW_F32 : TW_BF16;
    Onnx__ModelProto *model = tw_test_model(17);
    tw_test_model_input(model->graph, "x", dtype, TW_SHAPE(1));
    void *stored =
        tw_test_initializer(model->graph, "w", dtype, TW_SHAPE(COUNT), NULL)->raw_data.data;
    for (int i = 0; i < COUNT; i++)
        tw_store_real(dtype, stored, i, i % PERIOD);
    tw_test_node(model->graph, "Mul", "x w", "y");
    tw_test_model_output(model->graph, "y", dtype, TW_SHAPE(COUNT));

    tw_trainer *trainer = TW_TEST_TRAINER(model, "device", "cpu", "threads", "3");
    tw_batch *batch = tw_test_batch();
    tw_test_put(batch, "x", dtype, TW_SHAPE(1), &(float){0});
    const tw_batch *outputs;
    TW_ASSERT_OK(tw_trainer_run(trainer, batch, &outputs));
    ck_assert_ptr_nonnull(trainer->state.weights.items[0].variable.memory);

    float *weight = tw_arena_allocate(tw_test_arena(), COUNT, sizeof *weight);
    TW_ASSERT_OK(tw_trainer_get(trainer, TW_WEIGHTS, "w", weight, COUNT * sizeof *weight));
    int matches = 0;
    for (int i = 0; i < COUNT; i++)
        matches += weight[i] == (float)(i % PERIOD);
    ck_assert_int_eq(matches, COUNT);
    tw_batch_destroy(batch);
    tw_trainer_destroy(trainer);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("memory");
    TCase *tests = tw_test_case(suite, "memory");
    tcase_add_test(tests, a_split_step_recomputes_the_same_gradient);
    tcase_add_test(tests, the_limit_counts_both_arenas_and_a_refusal_takes_nothing);
    tcase_add_test(tests, a_profile_needs_its_option);
    tcase_add_test(tests, allocations_may_fail);
    tcase_add_loop_test(tests, a_large_weight_reaches_its_device_and_comes_back, 0, 2);
    return suite;
}
