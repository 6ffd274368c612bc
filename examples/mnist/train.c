/* Trains a classifier on MNIST for one epoch, tests it and saves it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <trainwright/trainwright.h>

/* The library returns its errors; what to do about them is the application's choice. */
static void check(tw_status status)
{
    if (status) {
        fprintf(stderr, "error: %s\n", tw_status_message(status));
        tw_status_destroy(status);
        exit(EXIT_FAILURE);
    }
}

static tw_trainer *create_trainer(tw_context *context, const char *model_path)
{
    tw_model *model;
    check(tw_model_load(context, model_path, &model));

    /* Options have the names of the command's flags. The loss adds the input "label". */
    tw_options *options;
    check(tw_options_create(context, &options));
    check(tw_options_set(options, "normalize", "0.1307,0.3081"));
    check(tw_options_set(options, "loss", "cross-entropy"));
    check(tw_options_set(options, "optimizer", "sgd"));
    check(tw_options_set(options, "learning-rate", "0.01"));
    check(tw_options_set(options, "batch-size", "20"));
    check(tw_options_set(options, "epochs", "1"));

    /* The trainer keeps what it needs of both. */
    tw_trainer *trainer;
    check(tw_trainer_create(model, options, &trainer));
    tw_options_destroy(options);
    tw_model_destroy(model);
    return trainer;
}

/* part is "train" or "t10k". Each array is named after the input that it feeds. */
static tw_dataset *load_data(tw_context *context, const char *folder, const char *part)
{
    tw_dataset *data;
    check(tw_dataset_create(context, &data));

    char source[2 * FILENAME_MAX];
    snprintf(source, sizeof source, "input=%s/%s-images-idx3-ubyte.gz", folder, part);
    check(tw_dataset_add(data, source));
    snprintf(source, sizeof source, "label=%s/%s-labels-idx1-ubyte.gz", folder, part);
    check(tw_dataset_add(data, source));
    return data;
}

static bool print_progress(void *user_data, const tw_progress *progress)
{
    FILE *stream = user_data;
    if (progress->event == TW_EVENT_UPDATE && progress->step % 500 == 0)
        fprintf(stream, "step %" PRId64 ": loss %.4f\n", progress->step, progress->loss);
    if (progress->test)
        fprintf(stream, "test accuracy: %.2f%%\n", 100 * progress->test->accuracy);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: mnist-example MODEL.onnx MNIST_FOLDER TRAINED.onnx\n", stderr);
        return EXIT_FAILURE;
    }
    const char *model_path = argv[1];
    const char *folder = argv[2];
    const char *trained_path = argv[3];

    tw_context *context;
    check(tw_context_create(NULL, &context));
    tw_trainer *trainer = create_trainer(context, model_path);
    tw_dataset *train_data = load_data(context, folder, "train");
    tw_dataset *test_data = load_data(context, folder, "t10k");

    check(tw_trainer_fit(trainer, train_data, test_data, print_progress, stdout));
    check(tw_trainer_save_model(trainer, trained_path));

    tw_dataset_destroy(test_data);
    tw_dataset_destroy(train_data);
    tw_trainer_destroy(trainer);
    tw_context_destroy(context);
    return EXIT_SUCCESS;
}
