/* Running a plan. */
#include <inttypes.h>
#include <string.h>

#include "core/ranks/channel.h"
#include "core/runtime/launch.h"
#include "core/runtime/lookahead.h"

/* The segments that one call runs. */
typedef struct span {
    tw_segment first, last;
} span;

static bool includes(span segments, tw_segment segment)
{
    return segment >= segments.first && segment <= segments.last;
}

/* ---- Taking memory ---- */

static tw_status load_constants(tw_target *target, tw_plan_memory *memory)
{
    if (!memory->host_constants)
        return NULL;
    if (!memory->constants)
        TW_TRY(tw_target_allocate(target, memory->constant_bytes, &memory->constants));
    TW_TRY(
        tw_target_wait(target, tw_target_upload(target, memory->constants, memory->host_constants,
                                                memory->constant_bytes)));
    tw_free(target->context, memory->host_constants);
    memory->host_constants = NULL;
    return NULL;
}

static tw_status allocate_results(tw_plan *plan)
{
    tw_tensor *results = plan->results.items;
    for (size_t i = 0; i < plan->downloads.count; i++) {
        const tw_plan_exchange *download = &plan->downloads.items[i];
        tw_tensor *result = &results[download->position];
        if (!result->data)
            result->data = tw_arena_allocate(&plan->arena, download->bytes, 1);
        if (!result->data)
            return tw_out_of_memory();
    }
    for (size_t i = 0; i < plan->repeats.count; i++) {
        tw_plan_repeat repeat = plan->repeats.items[i];
        results[repeat.position].data = results[repeat.original].data;
    }
    return NULL;
}

/* After a failure, a later call carries on where this one stopped. */
static tw_status load(tw_plan *plan)
{
    for (size_t i = 0; i < plan->variables.count; i++)
        TW_TRY(tw_variable_load(plan->variables.items[i]));
    for (size_t i = 0; i < plan->devices->targets.count; i++)
        TW_TRY(load_constants(plan->devices->targets.items[i], &plan->memory[i]));
    TW_TRY(allocate_results(plan));
    plan->loaded = true;
    return NULL;
}

static void resolve_addresses(tw_plan *plan)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        for (size_t j = 0; j <= launch->operand_count; j++)
            launch->pointers[j] = tw_address_resolve(launch->addresses[j]);
    }
    for (size_t i = 0; i < plan->stages.count; i++)
        tw_stage_drop_recording(&plan->stages.items[i]);
    memset(plan->is_steady, 0, sizeof plan->is_steady);
}

/* A larger plan may have moved the arenas since this one last ran. */
static tw_status claim_shared_memory(tw_plan *plan)
{
    size_t device_count = plan->devices->targets.count;
    tw_target *const *targets = plan->devices->targets.items;
    for (size_t i = 0; i < device_count; i++) {
        TW_TRY(tw_target_reserve_arena(targets[i], plan->slot, plan->memory[i].arena_bytes));
        TW_TRY(tw_target_reserve_staging(targets[i], plan->memory[i].staging_bytes));
    }

    bool moved = false;
    for (size_t i = 0; i < device_count; i++) {
        uint64_t generation = targets[i]->arenas[plan->slot].generation;
        moved |= plan->memory[i].resolved_generation != generation;
        plan->memory[i].resolved_generation = generation;
    }
    if (moved)
        resolve_addresses(plan);
    return NULL;
}

tw_status tw_plan_reserve(tw_plan *plan)
{
    if (!plan->loaded)
        TW_TRY(load(plan));
    return claim_shared_memory(plan);
}

/* ---- Enqueuing ---- */

static tw_status upload_input(const tw_plan_exchange *upload, const void *elements,
                              tw_lookahead *lookahead)
{
    if (lookahead && tw_lookahead_holds(lookahead, upload, elements))
        return tw_lookahead_deliver(lookahead, upload);
    if (upload->staging.base)
        elements = memcpy(tw_address_resolve(upload->staging), elements, upload->bytes);
    return tw_target_upload(upload->target, tw_address_resolve(upload->address), elements,
                            upload->bytes);
}

static tw_status upload_inputs(const tw_plan *plan, const void *const *inputs,
                               tw_lookahead *lookahead)
{
    for (size_t i = 0; i < plan->uploads.count; i++) {
        const tw_plan_exchange *upload = &plan->uploads.items[i];
        if (inputs[upload->position])
            TW_TRY(tw_annotate(upload_input(upload, inputs[upload->position], lookahead),
                               "uploading the step's inputs"));
    }
    return NULL;
}

static tw_status launch_stages(tw_plan *plan, span segments)
{
    /* A first run pays for fresh pages and for what kernels set up lazily. */
    bool is_timed = plan->profile && plan->has_run[segments.first];
    for (size_t i = 0; i < plan->stages.count; i++) {
        tw_plan_stage *stage = &plan->stages.items[i];
        if (includes(segments, stage->launches->site.segment))
            TW_TRY(is_timed ? tw_stage_time(plan, stage) : tw_stage_start(plan, stage));
    }
    return NULL;
}

static void *result_of(const tw_plan *plan, const tw_plan_exchange *download)
{
    return (void *)plan->results.items[download->position].data;
}

static tw_status download_results(const tw_plan *plan, span segments)
{
    for (size_t i = 0; i < plan->downloads.count; i++) {
        const tw_plan_exchange *download = &plan->downloads.items[i];
        if (!includes(segments, download->segment))
            continue;
        void *host = download->staging.base ? tw_address_resolve(download->staging)
                                            : result_of(plan, download);
        tw_status status = tw_target_download(
            download->target, host, tw_address_resolve(download->address), download->bytes);
        TW_TRY(tw_annotate(status, "downloading the step's results"));
    }
    return NULL;
}

static tw_status enqueue(tw_plan *plan, const void *const *inputs, span segments,
                         tw_lookahead *lookahead)
{
    TW_TRY(upload_inputs(plan, inputs, lookahead));
    if (lookahead)
        tw_lookahead_vacate(lookahead, plan);
    TW_TRY(launch_stages(plan, segments));

    /* A download into memory that is not pinned may hold the host up until the kernels are done. */
    if (lookahead)
        tw_lookahead_send(lookahead);
    return download_results(plan, segments);
}

/* ---- Finishing ---- */

static void collect_results(const tw_plan *plan, span segments)
{
    for (size_t i = 0; i < plan->downloads.count; i++) {
        const tw_plan_exchange *download = &plan->downloads.items[i];
        if (download->staging.base && includes(segments, download->segment))
            memcpy(result_of(plan, download), tw_address_resolve(download->staging),
                   download->bytes);
    }
}

static tw_status report_checks(const tw_plan *plan)
{
    size_t first = plan->results.count - plan->checks.count;
    for (size_t i = 0; i < plan->checks.count; i++) {
        const tw_check *check = &plan->checks.items[i];
        int64_t offender = *(const int64_t *)plan->results.items[first + i].data;
        if (offender != TW_NO_OFFENDER)
            return tw_fail(TW_INVALID_DATA, "%s%s%s %" PRId64 " is out of range; expected %s",
                           check->origin ? check->origin : "", check->origin ? ": " : "",
                           check->subject, offender, check->expected);
    }
    return NULL;
}

/* Other ranks wait for the calls that a failure has left out. Passes status through. */
static tw_status break_off_calls(const tw_plan *plan, tw_status status)
{
    if (status && plan->calls.count > 0 && plan->devices->channel)
        tw_channel_break(plan->devices->channel);
    return status;
}

tw_status tw_plan_run_ahead(tw_plan *plan, const void *const *inputs, tw_segment first,
                            tw_segment last, tw_lookahead *lookahead)
{
    TW_TRY(break_off_calls(plan, tw_plan_reserve(plan)));
    span segments = {first, last};
    tw_status status = break_off_calls(plan, enqueue(plan, inputs, segments, lookahead));
    if (lookahead)
        tw_lookahead_wait(lookahead);
    for (size_t i = 0; i < plan->devices->targets.count; i++)
        status = tw_target_settle(plan->devices->targets.items[i], status);
    for (tw_segment segment = first; segment <= last; segment++) {
        plan->has_run[segment] = true;
        plan->is_steady[segment] |= !status;
    }
    TW_TRY(break_off_calls(plan, status));
    collect_results(plan, segments);
    return report_checks(plan);
}

tw_status tw_plan_run_segments(tw_plan *plan, const void *const *inputs, tw_segment first,
                               tw_segment last)
{
    return tw_plan_run_ahead(plan, inputs, first, last, NULL);
}

tw_status tw_plan_run(tw_plan *plan, const void *const *inputs)
{
    return tw_plan_run_segments(plan, inputs, TW_FORWARD, TW_UPDATE);
}
