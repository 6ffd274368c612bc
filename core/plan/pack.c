#include "core/plan/pack.h"

#include <stdlib.h>

#include "core/plan/occupancy.h"

/* Twice this is still a size. */
#define MOST_BYTES (SIZE_MAX / 4)

size_t tw_align_bytes(size_t bytes)
{
    return (bytes + TW_DEVICE_ALIGNMENT - 1) / TW_DEVICE_ALIGNMENT * TW_DEVICE_ALIGNMENT;
}

static int compare(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int largest_first(const void *first, const void *second)
{
    const tw_lifetime *a = first;
    const tw_lifetime *b = second;
    if (a->bytes != b->bytes)
        return compare(b->bytes, a->bytes);
    return a->first != b->first ? compare(a->first, b->first) : compare(a->last, b->last);
}

/* The start of the tightest gap with room, or else the end of all that is taken. */
static size_t find_gap(const tw_extents *taken, size_t bytes)
{
    size_t free_from = 0;
    size_t best = SIZE_MAX;
    size_t best_size = SIZE_MAX;
    for (size_t i = 0; i < taken->count; i++) {
        size_t size = taken->items[i].begin - free_from;
        if (size >= bytes && size < best_size) {
            best = free_from;
            best_size = size;
        }
        free_from = taken->items[i].end;
    }
    return best != SIZE_MAX ? best : free_from;
}

static tw_status place(tw_occupancy *occupancy, const tw_lifetime *lifetime, size_t *arena_bytes)
{
    tw_period period = {lifetime->first, lifetime->last};
    const tw_extents *taken = tw_occupancy_during(occupancy, period);
    if (!taken)
        return tw_out_of_memory();
    size_t bytes = tw_align_bytes(lifetime->bytes);
    size_t begin = find_gap(taken, bytes);
    if (lifetime->bytes > MOST_BYTES || begin + bytes > MOST_BYTES)
        return tw_fail(TW_OUT_OF_MEMORY, "the step needs more memory than can exist");

    *lifetime->offset = begin;
    if (begin + bytes > *arena_bytes)
        *arena_bytes = begin + bytes;
    if (!tw_occupancy_take(occupancy, period, (tw_extent){begin, begin + bytes}))
        return tw_out_of_memory();
    return NULL;
}

tw_status tw_pack_arena(tw_context *context, tw_lifetime *lifetimes, size_t count,
                        size_t *out_bytes)
{
    *out_bytes = 0;
    if (count == 0)
        return NULL;
    size_t last_time = 0;
    for (size_t i = 0; i < count; i++)
        if (lifetimes[i].last > last_time)
            last_time = lifetimes[i].last;
    qsort(lifetimes, count, sizeof *lifetimes, largest_first);

    tw_arena scratch = {.context = context};
    tw_occupancy *occupancy = tw_occupancy_create(last_time + 1, &scratch);
    tw_status status = occupancy ? NULL : tw_out_of_memory();
    for (size_t i = 0; i < count && !status; i++)
        status = place(occupancy, &lifetimes[i], out_bytes);
    tw_arena_release(&scratch);
    return status;
}
