#include "core/runtime/stages.h"

#include "core/plan/pack.h"

static bool has_host_memory(const tw_target *target)
{
    return target->provider.traits & TW_TRAIT_HOST_MEMORY;
}

tw_route tw_route_of(const tw_plan_launch *transfer)
{
    if (has_host_memory(transfer->source))
        return TW_ROUTE_UPLOAD;
    return has_host_memory(transfer->target) ? TW_ROUTE_DOWNLOAD : TW_ROUTE_STAGED;
}

static bool starts_stage(const tw_plan *plan, size_t index)
{
    if (index == 0 || index == plan->launches.count)
        return true;
    const tw_plan_launch *launch = &plan->launches.items[index];
    const tw_plan_launch *previous = launch - 1;
    return launch->awaits_borrowers || launch->target != previous->target ||
           launch->source != previous->source || !launch->call != !previous->call ||
           launch->site.segment != previous->site.segment;
}

/* Whether all that the target was given before this launch is done once the launch has started. */
static bool settles(const tw_plan *plan, size_t index, const tw_target *target)
{
    return plan->launches.items[index].source == target && starts_stage(plan, index + 1);
}

/* ---- Memory that one device lends to another. Launch number i runs at time i + 1. ---- */

/* The sources of the transfers that one device may not have finished. */
typedef TW_VECTOR(tw_buffer *) loans;

static bool writes_lent_buffer(const tw_launch *launch)
{
    for (size_t i = launch->input_count; i < launch->operand_count; i++)
        if (tw_buffer_home(launch->places[i].buffer)->loans > 0)
            return true;
    return false;
}

static void end_loans(loans *open, size_t time)
{
    while (open->count > 0) {
        tw_buffer *lent = open->items[--open->count];
        lent->loans--;
        if (lent->last_use < time)
            lent->last_use = time;
    }
}

static bool borrows(const tw_plan_launch *launch)
{
    return launch->source && tw_route_of(launch) == TW_ROUTE_UPLOAD &&
           launch->target->provider.synchronize;
}

/* Keeps other buffers off each transfer's source until the target is done with it. Only a launch
 * that updates that very buffer has to wait. */
static tw_status plan_loans(tw_plan *plan, tw_schedule *schedule)
{
    size_t device_count = plan->devices->targets.count;
    loans *by_device = tw_arena_allocate(&schedule->arena, device_count, sizeof *by_device);
    if (!by_device)
        return tw_out_of_memory();

    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        const tw_launch *scheduled = &schedule->launches.items[i];
        launch->awaits_borrowers = writes_lent_buffer(scheduled);
        for (size_t device = 0; device < device_count; device++) {
            const tw_target *borrower = plan->devices->targets.items[device];
            bool is_awaited = launch->awaits_borrowers && launch->target != borrower;
            if (is_awaited || settles(plan, i, borrower))
                end_loans(&by_device[device], i + 1);
        }
        if (!borrows(launch))
            continue;
        tw_buffer *lent = tw_buffer_home(scheduled->places[0].buffer);
        if (!TW_APPEND(&schedule->arena, &by_device[launch->site.device], lent))
            return tw_out_of_memory();
        lent->loans++;
    }
    for (size_t device = 0; device < device_count; device++)
        end_loans(&by_device[device], plan->launches.count + 1);
    return NULL;
}

tw_status tw_stages_create(tw_plan *plan, tw_schedule *schedule)
{
    TW_TRY(plan_loans(plan, schedule));
    for (size_t first = 0, end = 0; first < plan->launches.count; first = end) {
        do
            end++;
        while (!starts_stage(plan, end));
        const tw_plan_launch *launch = &plan->launches.items[first];
        tw_plan_stage stage = {.launches = launch, .count = end - first};
        stage.may_replay = launch->prepared && launch->target->provider.replay && stage.count > 1;
        if (!TW_APPEND(&plan->arena, &plan->stages, stage))
            return tw_out_of_memory();
    }
    return NULL;
}

/* ---- Staging ---- */

/* The parts of one device's staging. */
typedef struct staging_layout {
    tw_target *owner;
    tw_lifetime *parts;
    size_t count;
} staging_layout;

static void add_part(staging_layout *layout, tw_address *address, size_t bytes, size_t first,
                     size_t last)
{
    if (bytes == 0)
        return;
    address->base = &layout->owner->staging.memory;
    layout->parts[layout->count++] = (tw_lifetime){bytes, first, last, &address->offset};
}

/* Any segment may be the first or the last of a run, so these have their parts throughout. */
static void add_exchanges(staging_layout *layout, tw_plan_exchange *exchanges, size_t count,
                          size_t end_time)
{
    for (size_t i = 0; i < count; i++)
        if (exchanges[i].target == layout->owner && layout->owner->provider.allocate_host)
            add_part(layout, &exchanges[i].staging, exchanges[i].bytes, 0, end_time);
}

static void add_transfers_to(staging_layout *layout, tw_plan *plan, const tw_target *target)
{
    size_t last = 0;
    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        if (!launch->source || launch->target != target || tw_route_of(launch) != TW_ROUTE_STAGED)
            continue;
        const tw_target *owner =
            launch->source->provider.allocate_host ? launch->source : launch->target;
        if (owner != layout->owner)
            continue;
        if (last <= i)
            last = i + 1;
        while (last < plan->launches.count && !settles(plan, last, target))
            last++;
        add_part(layout, &launch->staging, launch->transfer_bytes, i + 1, last + 1);
    }
}

tw_status tw_stages_plan_staging(tw_plan *plan, tw_arena *scratch)
{
    size_t most = plan->uploads.count + plan->downloads.count + plan->launches.count;
    tw_lifetime *parts = tw_arena_allocate(scratch, most, sizeof *parts);
    if (!parts)
        return tw_out_of_memory();

    size_t end_time = plan->launches.count + 1;
    for (size_t i = 0; i < plan->devices->targets.count; i++) {
        staging_layout layout = {.owner = plan->devices->targets.items[i], .parts = parts};
        add_exchanges(&layout, plan->uploads.items, plan->uploads.count, end_time);
        add_exchanges(&layout, plan->downloads.items, plan->downloads.count, end_time);
        for (size_t j = 0; j < plan->devices->targets.count; j++)
            add_transfers_to(&layout, plan, plan->devices->targets.items[j]);
        if (layout.count > 0)
            TW_TRY(tw_pack_arena(scratch->context, parts, layout.count,
                                 &plan->memory[i].staging_bytes));
    }
    return NULL;
}
