/* Gives a sequence model one batch at changing lengths.
 *
 * Usage: changing-lengths {plan|train} MODEL DATA PRECISION COUNT
 *
 * plan prints the seconds that each of COUNT new lengths takes to plan. train takes COUNT steps of
 * random lengths, and prints the resident bytes after each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <trainwright/trainwright.h>

#include "failure.h"
#include "timing.h"

enum {
    SHORTEST_LENGTH = 4,
    MOST_EXAMPLES = 64
};

typedef struct workload {
    tw_trainer *trainer;
    tw_loader *loader;
    const tw_batch *whole; /* the loader's */
    int64_t whole_length;
    tw_batch *shortened;
} workload;

static tw_trainer *create_trainer(tw_context *context, const char *path, const char *precision)
{
    tw_model *model;
    tw_options *options;
    tw_trainer *trainer;
    check(tw_model_load(context, path, &model));
    check(tw_options_create(context, &options));
    check(tw_options_set(options, "device", "cpu"));
    check(tw_options_set(options, "precision", precision));
    check(tw_trainer_create(model, options, &trainer));
    tw_options_destroy(options);
    tw_model_destroy(model);
    return trainer;
}

static void load_batch(workload *run, tw_context *context, const char *path)
{
    tw_dataset *data;
    check(tw_dataset_create(context, &data));
    check(tw_dataset_add(data, path));
    check(tw_trainer_create_loader(run->trainer, data, &run->loader));
    tw_dataset_destroy(data);

    int64_t examples[MOST_EXAMPLES];
    int64_t count = 0;
    for (; count < tw_loader_example_count(run->loader) && count < MOST_EXAMPLES; count++)
        examples[count] = count;
    check(tw_loader_gather(run->loader, examples, count, &run->whole));

    const tw_tensor *first = tw_batch_at(run->whole, 0);
    if (tw_tensor_rank(first) != 2 || tw_tensor_dims(first)[1] < SHORTEST_LENGTH)
        fail("the model's first input holds no sequences");
    run->whole_length = tw_tensor_dims(first)[1];
}

/* Reads the start of each matrix as one with shorter rows, which is as good as any random data. */
static const tw_batch *shorten(const workload *run, int64_t length)
{
    for (size_t i = 0; i < tw_batch_count(run->whole); i++) {
        const tw_tensor *tensor = tw_batch_at(run->whole, i);
        int rank = tw_tensor_rank(tensor);
        const int64_t *dims = tw_tensor_dims(tensor);
        const int64_t shorter[] = {dims[0], length};
        check(tw_batch_set(run->shortened, tw_tensor_name(tensor), tw_tensor_dtype(tensor), rank,
                           rank == 2 ? shorter : dims, tw_tensor_data(tensor)));
    }
    return run->shortened;
}

static long resident_bytes(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        fail("cannot read /proc/self/statm");
    fclose(file);
    const char *second_field = line + strcspn(line, " ");
    return strtol(second_field, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void plan_lengths(const workload *run, long count)
{
    if (run->whole_length - count < SHORTEST_LENGTH)
        fail("the data has too few lengths");
    check(tw_trainer_prepare(run->trainer, run->whole));
    for (long i = 1; i <= count; i++) {
        const tw_batch *batch = shorten(run, run->whole_length - i);
        double start = seconds_now();
        check(tw_trainer_prepare(run->trainer, batch));
        printf("%f\n", seconds_now() - start);
    }
}

static void train_on_lengths(const workload *run, long count)
{
    for (long i = 0; i < count; i++) {
        int64_t length = SHORTEST_LENGTH + random() % (run->whole_length - SHORTEST_LENGTH + 1);
        check(tw_trainer_step(run->trainer, shorten(run, length), NULL));
        printf("%ld\n", resident_bytes());
    }
}

int main(int argc, char **argv)
{
    if (argc != 6)
        fail("usage: changing-lengths {plan|train} MODEL DATA PRECISION COUNT");
    tw_context *context;
    check(tw_context_create(NULL, &context));
    workload run = {.trainer = create_trainer(context, argv[2], argv[4])};
    load_batch(&run, context, argv[3]);
    check(tw_batch_create(context, &run.shortened));

    long count = strtol(argv[5], NULL, 10);
    if (strcmp(argv[1], "plan") == 0)
        plan_lengths(&run, count);
    else
        train_on_lengths(&run, count);

    tw_batch_destroy(run.shortened);
    tw_loader_destroy(run.loader);
    tw_trainer_destroy(run.trainer);
    tw_context_destroy(context);
    return EXIT_SUCCESS;
}
