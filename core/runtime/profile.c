#include "core/runtime/profile.h"

#include "core/base/clock.h"

tw_status tw_profile_create(tw_arena *arena, bool keeps_trace, tw_profile **out_profile)
{
    tw_profile profile = {.arena = arena};
    if (keeps_trace) {
        profile.events = tw_arena_allocate(arena, TW_MOST_TRACE_EVENTS, sizeof *profile.events);
        if (!profile.events)
            return tw_out_of_memory();
    }
    *out_profile = tw_arena_copy(arena, &profile, sizeof profile);
    return *out_profile ? NULL : tw_out_of_memory();
}

/* These return NULL when memory runs out. */

static tw_profile_row *add_row(tw_profile *profile, const tw_plan_launch *launch, const char *key)
{
    tw_arena *arena = profile->arena;
    tw_profile_row description = {
        .origin = tw_arena_copy_text(arena, launch->site.origin),
        .op = launch->op,
        .device_name = launch->target->name,
        .segment = launch->site.segment,
        .device = launch->site.device,
    };
    tw_profile_row *row = tw_arena_copy(arena, &description, sizeof description);
    const char *kept_key = tw_arena_copy_text(arena, key);
    bool added = row && row->origin && kept_key && TW_APPEND(arena, &profile->rows, row) &&
                 tw_map_put_name(&profile->rows_by_key, arena, kept_key, row);
    return added ? row : NULL;
}

static tw_profile_row *find_row(tw_profile *profile, tw_plan *plan, const tw_plan_launch *launch)
{
    const char *key = tw_arena_format(&plan->arena, "%d %d %s %s", (int)launch->site.segment,
                                      launch->site.device, launch->op, launch->site.origin);
    if (!key)
        return NULL;
    tw_profile_row *row = tw_map_find_name(&profile->rows_by_key, key);
    return row ? row : add_row(profile, launch, key);
}

tw_status tw_profile_attach(tw_profile *profile, tw_plan *plan)
{
    if (plan->profile)
        return NULL;
    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        launch->profile_row = find_row(profile, plan, launch);
        if (!launch->profile_row)
            return tw_out_of_memory();
    }
    plan->profile = profile;
    return NULL;
}

void tw_profile_record(tw_profile *profile, tw_profile_row *row, double start)
{
    double seconds = tw_seconds() - start;
    row->launches++;
    row->seconds += seconds;
    profile->launches++;
    if (profile->events && profile->event_count < TW_MOST_TRACE_EVENTS)
        profile->events[profile->event_count++] = (tw_profile_event){row, start, seconds};
}
