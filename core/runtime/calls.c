#include "core/runtime/calls.h"

#include "core/ranks/channel.h"
#include "ops/collectives/collectives.h"

struct tw_plan_call {
    tw_call call;
    tw_parcel *parcels; /* of a send-receive: one for each operand but the last */
    bool has_source;
    size_t bytes;
};

/* The count that plugins take: the smaller operand's, or in an all-to-all one rank's part. */
static int64_t count_of(const tw_launch *scheduled, const tw_collective_attributes *attributes)
{
    size_t operand = attributes->kind == TW_ALL_GATHER ? 0 : scheduled->operand_count - 1;
    int64_t count = tw_layout_count(&scheduled->layouts[operand]);
    return attributes->kind == TW_ALL_TO_ALL ? count / attributes->group.size : count;
}

/* NULL when memory runs out. */
static tw_plan_call *create_call(tw_plan *plan, const tw_launch *scheduled, const char *subject)
{
    const tw_collective_attributes *attributes = scheduled->node->attributes;
    tw_plan_call planned = {
        .call.collective = {.kind = attributes->kind,
                            .dtype = attributes->dtype,
                            .count = count_of(scheduled, attributes),
                            .root = attributes->root},
        .call.group = attributes->group,
        .call.subject = subject,
        .has_source = scheduled->input_count > 0,
    };
    for (size_t i = 0; i < scheduled->input_count; i++)
        planned.bytes +=
            (size_t)tw_layout_count(&scheduled->layouts[i]) * tw_dtype_size(attributes->dtype);

    tw_group *group = &planned.call.group;
    group->ranks = tw_arena_copy(&plan->arena, group->ranks, (size_t)group->size * sizeof(int32_t));
    if (attributes->kind == TW_SEND_RECEIVE) {
        size_t count = scheduled->operand_count - 1;
        planned.parcels =
            tw_arena_copy(&plan->arena, attributes->parcels, count * sizeof(tw_parcel));
        if (!planned.parcels)
            return NULL;
        tw_collective *collective = &planned.call.collective;
        collective->sends = planned.parcels;
        collective->send_count = scheduled->input_count;
        collective->receives = planned.parcels + scheduled->input_count;
        collective->receive_count = attributes->receive_count;
    }
    return group->ranks ? tw_arena_copy(&plan->arena, &planned, sizeof planned) : NULL;
}

tw_status tw_call_plan(tw_plan *plan, const tw_schedule *schedule)
{
    size_t index = plan->launches.count - 1;
    const tw_launch *scheduled = &schedule->launches.items[index];
    tw_plan_launch *launch = &plan->launches.items[index];
    const tw_collective_attributes *attributes = scheduled->node->attributes;
    launch->is_wait = scheduled->is_wait;
    launch->op = launch->is_wait ? "wait" : tw_collective_name(attributes->kind);
    if (launch->is_wait) {
        launch->call = plan->calls.items[scheduled->call];
        return NULL;
    }
    launch->call = create_call(plan, scheduled, launch->site.origin);
    if (!launch->call || !TW_APPEND(&plan->arena, &plan->calls, launch->call))
        return tw_out_of_memory();
    return NULL;
}

static void fill_in_addresses(const tw_plan_launch *launch)
{
    tw_plan_call *planned = launch->call;
    size_t last = launch->operand_count - 1;
    if (planned->parcels) {
        for (size_t i = 0; i < last; i++)
            planned->parcels[i].elements = launch->pointers[i];
        return;
    }
    planned->call.collective.source = planned->has_source ? launch->pointers[0] : NULL;
    planned->call.collective.target = launch->pointers[last];
}

tw_status tw_call_launch(const tw_plan *plan, const tw_plan_launch *launch)
{
    tw_channel *channel = plan->devices->channel;
    tw_call *call = &launch->call->call;
    if (!channel)
        return tw_fail(TW_INTERNAL, "%s: there are no other ranks", launch->site.origin);
    if (!launch->is_wait) {
        fill_in_addresses(launch);
        return tw_channel_start(channel, call);
    }
    /* Launched one by one behind a collective that hangs, kernels would fill the device's queue,
     * and then hold the host up with no deadline. */
    bool may_run_ahead = plan->is_steady[launch->site.segment] && !plan->profile;
    return may_run_ahead ? tw_channel_join(channel, call) : tw_channel_finish(channel, call);
}

bool tw_call_starts(const tw_plan_launch *launch, tw_collective_kind kind)
{
    return launch->call && !launch->is_wait && launch->call->call.collective.kind == kind;
}

size_t tw_call_bytes(const tw_plan_launch *launch)
{
    return launch->call && !launch->is_wait ? launch->call->bytes : 0;
}
