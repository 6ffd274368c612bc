/* Two trainers on two threads give the bits that each gives alone. scripts/sanitize-threads runs
 * the case "reference" under ThreadSanitizer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/endurance/inputs.h"
#include "tests/endurance/job.h"
#include "tests/endurance/outputs.h"
#include "tests/support/suite.h"

enum {
    WORKER_COUNT = 2,
    LONGEST_ARGUMENT = 64,
};

static const struct {
    const char *data;
    bool shares; /* the context, the model and the data set */
} variants[] = {
    {"train.npz", false},
    {"train.csv", false},
    {"train.npz", true},
    {"train.csv", true},
};

typedef struct worker {
    int number;
    const char *data;
    const tw_job *shared; /* NULL if it loads for itself */
    tw_job job;
    pthread_barrier_t *start; /* NULL if it works alone */

    tw_status status;
    uint64_t state;
    double loss;
} worker;

/* A call whose argument ends with the worker's number. */
static tw_status call_own(worker *self, tw_action *action, const char *argument)
{
    char numbered[LONGEST_ARGUMENT];
    snprintf(numbered, sizeof numbered, "%s%d", argument, self->number);
    return action(&self->job, numbered);
}

static tw_status load(tw_job *job, const char *data)
{
    TW_TRY(tw_job_load_model(job, "model.onnx"));
    return tw_job_add_data(job, data);
}

static tw_status set_up(worker *self)
{
    tw_job *job = &self->job;
    if (self->shared)
        *job = *self->shared;
    else
        TW_TRY(load(job, self->data));
    TW_TRY(tw_job_configure(job, "options.json"));
    TW_TRY(tw_job_set(job, "threads=2"));
    TW_TRY(tw_job_set(job, "epochs=4"));
    TW_TRY(call_own(self, tw_job_set, "seed="));
    TW_TRY(call_own(self, tw_job_set, "log-csv=out/log.csv-"));
    TW_TRY(call_own(self, tw_job_set, "checkpoint-dir=out/series-"));
    return tw_job_create_trainer(job, NULL);
}

static tw_status train(worker *self)
{
    tw_job *job = &self->job;
    TW_TRY(set_up(self));
    TW_TRY(tw_job_fit(job, NULL));
    TW_TRY(call_own(self, tw_job_save_checkpoint, "out/checkpoint-"));
    TW_TRY(tw_job_create_trainer(job, NULL));
    TW_TRY(call_own(self, tw_job_load_checkpoint, "out/checkpoint-"));
    for (int step = 0; step < 4; step++)
        TW_TRY(tw_job_step(job, "40"));
    TW_TRY(tw_job_evaluate(job, NULL));
    TW_TRY(call_own(self, tw_job_save_weights, "out/weights-"));
    return call_own(self, tw_job_save_model, "out/model-");
}

static void *work(void *argument)
{
    worker *self = argument;
    if (self->start)
        pthread_barrier_wait(self->start);
    self->status = train(self);
    self->state = tw_job_state(&self->job);
    self->loss = self->job.loss;
    if (self->shared) {
        self->job.context = NULL;
        self->job.model = NULL;
        self->job.data = NULL;
    }
    tw_job_end(&self->job);
    return NULL;
}

static void work_together(worker *workers)
{
    pthread_barrier_t start;
    pthread_t threads[WORKER_COUNT];
    ck_assert_int_eq(pthread_barrier_init(&start, NULL, WORKER_COUNT), 0);
    for (int i = 0; i < WORKER_COUNT; i++) {
        workers[i].start = &start;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKER_COUNT; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    pthread_barrier_destroy(&start);
}

/* The threads go first, so that they also meet in whatever is done once in a process. */
static void compare_with_solo(const char *device, int64_t width, int variant)
{
    static tw_outputs files, solo_files;
    tw_inputs_create(width);
    const char *data = variants[variant].data;
    tw_job shared = {.device = device};
    if (variants[variant].shares)
        TW_ASSERT_OK(load(&shared, data));

    worker workers[WORKER_COUNT];
    for (int i = 0; i < WORKER_COUNT; i++)
        workers[i] = (worker){i, data, shared.context ? &shared : NULL, {.device = device}};
    work_together(workers);
    tw_job_end(&shared);
    tw_outputs_read("out", &files);
    tw_outputs_clear("out");

    for (int i = 0; i < WORKER_COUNT; i++) {
        worker solo = {i, data, NULL, {.device = device}};
        work(&solo);
        TW_ASSERT_OK(workers[i].status);
        TW_ASSERT_OK(solo.status);
        ck_assert_uint_eq(workers[i].state, solo.state);
        ck_assert_double_eq(workers[i].loss, solo.loss);
    }
    ck_assert_uint_ne(workers[0].state, workers[1].state);
    tw_outputs_read("out", &solo_files);
    ck_assert_uint_eq(files.count, solo_files.count);
    for (size_t i = 0; i < files.count; i++)
        ck_assert_msg(tw_outputs_hold(&solo_files, &files.files[i]), "%s differs",
                      files.files[i].path);
}

START_TEST(two_trainers_on_the_reference_device_give_their_solo_results)
{
    compare_with_solo("reference", TW_NARROW, _i);
}
END_TEST

START_TEST(two_trainers_on_the_cpu_give_their_solo_results)
{
    compare_with_solo("cpu", TW_WIDE, _i);
}
END_TEST

Suite *tw_test_suite(void)
{
    /* Without a zone, each of libzip's calls of mktime replaces a string in the C library, under a
     * lock that ThreadSanitizer cannot see. */
    setenv("TZ", "UTC0", 1);
    Suite *suite = suite_create("threads");
    tcase_add_loop_test(tw_test_case(suite, "reference"),
                        two_trainers_on_the_reference_device_give_their_solo_results, 0,
                        TW_COUNT_OF(variants));
    tcase_add_loop_test(tw_test_case(suite, "cpu"), two_trainers_on_the_cpu_give_their_solo_results,
                        0, TW_COUNT_OF(variants));
    return suite;
}
