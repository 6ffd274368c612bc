/* Runs the conformance cases on the ranks that a launcher has started:
 *
 *     mpirun -n 3 check_collectives CHECK PLUGIN.so [CHECK PLUGIN.so...]
 *
 * Each rank prints "CHECK passed" for each. After "deadlines", MPI is not finalised. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collectives/cases/collective_cases.h"

static const double PATIENT_SECONDS = 60, HASTY_SECONDS = 1;

static tw_message fault;

static void require(bool condition, const char *cause)
{
    if (condition)
        return;
    fprintf(stderr, "check_collectives: %s\n", cause);
    exit(EXIT_FAILURE);
}

/* As the core loads it. */
static const tw_collectives *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library, dlerror());
    void *symbol = dlsym(library, "tw_collectives_entry");
    const tw_collectives *(*entry)(uint32_t);
    memcpy(&entry, &symbol, sizeof entry);
    return entry(TW_COLLECTIVES_ABI_MAJOR);
}

static tw_test_subject open_subject(const tw_collectives *plugin, double timeout_seconds)
{
    tw_communicator_config config = {sizeof config, TW_BY_LAUNCHER,
                                     .timeout_seconds = timeout_seconds};
    tw_test_subject subject = {.plugin = plugin};
    tw_code code =
        plugin->open(&config, &subject.communicator, &subject.rank, &subject.size, &fault);
    require(code == TW_OK, fault.text);
    return subject;
}

static void check_deadlines(const tw_test_subject *subject)
{
    /* Opening comes first, since one that has timed out may hold up the next. */
    tw_communicator *hasty[TW_TEST_STALL_COUNT];
    for (int stall = 0; stall < TW_TEST_STALL_COUNT; stall++) {
        require(tw_test_meet(subject, &fault), fault.text);
        hasty[stall] = open_subject(subject->plugin, HASTY_SECONDS).communicator;
    }
    for (int stall = 0; stall < TW_TEST_STALL_COUNT; stall++)
        require(tw_test_check_deadline(subject, hasty[stall], HASTY_SECONDS, stall, &fault),
                fault.text);
}

/* ---- More bytes than an int counts, of which only a few are written beforehand ---- */

enum {
    MARK_COUNT = 100
};
static const int64_t HUGE_COUNT = (int64_t)INT_MAX + 1025;

static int64_t place_of(int mark)
{
    return (HUGE_COUNT - 1) * mark / (MARK_COUNT - 1);
}

static void run(const tw_test_subject *subject, tw_collective call)
{
    tw_operation *operation;
    call.struct_size = sizeof call;
    require(subject->plugin->start(subject->communicator, &call, &operation, &fault) == TW_OK &&
                subject->plugin->finish(operation, &fault) == TW_OK,
            fault.text);
}

/* Each byte at a mark is its number plus the sender's rank, for each of the senders. */
static void take_marks(uint8_t *elements, int first_sender, int sender_count)
{
    for (int mark = 0; mark < MARK_COUNT; mark++) {
        int expected = 0;
        for (int sender = first_sender; sender < first_sender + sender_count; sender++)
            expected += mark + 1 + sender;
        require(elements[place_of(mark)] == expected, "a huge target is wrong");
        elements[place_of(mark)] = 0;
    }
}

static void check_huge_counts(const tw_test_subject *subject)
{
    require(subject->size == 2, "huge counts take two ranks");
    uint8_t *source = calloc(HUGE_COUNT, 1), *target = calloc(HUGE_COUNT, 2);
    require(source && target, "out of memory");
    for (int mark = 0; mark < MARK_COUNT; mark++)
        source[place_of(mark)] = (uint8_t)(mark + 1 + subject->rank);

    run(subject, (tw_collective){0, TW_ALL_GATHER, TW_U8, HUGE_COUNT, source, .target = target});
    take_marks(target, 0, 1);
    take_marks(target + HUGE_COUNT, 1, 1);
    run(subject, (tw_collective){0, TW_BROADCAST, TW_U8, HUGE_COUNT, subject->rank ? source : NULL,
                                 target, .root = 1});
    take_marks(target, 1, 1);
    run(subject,
        (tw_collective){0, TW_ALL_REDUCE, TW_I32, HUGE_COUNT / 4, source, .target = target});
    take_marks(target, 0, 2);

    int32_t peer = 1 - subject->rank;
    tw_parcel sent = {source, HUGE_COUNT, peer}, received = {target, HUGE_COUNT, peer};
    run(subject, (tw_collective){0, TW_SEND_RECEIVE, TW_U8, .sends = &sent, &received, 1, 1});
    take_marks(target, peer, 1);
    free(source);
    free(target);
}

int main(int count, char **words)
{
    require(count > 1 && count % 2 == 1, "expected pairs of a check and a plugin");
    for (int i = 1; i < count; i += 2) {
        const char *check = words[i];
        tw_test_subject subject = open_subject(load(words[i + 1]), PATIENT_SECONDS);
        if (strcmp(check, "collectives") == 0)
            require(tw_test_check_collectives(&subject, &fault), fault.text);
        else if (strcmp(check, "deadlines") == 0)
            check_deadlines(&subject);
        else if (strcmp(check, "huge") == 0)
            check_huge_counts(&subject);
        else
            require(false, "the checks are collectives, deadlines and huge");

        /* The first rank to exit may end the others. */
        printf("%s passed\n", check);
        fflush(stdout);
        require(tw_test_meet(&subject, &fault), fault.text);
        subject.plugin->close(subject.communicator);
    }
    return EXIT_SUCCESS;
}
