/* The plugin "threads" passes the conformance cases, and catches each rule that is broken. */
#include <math.h>

#include "collectives/cases/collective_cases.h"
#include "core/ranks/collectives_plugin.h"
#include "tests/ranks/thread_ranks.h"

static const double PATIENT_SECONDS = 60, HASTY_SECONDS = 0.5;

static tw_collectives plugin;

static void load_plugin(void)
{
    TW_ASSERT_OK(tw_collectives_open(tw_test_arena(), tw_test_threads_plugin(), &plugin));
}

static tw_test_subject open_subject(const tw_test_rank *rank, double timeout_seconds)
{
    char own_id[TW_WORLD_ID_BYTES], ids[TW_TEST_MOST_RANKS][TW_WORLD_ID_BYTES];
    tw_message error;
    ck_assert_int_eq(plugin.make_id(own_id, &error), TW_OK);
    TW_ASSERT_OK(tw_world_all_gather(rank->world, own_id, sizeof own_id, ids));

    tw_communicator_config config = {
        sizeof config, TW_BY_ID, ids[0], rank->rank, rank->size, .timeout_seconds = timeout_seconds,
    };
    tw_test_subject subject = {.plugin = &plugin};
    tw_code code =
        plugin.open(&config, &subject.communicator, &subject.rank, &subject.size, &error);
    ck_assert_msg(code == TW_OK, "%s", error.text);
    tw_test_take_tally();
    return subject;
}

/* ---- Conformance ---- */

static void check_collectives(tw_test_rank *rank)
{
    tw_test_subject subject = open_subject(rank, PATIENT_SECONDS);
    tw_message fault;
    ck_assert_msg(tw_test_check_collectives(&subject, &fault), "%s", fault.text);
    plugin.close(subject.communicator);
}

START_TEST(it_conforms)
{
    load_plugin();
    tw_test_run_ranks(_i, check_collectives, NULL);
}
END_TEST

static void check_deadline(tw_test_rank *rank)
{
    tw_test_subject subject = open_subject(rank, PATIENT_SECONDS);
    tw_communicator *hasty = open_subject(rank, HASTY_SECONDS).communicator;
    tw_test_stall stall = *(const tw_test_stall *)rank->data;
    tw_message fault;
    ck_assert_msg(tw_test_check_deadline(&subject, hasty, HASTY_SECONDS, stall, &fault), "%s",
                  fault.text);
    plugin.close(subject.communicator);
}

START_TEST(it_keeps_deadlines)
{
    load_plugin();
    tw_test_run_ranks(3, check_deadline, &(tw_test_stall){_i});
}
END_TEST

/* ---- Strictness ---- */

static tw_collective sum_of(const float *source, float *target)
{
    return (tw_collective){sizeof(tw_collective), TW_ALL_REDUCE, TW_F32, 2, source,
                           .target = target};
}

static void read_too_early(tw_test_rank *rank)
{
    tw_communicator *communicator = open_subject(rank, PATIENT_SECONDS).communicator;
    float values[] = {1, (float)rank->rank};
    tw_collective call = sum_of(values, values);
    tw_operation *operation;
    tw_message error;
    ck_assert_int_eq(plugin.start(communicator, &call, &operation, &error), TW_OK);
    TW_ASSERT_OK(tw_world_agree(rank->world, NULL));
    plugin.progress(communicator);
    ck_assert(isnan(values[0]) && isnan(values[1]));

    ck_assert_int_eq(plugin.finish(operation, &error), TW_OK);
    ck_assert(values[0] == 2 && values[1] == 1);
    tw_test_tally tally = tw_test_take_tally();
    ck_assert_uint_eq(tally.calls[TW_ALL_REDUCE], 1);
    ck_assert_uint_eq(tally.bytes[TW_ALL_REDUCE], sizeof values);
    ck_assert_uint_eq(tally.progress_calls, 1);
    plugin.close(communicator);
}

START_TEST(a_target_is_poison_until_finish)
{
    load_plugin();
    tw_test_run_ranks(2, read_too_early, NULL);
}
END_TEST

typedef enum mistake {
    OTHER_KIND,
    OTHER_TYPE,
    OTHER_COUNT,
    OTHER_ROOT,
    OTHER_COMMUNICATOR,
    OTHER_PARCEL,
    OVERLAP,
    SHARED_TARGET,
    WRITTEN_SOURCE,
    UNFINISHED,
    FOREIGN_GROUP,
    MISTAKE_COUNT,
} mistake;

static const char *const broken_rules[MISTAKE_COUNT] = {
    [OTHER_KIND] = "an all-gather of 2",
    [OTHER_TYPE] = "of type 6",
    [OTHER_COUNT] = "an all-reduce of 1",
    [OTHER_ROOT] = "root 1",
    [OTHER_COMMUNICATOR] = "on communicator",
    [OTHER_PARCEL] = "a parcel of 1",
    [OVERLAP] = "overlaps other memory of its call",
    [SHARED_TARGET] = "overlaps other memory of an operation under way",
    [WRITTEN_SOURCE] = "a source was written",
    [UNFINISHED] = "under way at close",
    [FOREIGN_GROUP] = "the caller among them",
};

/* Rank 1 errs. The call's memory holds four elements. */
static tw_collective spoil(tw_collective call, mistake made, int rank, tw_parcel *parcel)
{
    *parcel = (tw_parcel){call.target, 2 - rank, 1 - rank};
    if (made == OTHER_PARCEL)
        return (tw_collective){sizeof call,
                               TW_SEND_RECEIVE,
                               TW_F32,
                               .sends = parcel,
                               .send_count = rank,
                               .receives = parcel,
                               .receive_count = 1 - rank};
    if (made == OTHER_ROOT) {
        call.kind = TW_BROADCAST;
        call.root = rank;
    }
    if (rank == 0)
        return call;
    call.kind = made == OTHER_KIND ? TW_ALL_GATHER : call.kind;
    call.dtype = made == OTHER_TYPE ? TW_I32 : call.dtype;
    call.count = made == OTHER_COUNT ? 1 : call.count;
    call.source = made == OVERLAP ? (float *)call.target + 1 : call.source;
    return call;
}

static void make_mistake(tw_test_rank *rank)
{
    mistake made = *(const mistake *)rank->data;
    tw_communicator *communicator = open_subject(rank, PATIENT_SECONDS).communicator, *group;
    tw_message error;
    ck_assert_int_eq(plugin.open_group(communicator, (int32_t[]){0, 1}, 2, &group, &error), TW_OK);
    TW_ASSERT_OK(tw_world_agree(rank->world, NULL));

    float source[4] = {0}, target[4];
    tw_parcel parcel;
    tw_collective call = spoil(sum_of(source, target), made, rank->rank, &parcel);
    tw_communicator *used = made == OTHER_COMMUNICATOR && rank->rank == 1 ? communicator : group;
    tw_operation *operation = NULL;
    tw_code code = made == FOREIGN_GROUP
                       ? plugin.open_group(communicator, &parcel.peer, 1, &used, &error)
                       : plugin.start(used, &call, &operation, &error);
    if (made == UNFINISHED) {
        plugin.close(group);
        plugin.abort(communicator);
        return;
    }
    if (made == WRITTEN_SOURCE)
        source[1] = 1;
    if (code == TW_OK)
        code = made == SHARED_TARGET ? plugin.start(communicator, &call, &operation, &error)
                                     : plugin.finish(operation, &error);
    ck_assert_int_eq(code, TW_COMMUNICATION_ERROR);
    plugin.abort(group);
    plugin.abort(communicator);
}

START_TEST(a_broken_rule_is_named)
{
    load_plugin();
    tw_test_launch launch = {.size = 2, .data = &(mistake){_i}, .broken_rule = broken_rules[_i]};
    tw_test_launch_ranks(launch, make_mistake);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("threads_plugin");
    TCase *test_case = tw_test_case(suite, "threads_plugin");
    tcase_add_loop_test(test_case, it_conforms, 1, 5);
    tcase_add_loop_test(test_case, it_keeps_deadlines, 0, TW_TEST_STALL_COUNT);
    tcase_add_test(test_case, a_target_is_poison_until_finish);
    tcase_add_loop_test(test_case, a_broken_rule_is_named, 0, MISTAKE_COUNT);
    return suite;
}
