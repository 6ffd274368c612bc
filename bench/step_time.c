/* The C side of step_overhead.py: times tw_trainer_step on a classifier.
 *
 * Usage: step-time MODEL EXAMPLES FEATURES ROUNDS STEPS
 *
 * Prints a step's mean seconds in the fastest round. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <trainwright/trainwright.h>

#include "failure.h"
#include "timing.h"

static int64_t parse_count(const char *text)
{
    char *end;
    int64_t count = strtoll(text, &end, 10);
    if (count < 1 || *end != '\0')
        fail("each count must be a positive integer");
    return count;
}

static tw_trainer *create_trainer(tw_context *context, const char *path)
{
    tw_model *model;
    tw_options *options;
    tw_trainer *trainer;
    check(tw_model_load(context, path, &model));
    check(tw_options_create(context, &options));
    check(tw_options_set(options, "device", "cpu"));
    check(tw_options_set(options, "threads", "1"));
    check(tw_options_set(options, "loss", "cross-entropy"));
    check(tw_options_set(options, "optimizer", "sgd"));
    check(tw_trainer_create(model, options, &trainer));
    tw_options_destroy(options);
    tw_model_destroy(model);
    return trainer;
}

static double fastest_round(tw_trainer *trainer, const tw_batch *batch, int64_t rounds,
                            int64_t steps)
{
    double fastest = INFINITY;
    for (int64_t i = 0; i < rounds; i++) {
        double loss;
        double start = seconds_now();
        for (int64_t step = 0; step < steps; step++)
            check(tw_trainer_step(trainer, batch, &loss));
        double seconds = seconds_now() - start;
        fastest = seconds < fastest ? seconds : fastest;
    }
    return fastest;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        fail("usage: step-time MODEL EXAMPLES FEATURES ROUNDS STEPS");
    int64_t dims[] = {parse_count(argv[2]), parse_count(argv[3])};
    int64_t rounds = parse_count(argv[4]);
    int64_t steps = parse_count(argv[5]);
    float *x = calloc((size_t)dims[0], (size_t)dims[1] * sizeof *x);
    int64_t *labels = calloc((size_t)dims[0], sizeof *labels);
    if (!x || !labels)
        fail("out of memory");

    tw_context *context;
    tw_batch *batch;
    check(tw_context_create(NULL, &context));
    check(tw_batch_create(context, &batch));
    check(tw_batch_set(batch, "x", TW_F32, 2, dims, x));
    check(tw_batch_set(batch, "label", TW_I64, 1, dims, labels));
    tw_trainer *trainer = create_trainer(context, argv[1]);
    printf("%.9f\n", fastest_round(trainer, batch, rounds, steps) / (double)steps);

    tw_trainer_destroy(trainer);
    tw_batch_destroy(batch);
    tw_context_destroy(context);
    free(labels);
    free(x);
    return EXIT_SUCCESS;
}
