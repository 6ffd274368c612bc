/* Weights that pass between trainers: as flat buffers, and as files. */
#include "tests/train/calls.h"

enum {
    TRAINER_COUNT = 2,
    TRAINED_COUNT = 6 /* the elements of w and then b */
};

static const char *const devices[] = {"reference", "cpu"};
static const float x[2] = {1, 0.5F};
static const float labels[TRAINER_COUNT][2] = {{9, -9}, {-9, -9}};

/* y = (x w + b) * gain, with gain 2. */
static Onnx__ModelProto *linear_model(void)
{
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_test_model_input(graph, "x", TW_F32, TW_SHAPE(TW_FREE, 2));
    tw_test_initializer(graph, "w", TW_F32, TW_SHAPE(2, 2), (double[]){0.5, -1, 0.25, 2});
    tw_test_initializer(graph, "gain", TW_F32, TW_SHAPE(2), (double[]){2, 2});
    tw_test_initializer(graph, "b", TW_F32, TW_SHAPE(2), NULL);
    tw_test_node(graph, "Gemm", "x w b", "sum");
    tw_test_node(graph, "Mul", "sum gain", "y");
    tw_test_model_output(graph, "y", TW_F32, TW_SHAPE(TW_FREE, 2));
    return model;
}

static tw_trainer *create_trainer(const char *device)
{
    return TW_TEST_TRAINER(linear_model(), "loss", "mse", "freeze", "gain", "learning-rate", "0.1",
                           "device", device);
}

static void assert_computes_with(tw_trainer *trainer, const tw_batch *batch, const float *flat)
{
    const tw_batch *outputs;
    TW_ASSERT_OK(tw_trainer_run(trainer, batch, &outputs));
    const float *y = tw_tensor_data(tw_batch_find(outputs, "y"));
    for (int j = 0; j < 2; j++)
        ck_assert_float_eq_tol(y[j], 2 * (x[0] * flat[j] + x[1] * flat[2 + j] + flat[4 + j]),
                               1e-5F);
}

static void assert_checkpoint_holds(tw_trainer *trainer, const char *device, const char *path,
                                    const float *flat)
{
    TW_ASSERT_OK(tw_trainer_save_checkpoint(trainer, path));
    tw_trainer *resumed = create_trainer(device);
    TW_ASSERT_OK(tw_trainer_load_checkpoint(resumed, path));
    float found[TRAINED_COUNT];
    TW_ASSERT_OK(tw_trainer_get(resumed, TW_WEIGHTS, NULL, found, sizeof found));
    ck_assert_mem_eq(found, flat, sizeof found);
    tw_trainer_destroy(resumed);
}

static void assert_export_holds(tw_trainer *trainer, const float *flat)
{
    const char *path = tw_test_path("saved.onnx");
    TW_ASSERT_OK(tw_trainer_save_model(trainer, path));
    tw_model *saved;
    TW_ASSERT_OK(tw_model_load(tw_test_context(), path, &saved));
    ck_assert_mem_eq(saved->initializers.items[0].tensor.data, flat, 4 * sizeof *flat);
    ck_assert_mem_eq(saved->initializers.items[2].tensor.data, flat + 4, 2 * sizeof *flat);
    tw_model_destroy(saved);
}

START_TEST(averaged_weights_reach_runs_checkpoints_and_exports)
{
    tw_batch *inputs = tw_test_batch();
    tw_batch *examples = tw_test_batch();
    tw_test_put(inputs, "x", TW_F32, TW_SHAPE(1, 2), x);
    tw_test_put(examples, "x", TW_F32, TW_SHAPE(1, 2), x);

    tw_trainer *trainers[TRAINER_COUNT];
    float own[TRAINER_COUNT][TRAINED_COUNT];
    for (int i = 0; i < TRAINER_COUNT; i++) {
        trainers[i] = create_trainer(devices[_i]);
        tw_test_put(examples, "label", TW_F32, TW_SHAPE(1, 2), labels[i]);
        TW_ASSERT_OK(tw_trainer_step(trainers[i], examples, NULL));
        TW_ASSERT_OK(tw_trainer_get(trainers[i], TW_WEIGHTS, NULL, own[i], sizeof own[i]));
        /* A provider may now hold a packed copy of these weights. */
        assert_computes_with(trainers[i], inputs, own[i]);
    }
    ck_assert_float_gt(own[0][0], own[1][0] + 0.1F);

    float mean[TRAINED_COUNT];
    for (int i = 0; i < TRAINED_COUNT; i++)
        mean[i] = (own[0][i] + own[1][i]) / 2;
    for (int i = 0; i < TRAINER_COUNT; i++) {
        TW_ASSERT_OK(tw_trainer_set(trainers[i], TW_WEIGHTS, NULL, mean, sizeof mean));
        assert_computes_with(trainers[i], inputs, mean);
        assert_checkpoint_holds(trainers[i], devices[_i], tw_test_path(i == 0 ? "first" : "second"),
                                mean);
        assert_export_holds(trainers[i], mean);
        tw_trainer_destroy(trainers[i]);
    }
    tw_batch_destroy(inputs);
    tw_batch_destroy(examples);
}
END_TEST

START_TEST(statistics_need_a_trainer_that_standardizes)
{
    const char *path = tw_test_path("weights");
    tw_trainer *source = TW_TEST_TRAINER(linear_model(), "standardize", "true");
    tw_trainer *plain = create_trainer("reference");
    TW_ASSERT_OK(tw_trainer_save_weights(source, path));
    TW_ASSERT_FAILS(tw_trainer_load_weights(plain, path), TW_INVALID_ARGUMENT, "with standardize");
    tw_trainer_destroy(source);
    tw_trainer_destroy(plain);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("averaging");
    TCase *tests = tw_test_case(suite, "averaging");
    tcase_add_loop_test(tests, averaged_weights_reach_runs_checkpoints_and_exports, 0, 2);
    tcase_add_test(tests, statistics_need_a_trainer_that_standardizes);
    return suite;
}
