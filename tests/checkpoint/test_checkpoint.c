/* Checkpoints through the library. The command's tests cover the training loop. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "core/checkpoint/folder.h"
#include "core/checkpoint/series.h"
#include "core/train/trainer.h"
#include "tests/support/faults.h"
#include "tests/support/models.h"

/* y = x w + b, with b frozen. */
static tw_status create_trainer(tw_context *context, tw_trainer **out_trainer)
{
    Onnx__ModelProto *proto = tw_test_model(17);
    tw_test_model_input(proto->graph, "x", TW_F32, TW_SHAPE(1, 1));
    tw_test_initializer(proto->graph, "w", TW_F32, TW_SHAPE(1, 1), (double[]){3});
    tw_test_initializer(proto->graph, "b", TW_F32, TW_SHAPE(1), (double[]){4});
    tw_test_node(proto->graph, "Gemm", "x w b", "y");
    tw_test_model_output(proto->graph, "y", TW_F32, TW_SHAPE(1, 1));
    ProtobufCBinaryData bytes = tw_test_model_bytes(proto);

    tw_options *options;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    TW_ASSERT_OK(tw_options_set(options, "loss", "mse"));
    TW_ASSERT_OK(tw_options_set(options, "freeze", "b"));
    TW_ASSERT_OK(tw_options_set(options, "device", "reference"));
    tw_model *model;
    *out_trainer = NULL;
    tw_status status = tw_model_load_memory(context, bytes.data, bytes.len, &model);
    if (!status)
        status = tw_trainer_create(model, options, out_trainer);
    tw_model_destroy(model);
    tw_options_destroy(options);
    return status;
}

static void step(tw_trainer *trainer)
{
    static const float one = 1;
    tw_batch *batch;
    TW_ASSERT_OK(tw_batch_create(tw_test_context(), &batch));
    TW_ASSERT_OK(tw_batch_set(batch, "x", TW_F32, 2, (int64_t[]){1, 1}, &one));
    TW_ASSERT_OK(tw_batch_set(batch, "label", TW_F32, 2, (int64_t[]){1, 1}, &one));
    TW_ASSERT_OK(tw_trainer_step(trainer, batch, NULL));
    tw_batch_destroy(batch);
}

static float weight(tw_trainer *trainer, const char *name)
{
    float value;
    TW_ASSERT_OK(tw_trainer_get(trainer, TW_WEIGHTS, name, &value, sizeof value));
    return value;
}

/* One that has made an update, with a rate that needs every digit, and has been saved. */
static tw_trainer *saved_trainer(const char *path)
{
    tw_trainer *trainer;
    TW_ASSERT_OK(create_trainer(tw_test_context(), &trainer));
    TW_ASSERT_OK(tw_trainer_set_learning_rate(trainer, nextafter(0.3, 1)));
    step(trainer);
    TW_ASSERT_OK(tw_trainer_save_checkpoint(trainer, path));
    return trainer;
}

START_TEST(loading_takes_a_trainer_back)
{
    const char *path = tw_test_path("saved/");
    tw_trainer *trainer = saved_trainer(path);
    tw_counters saved = trainer->counters;
    step(trainer);
    float expected = weight(trainer, "w");

    TW_ASSERT_OK(tw_trainer_set(trainer, TW_WEIGHTS, "b", &expected, sizeof expected));
    TW_ASSERT_OK(tw_trainer_set_learning_rate(trainer, 1));
    step(trainer);
    TW_ASSERT_OK(tw_trainer_load_checkpoint(trainer, path));
    ck_assert_mem_eq(&trainer->counters, &saved, sizeof saved);
    ck_assert_float_eq(weight(trainer, "b"), 4);
    step(trainer);
    ck_assert_float_eq(weight(trainer, "w"), expected);
    tw_trainer_destroy(trainer);
}
END_TEST

START_TEST(misuse_is_refused)
{
    const char *path = tw_test_path("saved");
    const char *other = tw_test_path("other");
    tw_trainer *trainer = saved_trainer(path);
    TW_ASSERT_FAILS(tw_trainer_save_checkpoint(trainer, path), TW_INVALID_ARGUMENT, "exists");
    TW_ASSERT_FAILS(tw_trainer_load_checkpoint(trainer, other), TW_NOT_FOUND, "other");
    TW_ASSERT_OK(tw_trainer_set(trainer, TW_GRADIENTS, "w", &(float){1}, sizeof(float)));
    TW_ASSERT_FAILS(tw_trainer_save_checkpoint(trainer, other), TW_INVALID_ARGUMENT, "under way");
    TW_ASSERT_FAILS(tw_trainer_load_checkpoint(trainer, path), TW_INVALID_ARGUMENT, "under way");
    tw_trainer_destroy(trainer);
}
END_TEST

static void flip_bit(FILE *file, long offset)
{
    fseek(file, offset, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, offset, SEEK_SET);
    fputc(byte ^ (1 << offset % 8), file);
    ck_assert_int_eq(fflush(file), 0);
}

static const char *const files[] = {"saved/manifest.json", "saved/weights.safetensors",
                                    "saved/optimizer.safetensors"};

START_TEST(damage_to_any_byte_is_found_and_changes_nothing)
{
    const char *path = tw_test_path("saved");
    tw_trainer *trainer = saved_trainer(path);
    step(trainer);
    float before = weight(trainer, "w");

    FILE *file = fopen(tw_test_path(files[_i]), "r+e");
    ck_assert_ptr_nonnull(file);
    fseek(file, 0, SEEK_END);
    for (long offset = ftell(file) - 1; offset >= 0; offset--) {
        flip_bit(file, offset);
        TW_ASSERT_FAILS(tw_trainer_load_checkpoint(trainer, path), TW_INVALID_DATA, "is damaged");
        flip_bit(file, offset);
    }
    fclose(file);
    ck_assert_float_eq(weight(trainer, "w"), before);
    ck_assert_int_eq(trainer->counters.updates, 2);
    tw_trainer_destroy(trainer);
}
END_TEST

static tw_status load_and_save(tw_trainer *trainer, tw_series *series)
{
    TW_TRY(tw_trainer_load_checkpoint(trainer, tw_test_path("saved")));
    TW_TRY(tw_trainer_save_weights(trainer, tw_test_path("weights")));
    TW_TRY(tw_trainer_load_weights(trainer, tw_test_path("weights")));

    TW_TRY(tw_series_open(series, trainer->arena.context, tw_test_path("run")));
    int64_t next = series->steps.count > 0 ? series->steps.items[series->steps.count - 1] + 1 : 1;
    const char *path = tw_series_path(series, next, tw_test_arena());
    tw_status status = tw_trainer_save_checkpoint(trainer, path);
    ck_assert_int_eq(access(path, F_OK) == 0, !status);
    ck_assert_int_ne(access(tw_arena_format(tw_test_arena(), "%s" TW_PARTIAL_SUFFIX, path), F_OK),
                     0);
    return status ? status : tw_series_add(series, next, 1, &series->arena);
}

static tw_status use_checkpoints(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_trainer *trainer;
    TW_TRY(create_trainer(context, &trainer));
    tw_series series = {0};
    tw_status status = load_and_save(trainer, &series);
    tw_series_close(&series);
    tw_trainer_destroy(trainer);
    return status;
}

START_TEST(any_allocation_may_fail)
{
    tw_trainer_destroy(saved_trainer(tw_test_path("saved")));
    tw_test_sweep_allocations(use_checkpoints, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("checkpoint");
    TCase *tests = tw_test_case(suite, "checkpoints");
    tcase_add_test(tests, loading_takes_a_trainer_back);
    tcase_add_test(tests, misuse_is_refused);
    tcase_add_loop_test(tests, damage_to_any_byte_is_found_and_changes_nothing, 0,
                        TW_COUNT_OF(files));
    tcase_add_test(tests, any_allocation_may_fail);
    return suite;
}
