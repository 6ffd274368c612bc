/* Memory stays flat over many trainers, and over many steps of one. */
#include <stdio.h>

#include "core/step/step_cache.h"
#include "tests/endurance/heap.h"
#include "tests/endurance/inputs.h"
#include "tests/endurance/job.h"
#include "tests/endurance/outputs.h"
#include "tests/endurance/resources.h"
#include "tests/support/faults.h"

enum {
    CYCLES = 500,
    WARM_UP_CYCLES = 5,
    FIT_INTERVAL = 50,
    STEPS = 20000,
    SHAPE_COUNT = 68,
    ROUNDS = 4, /* through all shapes */
    WARM_UP_ROUNDS = 1,
    STEPS_PER_SHAPE = STEPS / ROUNDS / SHAPE_COUNT + 1,
    /* malloc rounds a size up by more if it reuses a block. A leak of the smallest block in each
     * cycle, plan or step would exceed this. */
    HEAP_SLACK_BYTES = 4096,
    RESIDENT_SLACK_BYTES = 1 << 20,
};

_Static_assert(SHAPE_COUNT > TW_CACHED_STEP_COUNT, "the shapes must overflow the cache of plans");

static const char *const devices[] = {"reference", "cpu"};

static const tw_call setting_up[] = {
    {tw_job_load_all, "train.npz"},
    {tw_job_create_trainer},
    {0},
};

static void assert_flat(tw_resources early)
{
    tw_resources late = tw_resources_measure();
    ck_assert_uint_le(late.heap_bytes, early.heap_bytes + HEAP_SLACK_BYTES);
    ck_assert_uint_eq(late.descriptors, early.descriptors);
    ck_assert_uint_eq(late.mapped_files, early.mapped_files);
    ck_assert_uint_le(late.threads, early.threads);
    if (TW_IS_SANITIZED)
        return;
    ck_assert_uint_le(late.resident_bytes, early.resident_bytes + RESIDENT_SLACK_BYTES);
    ck_assert_uint_le(late.mappings, early.mappings);
}

/* On the cpu, the wide model takes oneDNN's matmuls for large batches and its own for small. */
static tw_job start_job(int device)
{
    tw_inputs_create(device == 0 ? TW_NARROW : TW_WIDE);
    return (tw_job){.device = devices[device]};
}

static void cycle(tw_job *job, int number)
{
    static const tw_call fitting[] = {
        {tw_job_fit},
        {tw_job_save_checkpoint, "out/checkpoint"},
        {tw_job_load_checkpoint, "out/checkpoint"},
        {tw_job_save_model, "out/model.onnx"},
        {0},
    };
    TW_ASSERT_OK(tw_job_run(job, setting_up));
    if (number % FIT_INTERVAL == 0) {
        TW_ASSERT_OK(tw_job_run(job, fitting));
        tw_outputs_clear("out");
    }
    TW_ASSERT_OK(tw_job_step(job, job->device == devices[0] ? "4" : "40"));
    tw_job_end(job);
}

START_TEST(trainers_come_and_go_without_a_trace)
{
    tw_job job = start_job(_i);
    int number = 0;
    while (number < WARM_UP_CYCLES)
        cycle(&job, number++);
    tw_resources early = tw_resources_measure();
    while (number < WARM_UP_CYCLES + (TW_IS_SANITIZED ? WARM_UP_CYCLES : CYCLES))
        cycle(&job, number++);
    assert_flat(early);
}
END_TEST

static tw_status train_on_all_shapes(tw_job *job)
{
    static const tw_call interlude[] = {
        {tw_job_evaluate},
        {tw_job_evaluate_batch, "5"},
        {tw_job_save_checkpoint, "out/checkpoint"},
        {tw_job_load_checkpoint, "out/checkpoint"},
        {0},
    };
    static const char *const small_sizes[] = {"2", "3"};
    for (int size = 2; size < 2 + SHAPE_COUNT; size++) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", size);
        /* Most steps are small, to save time. */
        for (int step = 0; step < STEPS_PER_SHAPE; step++)
            TW_TRY(tw_job_step(job, step < 2 ? digits : small_sizes[step % 2]));
        if (size % 20 == 0) {
            TW_TRY(tw_job_run(job, interlude));
            tw_outputs_clear("out");
        }
    }
    return NULL;
}

START_TEST(steps_of_changing_shapes_hold_memory_flat)
{
    tw_job job = start_job(_i);
    TW_ASSERT_OK(tw_job_run(&job, setting_up));
    tw_resources early = {0};
    for (int round = 0; round < ROUNDS; round++) {
        if (round == WARM_UP_ROUNDS)
            early = tw_resources_measure();
        TW_ASSERT_OK(train_on_all_shapes(&job));
    }
    assert_flat(early);
    ck_assert_int_ge(tw_trainer_update_count(job.trainer), STEPS);
    tw_job_end(&job);
}
END_TEST

START_TEST(steady_steps_and_evaluations_allocate_nothing)
{
    static const tw_call steady[] = {{tw_job_step, "4"}, {tw_job_evaluate_batch, "4"}, {0}};
    tw_job job = start_job(_i);
    TW_ASSERT_OK(tw_job_run(&job, setting_up));
    TW_ASSERT_OK(tw_job_run(&job, steady));
    size_t before = tw_heap_request_count();
    tw_status status = tw_job_run(&job, steady);
    size_t requests = tw_heap_request_count() - before;
    TW_ASSERT_OK(status);
    ck_assert_uint_eq(requests, 0);
    tw_job_end(&job);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("long runs");
    const int count = TW_COUNT_OF(devices);
    tcase_add_loop_test(tw_test_case(suite, "cycles"), trainers_come_and_go_without_a_trace, 0,
                        count);
    TCase *steps = tw_test_case(suite, "steps");
    /* Its sanitized form is slow, and can show only part of this. */
    if (!TW_IS_SANITIZED || tw_test_is_large())
        tcase_add_loop_test(steps, steps_of_changing_shapes_hold_memory_flat, 0, count);
    tcase_add_loop_test(steps, steady_steps_and_evaluations_allocate_nothing, 0, count);
    return suite;
}
