/* The NCCL plugin through its table, on the stand-ins. The ranks are threads, each with its GPU. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collectives/cases/collective_cases.h"
#include "core/ranks/collectives_plugin.h"
#include "tests/cuda/device_numbers.h"

#define OK TW_GPU_OK

enum {
    MOST_RANKS = 3,
    COUNT = 4
};

static const double PATIENT_SECONDS = 60, HASTY_SECONDS = 0.5;
/* The plugin's own bound on ending a hasty communicator, and what a busy host may add. */
static const double ENDING_SECONDS = 2 + 8;

static tw_collectives plugin;

typedef struct world_id {
    char bytes[TW_WORLD_ID_BYTES];
} world_id;

typedef struct rank {
    int32_t number, size;
    world_id patient_id, hasty_id;
    int variant;
} rank;

static void load_plugin(void)
{
    setenv("TW_STAND_IN_GPUS", "6", 1);
    TW_ASSERT_OK(tw_collectives_open(tw_test_arena(), "nccl", &plugin));
}

static world_id make_id(void)
{
    world_id id;
    tw_message error;
    ck_assert_msg(plugin.make_id(&id, &error) == TW_OK, "%s", error.text);
    return id;
}

static tw_code try_opening(const world_id *id, int32_t number, int32_t size, size_t gpu,
                           double seconds, tw_test_subject *out_subject, tw_message *out_error)
{
    tw_communicator_config config = {sizeof config, TW_BY_ID, id, number, size, gpu, seconds};
    *out_subject = (tw_test_subject){.plugin = &plugin};
    return plugin.open(&config, &out_subject->communicator, &out_subject->rank, &out_subject->size,
                       out_error);
}

static tw_test_subject open_subject(const world_id *id, int32_t number, int32_t size, size_t gpu,
                                    double seconds)
{
    tw_test_subject subject;
    tw_message error;
    tw_code code = try_opening(id, number, size, gpu, seconds, &subject, &error);
    ck_assert_msg(code == TW_OK, "%s", error.text);
    return subject;
}

static tw_communicator *open_alone(double seconds)
{
    world_id id = make_id();
    return open_subject(&id, 0, 1, 0, seconds).communicator;
}

static void run_ranks(int32_t size, void *(*body)(void *), int variant)
{
    rank ranks[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    rank common = {
        .size = size, .patient_id = make_id(), .hasty_id = make_id(), .variant = variant};
    for (int32_t number = 0; number < size; number++) {
        ranks[number] = common;
        ranks[number].number = number;
        ck_assert_int_eq(pthread_create(&threads[number], NULL, body, &ranks[number]), 0);
    }
    for (int32_t number = 0; number < size; number++)
        pthread_join(threads[number], NULL);
}

static void expect_nothing_left(void)
{
    ck_assert_uint_eq(tw_stand_in_count().live_objects, 0);
    ck_assert_uint_eq(tw_stand_in_count().abandoned, 0);
}

static void expect_failure(tw_code code, const tw_message *error, const char *text)
{
    ck_assert_msg(code == TW_COMMUNICATION_ERROR && strstr(error->text, text), "code %d: %s", code,
                  error->text);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* ---- Between ranks ---- */

static void *check_collectives(void *argument)
{
    const rank *own = argument;
    tw_test_subject subject =
        open_subject(&own->patient_id, own->number, own->size, own->number, PATIENT_SECONDS);
    tw_message fault;
    ck_assert_msg(tw_test_check_collectives(&subject, &fault), "%s", fault.text);
    plugin.close(subject.communicator);
    return NULL;
}

/* test_nccl.py runs the cases on the GPU's memory too, with processes. */
START_TEST(it_conforms_with_the_hosts_memory)
{
    run_ranks(2, check_collectives, 0);
    ck_assert_uint_eq(tw_stand_in_count().complaints, 0);
    ck_assert_uint_eq(tw_stand_in_count_calls("ncclCommDestroy"),
                      tw_stand_in_count_calls("ncclCommInitRankConfig"));
    expect_nothing_left();
}
END_TEST

/* The ranks meet on further GPUs, since a call that is stuck holds up all of its GPU's. */
static void *check_deadline(void *argument)
{
    const rank *own = argument;
    tw_test_subject patient = open_subject(&own->patient_id, own->number, own->size,
                                           MOST_RANKS + own->number, PATIENT_SECONDS);
    tw_test_subject hasty =
        open_subject(&own->hasty_id, own->number, own->size, own->number, HASTY_SECONDS);
    tw_message fault;
    ck_assert_msg(
        tw_test_check_deadline(&patient, hasty.communicator, HASTY_SECONDS, own->variant, &fault),
        "%s", fault.text);
    plugin.close(patient.communicator);
    return NULL;
}

START_TEST(it_keeps_deadlines)
{
    run_ranks(MOST_RANKS, check_deadline, _i);
    ck_assert_uint_eq(tw_stand_in_count().complaints, 0);
    expect_nothing_left();
}
END_TEST

static void *close_only_the_first(void *argument)
{
    const rank *own = argument;
    tw_test_subject subject =
        open_subject(&own->hasty_id, own->number, own->size, own->number, HASTY_SECONDS);
    if (own->number == 0)
        plugin.close(subject.communicator);
    return NULL;
}

START_TEST(closing_does_not_depend_on_the_other_ranks)
{
    double start = now();
    run_ranks(2, close_only_the_first, 0);
    ck_assert_double_lt(now() - start, ENDING_SECONDS);
    const size_t context_and_stream = 2;
    ck_assert_uint_eq(tw_stand_in_count().live_objects, context_and_stream);
    ck_assert_uint_eq(tw_stand_in_count().complaints, 0);
}
END_TEST

START_TEST(opening_without_the_other_ranks_ends_in_time)
{
    world_id id = make_id();
    tw_test_subject subject;
    tw_message error;
    expect_failure(try_opening(&id, 0, 2, 0, HASTY_SECONDS, &subject, &error), &error,
                   "within 0.5 s");
    expect_nothing_left();
}
END_TEST

/* ---- One rank, with the GPU's memory ---- */

static tw_collective sum_on_gpu(void)
{
    tw_gpu_open();
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return (tw_collective){
        .struct_size = sizeof(tw_collective),
        .kind = TW_ALL_REDUCE,
        .dtype = TW_F32,
        .count = COUNT,
        .source = tw_gpu_upload(TW_NUMBER_F32, TW_NUMBERS(1, 2, 3, 4)),
        .target = tw_gpu_allocate(COUNT * sizeof(float)),
        .is_on_device = true,
        .stream = (tw_stream *)stream,
    };
}

static tw_operation *start_and_join(tw_communicator *communicator, const tw_collective *call)
{
    tw_operation *operation;
    tw_message error;
    ck_assert_msg(plugin.start(communicator, call, &operation, &error) == TW_OK, "%s", error.text);
    ck_assert_msg(plugin.join(operation, &error) == TW_OK, "%s", error.text);
    return operation;
}

START_TEST(a_steady_call_neither_waits_nor_allocates)
{
    tw_collective call = sum_on_gpu();
    tw_communicator *communicator = open_alone(PATIENT_SECONDS);
    tw_message error;
    ck_assert_int_eq(plugin.finish(start_and_join(communicator, &call), &error), TW_OK);

    tw_stand_in_counts before = tw_stand_in_count();
    size_t polls = tw_stand_in_count_calls("cuEventQuery");
    tw_operation *operation = start_and_join(communicator, &call);
    ck_assert_uint_eq(tw_stand_in_count_calls("cuEventQuery"), polls);
    ck_assert_int_eq(plugin.finish(operation, &error), TW_OK);
    ck_assert_uint_eq(tw_stand_in_count().host_waits, before.host_waits);
    ck_assert_uint_eq(tw_stand_in_count().live_objects, before.live_objects);
    TW_GPU_EXPECT(TW_NUMBER_F32, call.target, 1, 2, 3, 4);
    plugin.close(communicator);
}
END_TEST

START_TEST(an_unknown_kind_or_a_sum_of_bytes_is_unsupported)
{
    tw_collective call = sum_on_gpu();
    tw_communicator *communicator = open_alone(PATIENT_SECONDS);
    call.kind = _i ? TW_SEND_RECEIVE + 1 : call.kind;
    call.dtype = _i ? call.dtype : TW_U8;
    tw_operation *operation;
    tw_message error;
    ck_assert_int_eq(plugin.start(communicator, &call, &operation, &error), TW_UNSUPPORTED);
    ck_assert(plugin.abort(communicator));
}
END_TEST

/* The call that is waited for is behind the one that fails, and is aborted before it. */
START_TEST(an_asynchronous_error_ends_the_wait_for_any_communicator_of_the_gpu)
{
    setenv("TW_STAND_IN_NCCL_ERROR_AT", "1", 1);
    tw_collective call = sum_on_gpu();
    tw_communicator *failing = open_alone(PATIENT_SECONDS), *behind = open_alone(PATIENT_SECONDS);
    start_and_join(failing, &call);
    tw_message error;
    expect_failure(plugin.finish(start_and_join(behind, &call), &error), &error,
                   "a test has asked");
    ck_assert(plugin.abort(behind));
    ck_assert(plugin.abort(failing));
    OK(cuStreamSynchronize((CUstream)call.stream));

    tw_communicator *fresh = open_alone(PATIENT_SECONDS);
    ck_assert_int_eq(plugin.finish(start_and_join(fresh, &call), &error), TW_OK);
    TW_GPU_EXPECT(TW_NUMBER_F32, call.target, 1, 2, 3, 4);
    plugin.close(fresh);
}
END_TEST

START_TEST(an_abort_that_hangs_is_left_behind_and_reported)
{
    setenv("TW_STAND_IN_NCCL_SILENT_AT", "1", 1);
    setenv("TW_STAND_IN_NCCL_ABORT_HANGS", "1", 1);
    tw_collective call = sum_on_gpu();
    tw_communicator *stuck = open_alone(HASTY_SECONDS), *idle = open_alone(HASTY_SECONDS);
    tw_message error;
    expect_failure(plugin.finish(start_and_join(stuck, &call), &error), &error, "not answered");

    double start = now();
    ck_assert(!plugin.abort(_i ? stuck : idle));
    ck_assert(!plugin.abort(_i ? idle : stuck));
    ck_assert_double_lt(now() - start, ENDING_SECONDS);
    world_id id = make_id();
    tw_test_subject subject;
    expect_failure(try_opening(&id, 0, 1, 0, HASTY_SECONDS, &subject, &error), &error, "restart");
}
END_TEST

/* ---- Each call fails in turn ---- */

static tw_code gather_alone(tw_message *out_error)
{
    world_id id;
    tw_test_subject subject;
    tw_code code = plugin.make_id(&id, out_error);
    if (code == TW_OK)
        code = try_opening(&id, 0, 1, 0, HASTY_SECONDS, &subject, out_error);
    if (code != TW_OK)
        return code;
    char source = 'x', target = 0;
    tw_collective call = {sizeof call, TW_ALL_GATHER, TW_U8, 1, &source, .target = &target};
    tw_operation *operation;
    code = plugin.start(subject.communicator, &call, &operation, out_error);
    if (code == TW_OK)
        code = plugin.finish(operation, out_error);
    ck_assert_int_eq(target, code == TW_OK ? source : 0);
    ck_assert(plugin.abort(subject.communicator));
    return code;
}

/* The calls whose failures can be reported. */
static const char *const FALLIBLE[] = {
    "nccl",           "cuDevicePrimaryCtxRetain",
    "cuCtxGetStream", "cuStreamCreate",
    "cuMemHostAlloc", "cuMemAlloc",
    "cuEventCreate",  "cuEventRecord",
    "cuEventQuery",   "cuMemcpy",
};

START_TEST(a_failed_call_is_reported_and_leaks_nothing)
{
    for (size_t n = 1;; n++) {
        tw_stand_in_fail_call(FALLIBLE[_i], n, CUDA_ERROR_UNKNOWN);
        tw_message error = {""};
        tw_code code = gather_alone(&error);
        expect_nothing_left();
        if (!tw_stand_in_failed_call()) {
            ck_assert_msg(code == TW_OK && n > 1, "%s", error.text);
            break;
        }
        ck_assert_msg(code != TW_OK && error.text[0], "%s", tw_stand_in_failed_call());
    }
    ck_assert_uint_eq(tw_stand_in_count().complaints, 0);
}
END_TEST

START_TEST(an_old_nccl_is_unavailable)
{
    setenv("TW_STAND_IN_NCCL_VERSION", "21304", 1);
    tw_message detail;
    TW_ASSERT_FAILS(tw_collectives_probe(&plugin, &detail), TW_UNAVAILABLE,
                    "is NCCL 2.13; install NCCL 2.14 or later");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cuda_nccl");
    TCase *tests = tw_test_case(suite, "plugin");
    tcase_add_checked_fixture(tests, load_plugin, NULL);
    tcase_add_test(tests, it_conforms_with_the_hosts_memory);
    tcase_add_loop_test(tests, it_keeps_deadlines, 0, TW_TEST_STALL_COUNT);
    tcase_add_test(tests, closing_does_not_depend_on_the_other_ranks);
    tcase_add_test(tests, opening_without_the_other_ranks_ends_in_time);
    tcase_add_test(tests, a_steady_call_neither_waits_nor_allocates);
    tcase_add_loop_test(tests, an_unknown_kind_or_a_sum_of_bytes_is_unsupported, 0, 2);
    tcase_add_test(tests, an_asynchronous_error_ends_the_wait_for_any_communicator_of_the_gpu);
    tcase_add_loop_test(tests, an_abort_that_hangs_is_left_behind_and_reported, 0, 2);
    tcase_add_loop_test(tests, a_failed_call_is_reported_and_leaks_nothing, 0,
                        TW_COUNT_OF(FALLIBLE));
    tcase_add_test(tests, an_old_nccl_is_unavailable);
    return suite;
}
