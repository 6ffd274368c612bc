/* Training on a CSV file, with all that goes with it, while memory runs out. */
#include <string.h>

#include "tests/support/faults.h"
#include "tests/support/models.h"

static const char TABLE[] = "Title\na;b;label\n1,5;2;yes\n3;-4;no\n";

typedef struct job {
    const char *model_path, *data_path, *saved_path, *log_folder;
    tw_model *model;
    tw_options *options;
    tw_dataset *data;
    tw_trainer *trainer;
} job;

static job make_job(void)
{
    Onnx__ModelProto *model = tw_test_model(17);
    tw_test_model_input(model->graph, "x", TW_F32, TW_SHAPE(TW_FREE, 2));
    tw_test_initializer(model->graph, "w", TW_F32, TW_SHAPE(2, 2), (double[]){1, 2, 3, 4});
    tw_test_node(model->graph, "MatMul", "x w", "y");
    tw_test_model_output(model->graph, "y", TW_F32, TW_SHAPE(TW_FREE, 2));
    return (job){.model_path = tw_test_model_file(model, "model.onnx"),
                 .data_path = tw_test_write_file("data.csv", TABLE, strlen(TABLE)),
                 .saved_path = tw_test_path("saved.onnx"),
                 .log_folder = tw_test_path("events")};
}

static tw_status train(tw_context *context, void *user_data)
{
    job *self = user_data;
    const char *const settings[][2] = {
        {"loss", "cross-entropy"},         {"device", "reference"},
        {"standardize", "true"},           {"save-model", self->saved_path},
        {"tensorboard", self->log_folder},
    };
    TW_TRY(tw_options_create(context, &self->options));
    for (size_t i = 0; i < TW_COUNT_OF(settings); i++)
        TW_TRY(tw_options_set(self->options, settings[i][0], settings[i][1]));
    TW_TRY(tw_model_load(context, self->model_path, &self->model));
    TW_TRY(tw_trainer_create(self->model, self->options, &self->trainer));
    TW_TRY(tw_dataset_create(context, &self->data));
    TW_TRY(tw_dataset_add(self->data, self->data_path));
    return tw_trainer_fit(self->trainer, self->data, self->data, NULL, NULL);
}

static void clean_up(void *user_data)
{
    job *self = user_data;
    tw_trainer_destroy(self->trainer);
    tw_dataset_destroy(self->data);
    tw_options_destroy(self->options);
    tw_model_destroy(self->model);
    *self = (job){.model_path = self->model_path,
                  .data_path = self->data_path,
                  .saved_path = self->saved_path,
                  .log_folder = self->log_folder};
}

START_TEST(any_allocation_may_fail)
{
    job self = make_job();
    tw_test_sweep_allocations_with((tw_test_sweep){.sampled = true, .clean_up = clean_up}, train,
                                   &self);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("CSV training");
    tcase_add_test(tw_test_case(suite, "memory"), any_allocation_may_fail);
    return suite;
}
