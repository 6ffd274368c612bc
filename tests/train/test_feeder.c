/* Feeding a trainer from a token file. The command's tests cover the windows' contents. */
#include "core/train/feeder.h"
#include "tests/support/faults.h"
#include "tests/support/models.h"

enum {
    VOCABULARY = 4,
    TOKEN_COUNT = 16
};

typedef struct job {
    ProtobufCBinaryData model;
    const char *token_path;
    tw_status (*use)(tw_trainer *trainer, const tw_dataset *data);
} job;

/* Its feeds are input_ids, attention_mask and label. */
static ProtobufCBinaryData decoder(void)
{
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_test_model_input(graph, "input_ids", TW_I64, TW_SHAPE(TW_FREE, 3));
    tw_test_model_input(graph, "attention_mask", TW_I64, TW_SHAPE(TW_FREE, 3));
    tw_test_initializer(graph, "table", TW_F32, TW_SHAPE(VOCABULARY, VOCABULARY), NULL);
    tw_test_node(graph, "Identity", "input_ids", "ids");
    tw_test_node(graph, "Gather", "table ids", "logits");
    tw_test_model_output(graph, "logits", TW_F32, TW_SHAPE(TW_FREE, 3, VOCABULARY));
    return tw_test_model_bytes(model);
}

static const char *write_tokens(void)
{
    uint16_t tokens[TOKEN_COUNT];
    for (int i = 0; i < TOKEN_COUNT; i++)
        tokens[i] = (uint16_t)(i % VOCABULARY);
    return tw_test_write_file("tokens.bin", tokens, sizeof tokens);
}

static tw_status create_trainer(tw_context *context, const job *self, tw_trainer **out_trainer)
{
    static const char *const settings[][2] = {
        {"loss", "cross-entropy"},
        {"device", "reference"},
        {"batch-size", "2"},
        {"gradient-accumulation-steps", "2"},
    };
    tw_model *model = NULL;
    tw_options *options;
    TW_TRY(tw_options_create(context, &options));
    tw_status status = tw_model_load_memory(context, self->model.data, self->model.len, &model);
    for (size_t i = 0; i < TW_COUNT_OF(settings) && !status; i++)
        status = tw_options_set(options, settings[i][0], settings[i][1]);
    if (!status)
        status = tw_trainer_create(model, options, out_trainer);
    tw_options_destroy(options);
    tw_model_destroy(model);
    return status;
}

static tw_status run_job(tw_context *context, void *user_data)
{
    const job *self = user_data;
    tw_trainer *trainer = NULL;
    tw_dataset *data;
    TW_TRY(tw_dataset_create(context, &data));
    tw_status status = tw_dataset_add(data, self->token_path);
    if (!status)
        status = create_trainer(context, self, &trainer);
    if (!status)
        status = self->use(trainer, data);
    tw_trainer_destroy(trainer);
    tw_dataset_destroy(data);
    return status;
}

static tw_status load_windows(tw_trainer *trainer, const tw_dataset *data)
{
    tw_loader *loader;
    TW_TRY(tw_trainer_create_loader(trainer, data, &loader));
    ck_assert_int_eq(tw_loader_example_count(loader), 5);
    tw_loader_destroy(loader);
    return NULL;
}

START_TEST(cutting_windows_survives_running_out_of_memory)
{
    tw_test_sweep_allocations(run_job, &(job){decoder(), write_tokens(), load_windows});
}
END_TEST

static tw_status gather_for_counting(tw_trainer *trainer, const tw_dataset *data)
{
    tw_feeder feeder;
    TW_ASSERT_OK(tw_feeder_open(&feeder, trainer, TW_STEP_ACCUMULATE, data));
    ck_assert_mem_eq(feeder.counted_feeds, ((bool[]){false, false, true}), 3 * sizeof(bool));

    const tw_batch *batch;
    const int64_t labels[] = {3, 0, 1, 2, 3, 0};
    TW_ASSERT_OK(tw_feeder_gather_counted(&feeder, 1, &batch));
    ck_assert_mem_eq(tw_batch_find(batch, "label")->data, labels, sizeof labels);
    tw_feeder_close(&feeder);
    return NULL;
}

START_TEST(counting_gathers_only_the_labels)
{
    TW_ASSERT_OK(
        run_job(tw_test_context(), &(job){decoder(), write_tokens(), gather_for_counting}));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("feeder");
    TCase *tokens = tw_test_case(suite, "tokens");
    tcase_add_test(tokens, cutting_windows_survives_running_out_of_memory);
    tcase_add_test(tokens, counting_gathers_only_the_labels);
    return suite;
}
