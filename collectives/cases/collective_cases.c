#include "collective_cases.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "elements.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    MOST_RANKS = 16,
    KIND_COUNT = TW_SEND_RECEIVE + 1,
    FILLER = 0x5a,
    GUARD_ELEMENTS = 3, /* so that the elements are aligned to no more than their size */
    HALF_PATTERNS = 1 << 16,
    /* Beyond what a library sends eagerly, and no multiple of any number of ranks. */
    LONG_COUNT = 20011,
    LONGEST_COUNT = 300007,
};

/* What a busy host may add to a timeout or an abort. */
static const double SLACK_SECONDS = 10;

/* A communicator, and the way to report a fault. */
typedef struct party {
    const tw_test_subject *subject;
    tw_communicator *communicator;
    int32_t rank, size;
    int32_t members[MOST_RANKS]; /* as the subject's ranks */
    tw_message *fault;
} party;

typedef enum contents {
    EXACT_TERMS, /* any bits, or whole numbers where floats are added */
    FRACTIONS,   /* whose sums are rounded */
    EVERY_HALF,  /* every pattern of 16 bits on each of two ranks, and -0 on the others */
} contents;

typedef struct recipe {
    tw_collective_kind kind;
    tw_dtype dtype;
    int64_t count;
    bool is_in_place;
    int32_t root;
    contents contents;
} recipe;

/* Elements between guards. */
typedef struct buffer {
    char *memory; /* the plugin's to use, on the host or the device */
    char *image;  /* on the host: what it held at first */
    size_t bytes, guard_bytes;
} buffer;

/* One operation. A send-receive is an all-to-all without a rank's own part, in two parcels each. */
typedef struct trial {
    const party *party;
    recipe recipe;
    uint64_t seed;
    buffer source, target; /* no source in place */
    tw_parcel sends[2 * MOST_RANKS], receives[2 * MOST_RANKS];
    tw_operation *operation;
} trial;

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        abort();
    return memory;
}

__attribute__((format(printf, 2, 3))) static bool fail(const party *own, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(own->fault->text, sizeof own->fault->text, format, arguments);
    va_end(arguments);
    return false;
}

static bool fail_trial(const trial *t, const char *cause)
{
    return fail(t->party, "rank %d of %d, kind %d, type %d, count %lld%s: %s", (int)t->party->rank,
                (int)t->party->size, (int)t->recipe.kind, (int)t->recipe.dtype,
                (long long)t->recipe.count, t->recipe.is_in_place ? ", in place" : "", cause);
}

static party party_of(const tw_test_subject *subject, tw_message *fault)
{
    party all = {subject, subject->communicator, subject->rank, subject->size, {0}, fault};
    for (int32_t rank = 0; rank < all.size; rank++)
        all.members[rank] = rank;
    return all;
}

/* ---- What goes in, and what must come out ---- */

static bool is_sum(recipe r)
{
    return r.kind == TW_ALL_REDUCE || r.kind == TW_REDUCE_SCATTER;
}

static bool scatters(recipe r)
{
    return r.kind == TW_REDUCE_SCATTER || r.kind == TW_ALL_TO_ALL || r.kind == TW_SEND_RECEIVE;
}

static bool gathers(recipe r)
{
    return r.kind == TW_ALL_GATHER || r.kind == TW_ALL_TO_ALL || r.kind == TW_SEND_RECEIVE;
}

static size_t part_bytes(recipe r)
{
    return (size_t)r.count * tw_dtype_size(r.dtype);
}

static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9;
    return bits ^ (bits >> 32);
}

static uint16_t half_pattern(int32_t rank, size_t index)
{
    const uint16_t minus_zero = 0x8000, odd_stride = 40503;
    return rank > 1 ? minus_zero : (uint16_t)(rank == 0 ? index : index * odd_stride);
}

/* Writes the part of the sender's source that the receiver gets. */
static void write_part(const trial *t, int32_t sender, int32_t receiver, char *part)
{
    recipe r = t->recipe;
    size_t size = tw_dtype_size(r.dtype);
    uint64_t route =
        (uint64_t)t->party->members[sender] * MOST_RANKS + (scatters(r) ? receiver : 0);
    uint64_t key = scramble(t->seed * MOST_RANKS * MOST_RANKS + route + 1);
    for (size_t i = 0; i < (size_t)r.count; i++) {
        uint64_t bits = scramble(key + i);
        if (r.contents == EVERY_HALF)
            ((uint16_t *)part)[i] = half_pattern(sender, i);
        else if (r.contents == FRACTIONS)
            tw_test_write_float(r.dtype, part, i, (double)(bits >> 11) * 0x1p-53);
        else if (is_sum(r) && tw_dtype_is_float(r.dtype))
            tw_test_write_float(r.dtype, part, i, (double)(bits % 16) - 7);
        else if (r.dtype == TW_BOOL)
            part[i] = (char)(bits % 2);
        else
            memcpy(part + i * size, &bits, size);
    }
}

static void write_sum(const trial *t, char *totals)
{
    size_t bytes = part_bytes(t->recipe), ranks = (size_t)t->party->size;
    char *parts = allocate(ranks * bytes);
    const void *terms[MOST_RANKS];
    for (size_t sender = 0; sender < ranks; sender++) {
        terms[sender] = parts + sender * bytes;
        write_part(t, (int32_t)sender, t->party->rank, parts + sender * bytes);
    }
    tw_test_add_arrays(t->recipe.dtype, terms, ranks, (size_t)t->recipe.count, totals);
    free(parts);
}

static void write_result(const trial *t, char *target)
{
    int32_t rank = t->party->rank;
    if (is_sum(t->recipe))
        write_sum(t, target);
    else if (t->recipe.kind == TW_BROADCAST)
        write_part(t, t->recipe.root, rank, target);
    else
        for (int32_t sender = 0; sender < t->party->size; sender++)
            if (sender != rank || t->recipe.kind != TW_SEND_RECEIVE)
                write_part(t, sender, rank, target + sender * part_bytes(t->recipe));
}

/* ---- Buffers ---- */

static buffer make_buffer(const trial *t, bool has_part_for_each_rank)
{
    const tw_test_device_memory *device = t->party->subject->device;
    buffer made = {.guard_bytes = GUARD_ELEMENTS * tw_dtype_size(t->recipe.dtype)};
    size_t parts = has_part_for_each_rank ? (size_t)t->party->size : 1;
    made.bytes = parts * part_bytes(t->recipe) + 2 * made.guard_bytes;
    made.memory = device ? device->allocate(device->data, made.bytes) : allocate(made.bytes);
    made.image = memset(allocate(made.bytes), FILLER, made.bytes);
    return made;
}

static void upload(const trial *t, buffer b)
{
    const tw_test_device_memory *device = t->party->subject->device;
    if (b.memory && device)
        device->upload(device->data, b.memory, b.image, b.bytes);
    else if (b.memory)
        memcpy(b.memory, b.image, b.bytes);
}

/* The caller frees the copy. */
static char *download(const trial *t, buffer b)
{
    const tw_test_device_memory *device = t->party->subject->device;
    char *copy = allocate(b.bytes);
    if (device)
        device->download(device->data, copy, b.memory, b.bytes);
    else
        memcpy(copy, b.memory, b.bytes);
    return copy;
}

static void release_trial(const trial *t)
{
    const tw_test_device_memory *device = t->party->subject->device;
    const buffer buffers[] = {t->source, t->target};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        if (!device)
            free(buffers[i].memory);
        else if (buffers[i].memory)
            device->release(device->data, buffers[i].memory);
        free(buffers[i].image);
    }
}

/* ---- Trials ---- */

static size_t cut_parcels(const trial *t, const void *elements, tw_parcel *out_parcels)
{
    int64_t first = t->recipe.count / 3;
    size_t count = 0;
    for (int32_t peer = 0; peer < t->party->size; peer++) {
        char *part = (char *)elements + peer * part_bytes(t->recipe);
        if (peer == t->party->rank)
            continue;
        if (first > 0)
            out_parcels[count++] = (tw_parcel){part, first, peer};
        out_parcels[count++] = (tw_parcel){part + first * tw_dtype_size(t->recipe.dtype),
                                           t->recipe.count - first, peer};
    }
    return count;
}

static tw_collective describe_call(trial *t, buffer source)
{
    const tw_test_device_memory *device = t->party->subject->device;
    tw_collective call = {
        .struct_size = sizeof call,
        .kind = t->recipe.kind,
        .dtype = t->recipe.dtype,
        .count = t->recipe.count,
        .source = source.memory + source.guard_bytes,
        .target = t->target.memory + t->target.guard_bytes,
        .root = t->recipe.root,
        .is_on_device = device != NULL,
        .stream = device ? device->stream : NULL,
    };
    if (call.kind == TW_BROADCAST && t->party->rank != call.root)
        call.source = NULL;
    if (call.kind == TW_SEND_RECEIVE) {
        call.sends = t->sends;
        call.receives = t->receives;
        call.send_count = cut_parcels(t, call.source, t->sends);
        call.receive_count = cut_parcels(t, call.target, t->receives);
        call.source = call.target = NULL;
        call.count = 0;
    }
    return call;
}

static bool start_trial(trial *t, const party *own, recipe r, uint64_t seed)
{
    *t = (trial){.party = own, .recipe = r, .seed = seed};
    t->target = make_buffer(t, gathers(r));
    if (!r.is_in_place)
        t->source = make_buffer(t, scatters(r));
    buffer source = r.is_in_place ? t->target : t->source;
    for (int32_t receiver = 0; receiver < (scatters(r) ? own->size : 1); receiver++)
        write_part(t, own->rank, receiver,
                   source.image + source.guard_bytes + receiver * part_bytes(r));
    upload(t, t->source);
    upload(t, t->target);

    tw_collective call = describe_call(t, source);
    tw_message error = {""};
    tw_code code = own->subject->plugin->start(own->communicator, &call, &t->operation, &error);
    return code == TW_OK || fail_trial(t, error.text);
}

/* On a device the result is read after join, as the core's kernels read it. NULL after a fault. */
static char *await_result(const trial *t)
{
    const tw_test_subject *subject = t->party->subject;
    tw_message error = {""};
    tw_code code = subject->device ? subject->plugin->join(t->operation, &error) : TW_OK;
    char *result = code == TW_OK && subject->device ? download(t, t->target) : NULL;
    if (code == TW_OK && subject->plugin->finish(t->operation, &error) == TW_OK)
        return result ? result : download(t, t->target);
    free(result);
    fail_trial(t, error.text);
    return NULL;
}

static double unit_roundoff(tw_dtype dtype)
{
    const int digits[] = {[TW_F32] = 24, [TW_F64] = 53, [TW_F16] = 11, [TW_BF16] = 8};
    return ldexp(1, -digits[dtype]);
}

/* Takes over from result whatever may rightly differ: the bits of a NaN, and roundings. */
static void forgive(const trial *t, const char *result, char *expected)
{
    recipe r = t->recipe;
    size_t size = tw_dtype_size(r.dtype);
    double error = r.contents == FRACTIONS ? 2 * (t->party->size - 1) * unit_roundoff(r.dtype) : 0;
    for (size_t i = 0; i < (size_t)r.count; i++) {
        double found = tw_test_read_float(r.dtype, result, i);
        double wanted = tw_test_read_float(r.dtype, expected, i);
        if ((isnan(found) && isnan(wanted)) || fabs(found - wanted) < error * wanted)
            memcpy(expected + i * size, result + i * size, size);
    }
}

static bool check_result(const trial *t, const char *result)
{
    buffer target = t->target;
    write_result(t, target.image + target.guard_bytes);
    if (t->recipe.contents != EXACT_TERMS)
        forgive(t, result + target.guard_bytes, target.image + target.guard_bytes);
    if (memcmp(result, target.image, target.bytes) != 0)
        return fail_trial(t, "the target or its surroundings are wrong");
    if (t->recipe.is_in_place)
        return true;

    char *source = download(t, t->source);
    bool is_intact = memcmp(source, t->source.image, t->source.bytes) == 0;
    free(source);
    return is_intact || fail_trial(t, "the source has changed");
}

static bool gather_on_host(const party *own, const void *source, size_t bytes, void *out_all)
{
    const tw_collectives *plugin = own->subject->plugin;
    tw_collective call = {sizeof call,    TW_ALL_GATHER, TW_U8,
                          (int64_t)bytes, source,        .target = out_all};
    tw_operation *operation;
    return plugin->start(own->communicator, &call, &operation, own->fault) == TW_OK &&
           plugin->finish(operation, own->fault) == TW_OK;
}

static bool check_equal_bits(const trial *t, const char *result)
{
    size_t bytes = t->target.bytes;
    char *all = allocate((size_t)t->party->size * bytes);
    if (!gather_on_host(t->party, result, bytes, all))
        return false; /* NOLINT(clang-analyzer-unix.Malloc): the plugin may still write to it */
    bool are_equal = true;
    for (int32_t rank = 0; rank < t->party->size; rank++)
        are_equal &= memcmp(all + rank * bytes, result, bytes) == 0;
    free(all);
    return are_equal || fail_trial(t, "the ranks have different bits of the sum");
}

static bool finish_trial(const trial *t)
{
    char *result = await_result(t);
    if (!result)
        return false;
    bool is_right = check_result(t, result);
    if (is_right && t->recipe.contents == FRACTIONS)
        is_right = check_equal_bits(t, result);
    free(result);
    release_trial(t);
    return is_right;
}

static bool run_trial(const party *own, recipe r)
{
    trial t;
    return start_trial(&t, own, r, (uint64_t)r.count * KIND_COUNT + r.kind) && finish_trial(&t);
}

/* ---- Cases ---- */

static bool applies(const party *own, recipe r)
{
    if (r.is_in_place && r.kind != TW_ALL_REDUCE && r.kind != TW_BROADCAST)
        return false;
    if (r.kind == TW_SEND_RECEIVE)
        return own->size > 1;
    return !is_sum(r) || tw_test_has_sums(r.dtype);
}

static bool check_kinds(const party *own, tw_dtype dtype, int64_t count)
{
    for (int variant = 0; variant < 2 * KIND_COUNT; variant++) {
        recipe r = {variant / 2, dtype, count, .is_in_place = variant % 2};
        if (r.kind == TW_BROADCAST)
            r.root = (int32_t)((count + dtype + variant) % own->size);
        if (applies(own, r) && !run_trial(own, r))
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
           run_trial(own, (recipe){TW_ALL_REDUCE, TW_F32, LONGEST_COUNT, .is_in_place = true});
}

static bool check_rounding(const party *own)
{
    static const tw_dtype dtypes[] = {TW_F32, TW_F64, TW_F16, TW_BF16};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        recipe fractions = {TW_ALL_REDUCE, dtypes[i], 2503, .contents = FRACTIONS};
        recipe halves = {TW_ALL_REDUCE, dtypes[i], HALF_PATTERNS, .contents = EVERY_HALF};
        if (!run_trial(own, fractions))
            return false;
        if (tw_dtype_size(dtypes[i]) == 2 && own->size <= 3 && !run_trial(own, halves))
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
        if (!start_trial(&trials[count++], own, r, i))
            return false;
        if (subject->plugin->progress)
            subject->plugin->progress(subject->communicator);
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = (i + (size_t)subject->rank * 2) % count;
        if (!finish_trial(&trials[subject->rank % 2 ? place : count - 1 - place]))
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
    if (!start_trial(&sum, parent, (recipe){TW_ALL_REDUCE, TW_F32, .count = LONG_COUNT}, 0) ||
        open_group(parent, bits, &parties[1]) != TW_OK || !finish_trial(&sum) ||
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
    party all = party_of(subject, out_fault);
    return check_types_and_counts(&all) && check_rounding(&all) && check_overlap(&all, 1) &&
           check_group(&all, everyone) && check_group(&all, all.rank % 2 ? odd : even) &&
           check_group(&all, all_but_second);
}

bool tw_test_meet(const tw_test_subject *subject, tw_message *out_fault)
{
    static _Thread_local char mark, marks[MOST_RANKS]; /* they outlast a failure */
    party all = party_of(subject, out_fault);
    return gather_on_host(&all, &mark, 1, marks);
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
    if (!start_trial(t, hasty, (recipe){kind, TW_F32, .count = LONG_COUNT}, 0))
        return TW_COMMUNICATION_ERROR;
    tw_code code = hasty->subject->device ? plugin->join(t->operation, hasty->fault) : TW_OK;
    return code == TW_OK ? plugin->finish(t->operation, hasty->fault) : code;
}

static bool check_failure(const party *own, tw_code code, double seconds, double timeout_seconds)
{
    if (code != TW_COMMUNICATION_ERROR || !own->fault->text[0])
        return fail(own, "a call without the last rank gave code %d, or no message", (int)code);
    if (seconds < timeout_seconds || seconds > timeout_seconds + SLACK_SECONDS)
        return fail(own, "a timeout of %g s took %g s", timeout_seconds, seconds);
    return true;
}

bool tw_test_check_deadline(const tw_test_subject *subject, tw_communicator *hasty,
                            double timeout_seconds, tw_test_stall stall, tw_message *out_fault)
{
    party own = party_of(subject, out_fault);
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
        release_trial(&t);
    if (now() - start > SLACK_SECONDS)
        return fail(&own, "abort took %g s", now() - start);
    return tw_test_meet(subject, out_fault);
}
