#include "trial.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elements.h"

enum {
    FILLER = 0x5a,
    GUARD_ELEMENTS = 3, /* so that the elements are aligned to no more than their size */
};

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes > 0 ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

bool tw_test_fail(const party *own, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(own->fault->text, sizeof own->fault->text, format, arguments);
    va_end(arguments);
    return false;
}

static bool fail_trial(const trial *t, const char *cause)
{
    return tw_test_fail(t->party, "rank %d of %d, kind %d, type %d, count %lld%s: %s",
                        (int)t->party->rank, (int)t->party->size, (int)t->recipe.kind,
                        (int)t->recipe.dtype, (long long)t->recipe.count,
                        t->recipe.is_in_place ? ", in place" : "", cause);
}

party tw_test_party_of(const tw_test_subject *subject, tw_message *fault)
{
    party all = {subject, subject->communicator, subject->rank, subject->size, {0}, fault};
    for (int32_t rank = 0; rank < all.size; rank++)
        all.members[rank] = rank;
    return all;
}

/* ---- What goes in, and what must come out ---- */

bool tw_test_is_sum(recipe r)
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
        else if (tw_test_is_sum(r) && tw_dtype_is_float(r.dtype))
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
    if (tw_test_is_sum(t->recipe))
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

void tw_test_release_trial(const trial *t)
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

bool tw_test_start_trial(trial *t, const party *own, recipe r, uint64_t seed)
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

bool tw_test_gather_on_host(const party *own, const void *source, size_t bytes, void *out_all)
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
    if (!tw_test_gather_on_host(t->party, result, bytes, all))
        return false; /* NOLINT(clang-analyzer-unix.Malloc): the plugin may still write to it */
    bool are_equal = true;
    for (int32_t rank = 0; rank < t->party->size; rank++)
        are_equal &= memcmp(all + rank * bytes, result, bytes) == 0;
    free(all);
    return are_equal || fail_trial(t, "the ranks have different bits of the sum");
}

bool tw_test_finish_trial(const trial *t)
{
    char *result = await_result(t);
    if (!result)
        return false;
    bool is_right = check_result(t, result);
    if (is_right && t->recipe.contents == FRACTIONS)
        is_right = check_equal_bits(t, result);
    free(result);
    tw_test_release_trial(t);
    return is_right;
}

bool tw_test_run_trial(const party *own, recipe r)
{
    trial t;
    return tw_test_start_trial(&t, own, r, (uint64_t)r.count * KIND_COUNT + r.kind) &&
           tw_test_finish_trial(&t);
}
