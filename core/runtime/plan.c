/* From a schedule to a plan: preparing kernels, and giving every buffer an address. */
#include "core/runtime/plan.h"

#include <string.h>

#include "core/base/map.h"
#include "core/graph/view.h"
#include "core/plan/pack.h"
#include "core/runtime/calls.h"
#include "core/runtime/launch.h"
#include "core/runtime/stages.h"

/* NULL stays NULL. False when memory runs out. */
static bool keep_text(tw_plan *plan, const char **text)
{
    if (!*text)
        return true;
    *text = tw_arena_copy_text(&plan->arena, *text);
    return *text != NULL;
}

static tw_target *target_of(const tw_plan *plan, int device)
{
    return plan->devices->targets.items[device];
}

/* Every buffer starts at a multiple of TW_DEVICE_ALIGNMENT. NULL when memory runs out. */
static const size_t *alignments_of(const tw_launch *scheduled, tw_arena *arena)
{
    size_t *alignments = tw_arena_allocate(arena, scheduled->operand_count, sizeof *alignments);
    for (size_t i = 0; alignments && i < scheduled->operand_count; i++) {
        alignments[i] = TW_DEVICE_ALIGNMENT;
        while (scheduled->places[i].offset % alignments[i] != 0)
            alignments[i] /= 2;
    }
    return alignments;
}

static tw_status add_next_launch(tw_plan *plan, tw_schedule *schedule)
{
    const tw_launch *scheduled = &schedule->launches.items[plan->launches.count];
    size_t address_count = scheduled->operand_count + 1;
    tw_plan_launch launch = {
        .target = target_of(plan, scheduled->site.device),
        .operand_count = scheduled->operand_count,
        .addresses = tw_arena_allocate(&plan->arena, address_count, sizeof(tw_address)),
        .pointers = tw_arena_allocate(&plan->arena, address_count, sizeof(void *)),
        .op = scheduled->node ? scheduled->node->op->name : "transfer",
        .site = scheduled->site,
    };
    if (!scheduled->node) {
        launch.source = target_of(plan, scheduled->places[0].buffer->device);
        launch.transfer_bytes = scheduled->places[0].buffer->bytes;
    }
    if (!launch.site.origin)
        launch.site.origin = "the step";
    if (!launch.addresses || !launch.pointers || !keep_text(plan, &launch.site.origin) ||
        !keep_text(plan, &launch.site.reason) || !TW_APPEND(&plan->arena, &plan->launches, launch))
        return tw_out_of_memory();
    if (!scheduled->node)
        return NULL;
    if (scheduled->node->op->level == TW_COLLECTIVE)
        return tw_call_plan(plan, schedule);

    tw_node_view view = tw_node_describe(scheduled->node, scheduled->layouts);
    view.alignments = alignments_of(scheduled, &schedule->arena);
    if (!view.alignments)
        return tw_out_of_memory();
    tw_prepared **prepared = &plan->launches.items[plan->launches.count - 1].prepared;
    return tw_annotate(tw_kernel_acquire(launch.target, &view, prepared), "%s", launch.site.origin);
}

static bool has_own_memory(const tw_buffer *buffer, int device)
{
    return buffer->device == device && !buffer->home;
}

static tw_status plan_arena(tw_plan *plan, tw_schedule *schedule, int device)
{
    size_t most = schedule->buffers.count + plan->launches.count;
    tw_lifetime *lifetimes = tw_arena_allocate(&schedule->arena, most, sizeof *lifetimes);
    if (!lifetimes)
        return tw_out_of_memory();

    size_t count = 0;
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        tw_buffer *buffer = schedule->buffers.items[i];
        bool in_arena = buffer->kind == TW_BUFFER_TEMPORARY || buffer->kind == TW_BUFFER_INPUT;
        if (in_arena && has_own_memory(buffer, device) && buffer->bytes > 0)
            lifetimes[count++] =
                (tw_lifetime){buffer->bytes, buffer->first_use, buffer->last_use, &buffer->offset};
    }
    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        if (launch->site.device != device || !launch->prepared)
            continue;
        size_t *offset = &launch->addresses[launch->operand_count].offset;
        if (launch->prepared->scratch_bytes > 0)
            lifetimes[count++] =
                (tw_lifetime){launch->prepared->scratch_bytes, i + 1, i + 1, offset};
    }
    return tw_pack_arena(plan->arena.context, lifetimes, count, &plan->memory[device].arena_bytes);
}

static tw_status gather_constants(tw_plan *plan, const tw_schedule *schedule, int device)
{
    tw_plan_memory *memory = &plan->memory[device];
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        tw_buffer *buffer = schedule->buffers.items[i];
        if (buffer->kind == TW_BUFFER_CONSTANT && has_own_memory(buffer, device)) {
            buffer->offset = memory->constant_bytes;
            memory->constant_bytes += tw_align_bytes(buffer->bytes);
        }
    }

    memory->host_constants = tw_allocate(plan->arena.context, memory->constant_bytes, 1);
    if (!memory->host_constants)
        return tw_out_of_memory();
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        const tw_buffer *buffer = schedule->buffers.items[i];
        if (buffer->kind == TW_BUFFER_CONSTANT && has_own_memory(buffer, device))
            memcpy((char *)memory->host_constants + buffer->offset, buffer->leaf->data,
                   buffer->bytes);
    }
    return NULL;
}

static tw_address address_of(tw_plan *plan, tw_place place)
{
    const tw_buffer *home = tw_buffer_home(place.buffer);
    tw_address address = {&target_of(plan, home->device)->arenas[plan->slot].memory,
                          home->offset + place.offset};
    if (home->kind == TW_BUFFER_VARIABLE)
        address.base = &home->leaf->variable->memory;
    else if (home->kind == TW_BUFFER_CONSTANT)
        address.base = &plan->memory[home->device].constants;
    return address;
}

static void address_operands(tw_plan *plan, const tw_schedule *schedule)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        tw_plan_launch *launch = &plan->launches.items[i];
        for (size_t j = 0; j < launch->operand_count; j++)
            launch->addresses[j] = address_of(plan, schedule->launches.items[i].places[j]);
        launch->addresses[launch->operand_count].base = &launch->target->arenas[plan->slot].memory;
    }
}

static tw_plan_exchange exchange_with(tw_plan *plan, tw_place place, const tw_value *value,
                                      size_t position)
{
    return (tw_plan_exchange){
        .target = target_of(plan, place.buffer->device),
        .address = address_of(plan, place),
        .bytes = tw_shape_bytes(value->shape, value->dtype),
        .position = position,
    };
}

/* These return false when memory runs out. */

static bool list_leaves(tw_plan *plan, const tw_schedule *schedule)
{
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        tw_buffer *buffer = schedule->buffers.items[i];
        if (buffer->device == TW_NO_DEVICE)
            continue;
        if (buffer->kind == TW_BUFFER_INPUT) {
            tw_plan_exchange upload =
                exchange_with(plan, (tw_place){buffer, 0}, buffer->leaf, buffer->leaf->position);
            if (!TW_APPEND(&plan->arena, &plan->uploads, upload))
                return false;
        } else if (buffer->kind == TW_BUFFER_VARIABLE) {
            if (!TW_APPEND(&plan->arena, &plan->variables, buffer->leaf->variable))
                return false;
        }
    }
    return true;
}

/* A download under a key, which ends before its position. */
typedef struct known_download {
    tw_address address;
    size_t bytes, segment;
    size_t position;
} known_download;

/* known holds the earlier downloads. */
static bool add_download(tw_plan *plan, tw_schedule *schedule, tw_map *known, const tw_value *value)
{
    size_t position = plan->results.count;
    tw_plan_exchange download =
        exchange_with(plan, schedule->fetches[position].place, value, position);
    download.segment = schedule->fetches[position].segment;
    tw_tensor result = {.name = "", .dtype = value->dtype, .shape = value->shape};
    known_download *own = tw_arena_allocate(&schedule->arena, 1, sizeof *own);
    if (!own || !TW_APPEND(&plan->arena, &plan->results, result))
        return false;

    *own = (known_download){download.address, download.bytes, download.segment, position};
    const size_t key_size = offsetof(known_download, position);
    const known_download *earlier = tw_map_find(known, own, key_size);
    if (earlier)
        return TW_APPEND(&plan->arena, &plan->repeats,
                         (tw_plan_repeat){position, earlier->position});
    return tw_map_put(known, &schedule->arena, own, key_size, own) &&
           TW_APPEND(&plan->arena, &plan->downloads, download);
}

static bool list_results(tw_plan *plan, tw_schedule *schedule, const tw_graph *graph)
{
    tw_map known = {0};
    for (size_t i = 0; i < graph->results.count; i++)
        if (!add_download(plan, schedule, &known, graph->results.items[i]))
            return false;
    for (size_t i = 0; i < graph->checks.count; i++) {
        tw_check check = graph->checks.items[i];
        if (!add_download(plan, schedule, &known, check.offender))
            return false;
        check.offender = NULL;
        if (!keep_text(plan, &check.origin) || !keep_text(plan, &check.subject) ||
            !keep_text(plan, &check.expected) || !TW_APPEND(&plan->arena, &plan->checks, check))
            return false;
    }
    return true;
}

static tw_status fill_plan(tw_plan *plan, tw_schedule *schedule, const tw_graph *graph)
{
    size_t device_count = plan->devices->targets.count;
    plan->memory = tw_arena_allocate(&plan->arena, device_count, sizeof *plan->memory);
    if (!plan->memory)
        return tw_out_of_memory();

    while (plan->launches.count < schedule->launches.count)
        TW_TRY(add_next_launch(plan, schedule));
    TW_TRY(tw_stages_create(plan, schedule));
    for (int device = 0; (size_t)device < device_count; device++) {
        TW_TRY(plan_arena(plan, schedule, device));
        TW_TRY(gather_constants(plan, schedule, device));
    }
    address_operands(plan, schedule);
    if (!list_leaves(plan, schedule) || !list_results(plan, schedule, graph))
        return tw_out_of_memory();
    return tw_stages_plan_staging(plan, &schedule->arena);
}

tw_status tw_plan_create(const tw_graph *graph, const tw_devices *devices,
                         tw_compile_options options, tw_plan **out_plan)
{
    *out_plan = NULL;
    tw_plan *plan = tw_allocate(graph->arena.context, 1, sizeof *plan);
    if (!plan)
        return tw_out_of_memory();
    plan->arena.context = graph->arena.context;
    plan->devices = devices;
    plan->slot = options.arena;

    tw_compilation compilation;
    tw_status status = tw_compile(graph, devices, options, &compilation);
    if (!status)
        status = fill_plan(plan, &compilation.schedule, graph);
    tw_compilation_release(&compilation);

    if (status)
        tw_plan_destroy(plan);
    else
        *out_plan = plan;
    return status;
}

void tw_plan_destroy(tw_plan *plan)
{
    if (!plan)
        return;
    tw_context *context = plan->arena.context;
    for (size_t i = 0; i < plan->stages.count; i++)
        tw_stage_drop_recording(&plan->stages.items[i]);
    for (size_t i = 0; i < plan->launches.count; i++)
        tw_kernel_give_back(plan->launches.items[i].target, plan->launches.items[i].prepared);
    for (size_t i = 0; plan->memory && i < plan->devices->targets.count; i++) {
        tw_free(context, plan->memory[i].host_constants);
        tw_target_deallocate(plan->devices->targets.items[i], plan->memory[i].constants);
    }
    tw_arena_release(&plan->arena);
    tw_free(context, plan);
}
