#include "collective_cases.h"

#include <time.h>

#include "elements.h"
#include "trial.h"

enum {
    HALF_PATTERNS = 1 << 16,
    /* Beyond what a library sends eagerly, and no multiple of any number of ranks. */
    LONG_COUNT = 20011,
    LONGEST_COUNT = 300007,
};

/* What a busy host may add to a timeout or an abort. */
static const double SLACK_SECONDS = 10;

/* ---- Cases ---- */

static bool applies(const party *own, recipe r)
{
    if (r.is_in_place && r.kind != TW_ALL_REDUCE && r.kind != TW_BROADCAST)
        return false;
    if (r.kind == TW_SEND_RECEIVE)
        return own->size > 1;
    return !tw_test_is_sum(r) || tw_test_has_sums(r.dtype);
}

static bool check_kinds(const party *own, tw_dtype dtype, int64_t count)
{
    for (int variant = 0; variant < 2 * KIND_COUNT; variant++) {
        recipe r = {variant / 2, dtype, count, .is_in_place = variant % 2};
        if (r.kind == TW_BROADCAST)
            r.root = (int32_t)((count + dtype + variant) % own->size);
        if (applies(own, r) && !tw_test_run_trial(own, r))
            return false;
    }
    return true;
}

static bool check_types_and_counts(const party *own)
{
    static const tw_dtype dtypes[] = {TW_F32, TW_F64, TW_F16, TW_BF16, TW_I32, TW_I64, TW_BOOL,
                                      TW_I8,  TW_U8,  TW_I16, TW_U16,  TW_U32, TW_U64};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (!check_kinds(own, dtypes[i], 1) || !check_kinds(own, dtypes[i], 1031))
            return false;
    return check_kinds(own, TW_F32, LONG_COUNT) &&
           tw_test_run_trial(own,
                             (recipe){TW_ALL_REDUCE, TW_F32, LONGEST_COUNT, .is_in_place = true});
}

static bool check_rounding(const party *own)
{
    static const tw_dtype dtypes[] = {TW_F32, TW_F64, TW_F16, TW_BF16};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        recipe fractions = {TW_ALL_REDUCE, dtypes[i], 2503, .contents = FRACTIONS};
        recipe halves = {TW_ALL_REDUCE, dtypes[i], HALF_PATTERNS, .contents = EVERY_HALF};
        if (!tw_test_run_trial(own, fractions))
            return false;
        if (tw_dtype_size(dtypes[i]) == 2 && own->size <= 3 && !tw_test_run_trial(own, halves))
            return false;
    }
    return true;
}

/* Starts every kind on each of the parties in turn. Each rank finishes them in its own order. */
static bool check_overlap(const party *parties, size_t party_count)
{
    trial trials[2 * KIND_COUNT];
    size_t count = 0;
    const tw_test_subject *subject = parties->subject;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const party *own = &parties[i % party_count];
        recipe r = {.kind = i / 2, .dtype = TW_I32, .count = LONG_COUNT - (int64_t)i};
        if (!own->communicator || !applies(own, r))
            continue;
        if (!tw_test_start_trial(&trials[count++], own, r, i))
            return false;
        if (subject->plugin->progress)
            subject->plugin->progress(subject->communicator);
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = (i + (size_t)subject->rank * 2) % count;
        if (!tw_test_finish_trial(&trials[subject->rank % 2 ? place : count - 1 - place]))
            return false;
    }
    return true;
}

/* The group has the parent's ranks whose bits are set. On others, its communicator stays NULL. */
static tw_code open_group(const party *parent, unsigned bits, party *out_group)
{
    int32_t ranks[MOST_RANKS];
    *out_group = (party){.subject = parent->subject, .fault = parent->fault};
    for (int32_t rank = 0; rank < parent->size; rank++) {
        if (!(bits >> rank & 1))
            continue;
        if (rank == parent->rank)
            out_group->rank = out_group->size;
        out_group->members[out_group->size] = parent->members[rank];
        ranks[out_group->size++] = rank;
    }
    if (out_group->size < 2 || !(bits >> parent->rank & 1))
        return TW_OK;
    return parent->subject->plugin->open_group(parent->communicator, ranks, out_group->size,
                                               &out_group->communicator, parent->fault);
}

static void close_group(const party *group)
{
    if (group->communicator)
        group->subject->plugin->close(group->communicator);
}

/* Opens it while a sum of the parent's is under way, and splits it once more. */
static bool check_group(const party *parent, unsigned bits)
{
    const unsigned all_but_first = ~1U;
    trial sum;
    party parties[2] = {*parent}, inner;
    const party *group = &parties[1];
    if (!tw_test_start_trial(&sum, parent, (recipe){TW_ALL_REDUCE, TW_F32, .count = LONG_COUNT},
                             0) ||
        open_group(parent, bits, &parties[1]) != TW_OK || !tw_test_finish_trial(&sum) ||
        !check_overlap(parties, COUNT_OF(parties)))
        return false;
    if (!group->communicator)
        return true;

    if (!check_kinds(group, TW_F32, 5) || open_group(group, all_but_first, &inner) != TW_OK ||
        (inner.communicator && !check_kinds(&inner, TW_F32, 5)))
        return false;
    close_group(&inner);
    close_group(group);
    return true;
}

bool tw_test_check_collectives(const tw_test_subject *subject, tw_message *out_fault)
{
    const unsigned everyone = ~0U, even = 0x5555, odd = 0xaaaa, all_but_second = ~2U;
    party all = tw_test_party_of(subject, out_fault);
    return check_types_and_counts(&all) && check_rounding(&all) && check_overlap(&all, 1) &&
           check_group(&all, everyone) && check_group(&all, all.rank % 2 ? odd : even) &&
           check_group(&all, all_but_second);
}

bool tw_test_meet(const tw_test_subject *subject, tw_message *out_fault)
{
    static _Thread_local char mark, marks[MOST_RANKS]; /* they outlast a failure */
    party all = tw_test_party_of(subject, out_fault);
    return tw_test_gather_on_host(&all, &mark, 1, marks);
}

/* ---- Deadlines ---- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Makes the call that the last rank leaves out. */
static tw_code wait_in_vain(const party *hasty, tw_test_stall stall, trial *t)
{
    const tw_collectives *plugin = hasty->subject->plugin;
    if (stall == TW_TEST_STALL_SUBGROUP || stall == TW_TEST_STALL_WHOLE_GROUP) {
        party group;
        return open_group(hasty, stall == TW_TEST_STALL_SUBGROUP && hasty->size > 2 ? ~2U : ~0U,
                          &group);
    }
    tw_collective_kind kind = stall == TW_TEST_STALL_SUM ? TW_ALL_REDUCE : TW_SEND_RECEIVE;
    if (!tw_test_start_trial(t, hasty, (recipe){kind, TW_F32, .count = LONG_COUNT}, 0))
        return TW_COMMUNICATION_ERROR;
    tw_code code = hasty->subject->device ? plugin->join(t->operation, hasty->fault) : TW_OK;
    return code == TW_OK ? plugin->finish(t->operation, hasty->fault) : code;
}

static bool check_failure(const party *own, tw_code code, double seconds, double timeout_seconds)
{
    if (code != TW_COMMUNICATION_ERROR || !own->fault->text[0])
        return tw_test_fail(own, "a call without the last rank gave code %d, or no message",
                            (int)code);
    if (seconds < timeout_seconds || seconds > timeout_seconds + SLACK_SECONDS)
        return tw_test_fail(own, "a timeout of %g s took %g s", timeout_seconds, seconds);
    return true;
}

bool tw_test_check_deadline(const tw_test_subject *subject, tw_communicator *hasty,
                            double timeout_seconds, tw_test_stall stall, tw_message *out_fault)
{
    party own = tw_test_party_of(subject, out_fault);
    own.communicator = hasty;
    trial t = {.party = &own};
    bool stands_by = own.rank == own.size - 1 || (stall == TW_TEST_STALL_SUBGROUP && own.rank == 1);
    if (!stands_by) {
        out_fault->text[0] = '\0';
        double start = now();
        tw_code code = wait_in_vain(&own, stall, &t);
        if (!check_failure(&own, code, now() - start, timeout_seconds))
            return false;
    }

    /* No rank aborts before all have timed out. A stuck stream does not hold up host memory. */
    if (!tw_test_meet(subject, out_fault))
        return false;
    double start = now();
    if (subject->plugin->abort(hasty))
        tw_test_release_trial(&t);
    if (now() - start > SLACK_SECONDS)
        return tw_test_fail(&own, "abort took %g s", now() - start);
    return tw_test_meet(subject, out_fault);
}
