/* Two periods overlap if one holds the other's first time. So there are two segment trees over
 * time: one finds the extents that start within a period, and one those that are held at its start.
 * Node 1 is the root, node i has the children 2i and 2i + 1, and time t is node time_count + t.
 *
 * Each node joins its adjacent extents, and a well-packed arena leaves it few. */
#include "core/plan/occupancy.h"

#include <string.h>

/* For one node. This bounds the work of each call, however the arena is fragmented. */
enum {
    MOST_EXTENTS = 256
};

struct tw_occupancy {
    tw_arena *arena;
    size_t time_count;
    tw_extents *starting; /* by node: what is taken from one of its times on */
    tw_extents *held;     /* by node: what is taken for all its times, but not all its parent's */
    tw_extents found, spare;
};

/* The nodes whose times are those of a period between them. */
typedef struct cover {
    size_t count;
    size_t nodes[2 * 64];
} cover;

static void find_cover(const tw_occupancy *occupancy, tw_period period, cover *out_cover)
{
    out_cover->count = 0;
    size_t begin = occupancy->time_count + period.first;
    size_t end = occupancy->time_count + period.last + 1;
    for (; begin < end; begin /= 2, end /= 2) {
        if (begin % 2 == 1)
            out_cover->nodes[out_cover->count++] = begin++;
        if (end % 2 == 1)
            out_cover->nodes[out_cover->count++] = --end;
    }
}

tw_occupancy *tw_occupancy_create(size_t time_count, tw_arena *arena)
{
    tw_occupancy empty = {
        .arena = arena,
        .time_count = time_count,
        .starting = tw_arena_allocate(arena, time_count, 2 * sizeof(tw_extents)),
        .held = tw_arena_allocate(arena, time_count, 2 * sizeof(tw_extents)),
    };
    return empty.starting && empty.held ? tw_arena_copy(arena, &empty, sizeof empty) : NULL;
}

static bool reserve(tw_arena *arena, tw_extents *set, size_t count)
{
    return count <= set->capacity ||
           tw_arena_reserve(arena, &set->items, &set->capacity, count, sizeof *set->items);
}

/* ---- Taking ---- */

/* The position of the first extent that reaches up to the address, or else the count. */
static size_t first_reaching(const tw_extents *set, size_t address)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].end < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts one extent in the place of those from first to end - 1, which may be none. */
static void replace(tw_extents *set, size_t first, size_t end, tw_extent extent)
{
    if (end != first + 1 && end < set->count)
        memmove(&set->items[first + 1], &set->items[end], (set->count - end) * sizeof *set->items);
    set->items[first] = extent;
    set->count = set->count + 1 - (end - first);
}

static void close_narrowest_gap(tw_extents *set)
{
    const tw_extent *items = set->items;
    size_t best = 0;
    for (size_t i = 1; i + 1 < set->count; i++)
        if (items[i + 1].begin - items[i].end < items[best + 1].begin - items[best].end)
            best = i;
    replace(set, best, best + 2, (tw_extent){items[best].begin, items[best + 1].end});
}

static bool add(tw_arena *arena, tw_extents *set, tw_extent added)
{
    size_t first = first_reaching(set, added.begin);
    size_t end = first;
    for (; end < set->count && set->items[end].begin <= added.end; end++) {
        if (set->items[end].begin < added.begin)
            added.begin = set->items[end].begin;
        if (set->items[end].end > added.end)
            added.end = set->items[end].end;
    }
    if (end == first && !reserve(arena, set, set->count + 1))
        return false;
    replace(set, first, end, added);
    if (set->count == MOST_EXTENTS)
        close_narrowest_gap(set);
    return true;
}

bool tw_occupancy_take(tw_occupancy *occupancy, tw_period period, tw_extent extent)
{
    for (size_t node = occupancy->time_count + period.first; node > 0; node /= 2)
        if (!add(occupancy->arena, &occupancy->starting[node], extent))
            return false;
    cover parts;
    find_cover(occupancy, period, &parts);
    for (size_t i = 0; i < parts.count; i++)
        if (!add(occupancy->arena, &occupancy->held[parts.nodes[i]], extent))
            return false;
    return true;
}

/* ---- Finding ---- */

/* The set has room, and none of its extents begins after this one. */
static void append_joining(tw_extents *set, tw_extent next)
{
    if (set->count == 0 || set->items[set->count - 1].end < next.begin)
        set->items[set->count++] = next;
    else if (set->items[set->count - 1].end < next.end)
        set->items[set->count - 1].end = next.end;
}

static bool add_to_found(tw_occupancy *occupancy, const tw_extents *more)
{
    if (more->count == 0)
        return true;
    tw_extents old = occupancy->found;
    tw_extents merged = occupancy->spare;
    if (!reserve(occupancy->arena, &merged, old.count + more->count))
        return false;

    merged.count = 0;
    for (size_t i = 0, j = 0; i < old.count || j < more->count;) {
        bool old_is_next =
            j == more->count || (i < old.count && old.items[i].begin <= more->items[j].begin);
        append_joining(&merged, old_is_next ? old.items[i++] : more->items[j++]);
    }
    occupancy->found = merged;
    occupancy->spare = old;
    return true;
}

const tw_extents *tw_occupancy_during(tw_occupancy *occupancy, tw_period period)
{
    occupancy->found.count = 0;
    for (size_t node = occupancy->time_count + period.first; node > 0; node /= 2)
        if (!add_to_found(occupancy, &occupancy->held[node]))
            return NULL;
    cover parts;
    find_cover(occupancy, period, &parts);
    for (size_t i = 0; i < parts.count; i++)
        if (!add_to_found(occupancy, &occupancy->starting[parts.nodes[i]]))
            return NULL;
    return &occupancy->found;
}
