#include "tests/compiler/checked_plans.h"

#include <string.h>

#include "tests/support/graphs.h"

/* A transfer must come straight from where a node or a variable has the tensor. A second one of the
 * same elements would repeat it, or else start from a mirror or a rearranged copy. */
static void assert_single_transfers(const tw_schedule *schedule)
{
    for (size_t i = 0; i < schedule->launches.count; i++) {
        const tw_launch *launch = &schedule->launches.items[i];
        if (launch->node)
            continue;
        const tw_buffer *source = launch->places[0].buffer;
        ck_assert(source->producer ? source->device == source->producer->site.device
                                   : source->kind == TW_BUFFER_VARIABLE &&
                                         source->leaf->kind == TW_VALUE_VARIABLE);
        for (const tw_launch *earlier = schedule->launches.items; earlier < launch; earlier++)
            if (!earlier->node && earlier->places[0].buffer == source &&
                earlier->site.device == launch->site.device)
                ck_abort_msg("%s is sent twice", launch->site.origin);
    }
}

static void assert_single_uploads(const tw_plan *plan)
{
    const tw_plan_exchange *uploads = plan->uploads.items;
    for (size_t i = 0; i < plan->uploads.count; i++)
        for (size_t j = 0; j < i; j++)
            ck_assert(uploads[i].position != uploads[j].position ||
                      uploads[i].target != uploads[j].target);
}

tw_plan *tw_checked_plan(tw_graph *graph, const tw_devices *devices, tw_compile_options options)
{
    tw_plan *plan;
    TW_ASSERT_OK(tw_graph_take_status(graph));
    TW_ASSERT_OK(tw_plan_create(graph, devices, options, &plan));
    assert_single_uploads(plan);

    tw_compilation compilation;
    TW_ASSERT_OK(tw_compile(graph, devices, options, &compilation));
    assert_single_transfers(&compilation.schedule);
    tw_compilation_release(&compilation);
    return plan;
}

tw_plan *tw_plan_and_run(tw_graph *graph, const tw_devices *devices)
{
    tw_plan *plan = tw_checked_plan(graph, devices, (tw_compile_options){0});
    TW_ASSERT_OK(tw_plan_run(plan, &graph->inputs.items[0]->data));
    return plan;
}

void tw_finish(tw_plan *plan, tw_devices *devices, tw_graph *graph)
{
    tw_plan_destroy(plan);
    tw_devices_close(devices);
    tw_graph_destroy(graph);
}

size_t tw_count_launches(const tw_plan *plan, const char *op, int device)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->launches.count; i++)
        count += strcmp(plan->launches.items[i].op, op) == 0 &&
                 plan->launches.items[i].site.device == device;
    return count;
}

size_t tw_largest_transfer(const tw_plan *plan, tw_segment segment)
{
    size_t largest = 0;
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tw_plan_launch *launch = &plan->launches.items[i];
        if (launch->site.segment == segment && launch->transfer_bytes > largest)
            largest = launch->transfer_bytes;
    }
    return largest;
}

bool tw_has_reason(const tw_plan *plan, const char *reason)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        const char *given = plan->launches.items[i].site.reason;
        if (given && strcmp(given, reason) == 0)
            return true;
    }
    return false;
}
