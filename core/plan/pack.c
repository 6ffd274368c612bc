#include "core/plan/pack.h"

#include <stdlib.h>
#include <string.h>

typedef struct block {
    size_t begin, end;
    size_t first, last;
} block;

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

/* placed is in order of address. */
static size_t find_gap(const block *placed, size_t count, const tw_lifetime *lifetime, size_t bytes)
{
    size_t free_from = 0;
    size_t best = SIZE_MAX;
    size_t best_size = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        if (placed[i].last < lifetime->first || placed[i].first > lifetime->last)
            continue;
        if (placed[i].begin >= free_from + bytes && placed[i].begin - free_from < best_size) {
            best = free_from;
            best_size = placed[i].begin - free_from;
        }
        if (placed[i].end > free_from)
            free_from = placed[i].end;
    }
    return best != SIZE_MAX ? best : free_from;
}

static void insert(block *placed, size_t count, block added)
{
    size_t position = count;
    while (position > 0 && placed[position - 1].begin > added.begin)
        position--;
    memmove(placed + position + 1, placed + position, (count - position) * sizeof *placed);
    placed[position] = added;
}

tw_status tw_pack_arena(tw_context *context, tw_lifetime *lifetimes, size_t count,
                        size_t *out_bytes)
{
    const size_t most_bytes = SIZE_MAX / 4;
    *out_bytes = 0;
    if (count == 0)
        return NULL;
    block *placed = tw_allocate(context, count, sizeof *placed);
    if (!placed)
        return tw_out_of_memory();

    qsort(lifetimes, count, sizeof *lifetimes, largest_first);
    bool fits = lifetimes[0].bytes <= most_bytes;
    for (size_t i = 0; i < count && fits; i++) {
        const tw_lifetime *lifetime = &lifetimes[i];
        size_t bytes = tw_align_bytes(lifetime->bytes);
        size_t begin = find_gap(placed, i, lifetime, bytes);
        insert(placed, i, (block){begin, begin + bytes, lifetime->first, lifetime->last});
        *lifetime->offset = begin;
        if (begin + bytes > *out_bytes)
            *out_bytes = begin + bytes;
        fits = *out_bytes <= most_bytes;
    }
    tw_free(context, placed);
    return fits ? NULL : tw_fail(TW_OUT_OF_MEMORY, "the step needs more memory than can exist");
}
