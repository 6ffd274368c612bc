/* The C side of scaling.py: the CPU time of each stage in a model's life.
 *
 * Usage: stage-times train|inspect MODEL FOLDER [OPTION=VALUE...]
 *
 * Prints a line with the name and seconds of each stage, and then one with the peak of resident
 * memory in bytes. Training leaves a checkpoint and a model in FOLDER. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trainwright/trainwright.h>

#include "failure.h"
#include "timing.h"

enum {
    EXAMPLES = 2,
    PATH_BYTES = 4096,
};

static void end_stage(const char *name)
{
    static double started;
    double now = cpu_seconds_now();
    printf("%s %.6f\n", name, now - started);
    started = now;
}

/* getrusage would count the peak of the process that started this one too. */
static void print_peak_memory(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        fail("cannot open /proc/self/status");
    static const char key[] = "VmHWM:";
    char line[256];
    while (fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0)
            printf("peak %lld\n", 1024 * strtoll(line + strlen(key), NULL, 10));
    fclose(status);
}

static tw_options *parse_options(tw_context *context, char **words)
{
    tw_options *options;
    check(tw_options_create(context, &options));
    for (; *words; words++) {
        char *sign = strchr(*words, '=');
        if (!sign)
            fail("expected OPTION=VALUE");
        *sign = '\0';
        check(tw_options_set(options, *words, sign + 1));
    }
    return options;
}

/* Every tensor of the batch is zeros, of which the models of scaling.py need only a few. */
static tw_batch *create_batch(tw_context *context, const tw_trainer *trainer)
{
    static const double zeros[1024];
    tw_batch *batch;
    check(tw_batch_create(context, &batch));
    const tw_tensor *input;
    for (size_t i = 0; (input = tw_trainer_input(trainer, i)); i++) {
        int rank = tw_tensor_rank(input);
        int64_t dims[TW_MAX_RANK];
        size_t count = 1;
        for (int axis = 0; axis < rank; axis++) {
            int64_t size = tw_tensor_dims(input)[axis];
            dims[axis] = size == TW_FREE ? EXAMPLES : size;
            count *= (size_t)dims[axis];
        }
        if (count > sizeof zeros / sizeof *zeros)
            fail("an input is too large");
        check(
            tw_batch_set(batch, tw_tensor_name(input), tw_tensor_dtype(input), rank, dims, zeros));
    }
    return batch;
}

static void train(tw_context *context, tw_model *model, const tw_options *options,
                  const char *folder)
{
    tw_trainer *trainer;
    check(tw_trainer_create(model, options, &trainer));
    end_stage("create");

    tw_batch *batch = create_batch(context, trainer);
    check(tw_trainer_prepare(trainer, batch));
    end_stage("plan");

    while (tw_trainer_attempt_count(trainer) == 0)
        check(tw_trainer_step(trainer, batch, NULL));
    if (tw_trainer_update_count(trainer) == 0)
        fail("the update was skipped");
    end_stage("step");

    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/checkpoint", folder);
    check(tw_trainer_save_checkpoint(trainer, path));
    check(tw_trainer_load_checkpoint(trainer, path));
    end_stage("checkpoint");

    snprintf(path, sizeof path, "%s/trained.onnx", folder);
    check(tw_trainer_save_model(trainer, path));
    end_stage("export");

    tw_batch_destroy(batch);
    tw_trainer_destroy(trainer);
}

static void inspect(tw_model *model, const tw_options *options)
{
    tw_report *report;
    check(tw_report_model(model, options, &report));
    if (!strstr(tw_report_json(report), "\"training\""))
        fail("inspecting gave no training plan");
    end_stage("plan");
    tw_report_destroy(report);
}

int main(int argc, char **argv)
{
    if (argc < 4 || (strcmp(argv[1], "train") != 0 && strcmp(argv[1], "inspect") != 0))
        fail("usage: stage-times train|inspect MODEL FOLDER [OPTION=VALUE...]");
    tw_context *context;
    check(tw_context_create(NULL, &context));
    tw_options *options = parse_options(context, argv + 4);
    end_stage("start");

    tw_model *model;
    check(tw_model_load(context, argv[2], &model));
    end_stage("load");

    if (strcmp(argv[1], "train") == 0)
        train(context, model, options, argv[3]);
    else
        inspect(model, options);
    print_peak_memory();

    tw_model_destroy(model);
    tw_options_destroy(options);
    tw_context_destroy(context);
    return EXIT_SUCCESS;
}
