/* From a graph to a schedule. Like the graph's builders, this remembers running out of memory and
 * checks once at the end. */
#include <string.h>

#include "core/device/variable.h"
#include "core/graph/view.h"
#include "core/plan/orders.h"
#include "core/plan/schedule.h"
#include "ops/registry.h"

/* Where a value is. */
typedef struct location {
    tw_buffer *buffer;
    tw_region region;
} location;

typedef struct builder {
    tw_schedule *schedule;
    const tw_devices *devices;
    location *locations; /* by value id; a leaf's is made on first use */
    location *copies;    /* by value id: a dense copy, if a view has needed one */
    bool *is_row_major;  /* by value id: whether its readers want it so */
    bool *is_read;       /* a row for each value id: the devices that read it or a view of it */
    tw_site site;        /* of the launches being added */
    /* The start of each collective, which becomes its wait. */
    TW_VECTOR(tw_launch) calls;
    size_t first_unawaited; /* all before it have been waited for */
    size_t first_not_due;   /* none before it can still become overdue */
    bool out_of_memory;
    tw_buffer placeholder; /* stands in for buffers that could not be allocated */
} builder;

static const tw_node copy_node = {.op = &tw_op_copy, .input_count = 1, .output_count = 1};

static void *allocate(builder *state, size_t count, size_t item_size)
{
    void *memory = tw_arena_allocate(&state->schedule->arena, count, item_size);
    state->out_of_memory |= !memory;
    return memory;
}

static tw_buffer *add_buffer(builder *state, tw_buffer description)
{
    tw_schedule *schedule = state->schedule;
    tw_buffer *buffer = allocate(state, 1, sizeof *buffer);
    if (!buffer || !TW_APPEND(&schedule->arena, &schedule->buffers, buffer)) {
        state->out_of_memory = true;
        return &state->placeholder;
    }
    *buffer = description;
    return buffer;
}

/* layout has no gaps. */
static location add_temporary(builder *state, tw_layout layout)
{
    tw_buffer description = {
        .kind = TW_BUFFER_TEMPORARY,
        .device = state->site.device,
        .bytes = tw_shape_bytes(tw_layout_shape(&layout), layout.dtype),
    };
    return (location){add_buffer(state, description), {.layout = layout}};
}

static location *locate(builder *state, const tw_value *value)
{
    location *found = &state->locations[value->id];
    if (found->buffer)
        return found;

    tw_buffer description = {
        .kind = value->kind == TW_VALUE_INPUT ? TW_BUFFER_INPUT : TW_BUFFER_CONSTANT,
        .device = TW_NO_DEVICE,
        .bytes = tw_shape_bytes(value->shape, value->dtype),
        .leaf = value,
    };
    if (value->variable) {
        description.kind = TW_BUFFER_VARIABLE;
        if (value->variable->target)
            description.device = value->variable->device;
    }
    *found = (location){add_buffer(state, description), {.layout = tw_value_dense_layout(value)}};
    return found;
}

static tw_place place_of(const location *where)
{
    size_t element_size = tw_dtype_size(where->region.layout.dtype);
    return (tw_place){where->buffer, (size_t)where->region.offset * element_size};
}

static void append(builder *state, tw_launch launch)
{
    state->out_of_memory |= !TW_APPEND(&state->schedule->arena, &state->schedule->launches, launch);
}

static void await_call(builder *state, size_t number)
{
    tw_launch *launch = &state->calls.items[number];
    if (launch->is_wait)
        return;
    launch->is_wait = true;
    launch->site.segment = state->site.segment;
    append(state, *launch);
}

static void await_all_calls(builder *state)
{
    while (state->first_unawaited < state->calls.count)
        await_call(state, state->first_unawaited++);
}

/* Nothing reads what a pipeline's stage only sends. It has a whole turn to leave, and is then
 * waited for, so that its memory is free again. The calls that have a turn are in its order. */
static void await_overdue_calls(builder *state)
{
    for (; state->first_not_due < state->calls.count; state->first_not_due++) {
        int32_t turn = state->calls.items[state->first_not_due].site.turns[TW_FORWARD];
        if (turn == 0)
            continue;
        if (turn + 1 >= state->site.turns[TW_FORWARD])
            return;
        await_call(state, state->first_not_due);
    }
}

static void start_call(builder *state, tw_launch launch)
{
    launch.call = state->calls.count;
    append(state, launch);
    state->out_of_memory |= !TW_APPEND(&state->schedule->arena, &state->calls, launch);
    for (size_t i = launch.input_count; i < launch.operand_count; i++)
        launch.places[i].buffer->filling_call = state->calls.count;
}

/* node is NULL for a transfer. */
static void add_launch(builder *state, const tw_node *node, const location *operands)
{
    tw_launch launch = {
        .node = node,
        .site = state->site,
        .input_count = node ? node->input_count : 1,
        .operand_count = node ? node->input_count + node->output_count : 2,
    };
    launch.places = allocate(state, launch.operand_count, sizeof *launch.places);
    launch.layouts = allocate(state, launch.operand_count, sizeof *launch.layouts);
    if (state->out_of_memory)
        return;

    await_overdue_calls(state);
    bool writes = false;
    for (size_t i = 0; i < launch.operand_count; i++) {
        if (operands[i].buffer->filling_call > 0)
            await_call(state, operands[i].buffer->filling_call - 1);
        launch.places[i] = place_of(&operands[i]);
        launch.layouts[i] = operands[i].region.layout;
        writes |= i >= launch.input_count && tw_layout_count(&launch.layouts[i]) > 0;
    }
    if (node && node->op->level == TW_COLLECTIVE)
        start_call(state, launch);
    else if (writes)
        append(state, launch);
}

/* Gives a leaf that has no device yet this one. */
static void settle(builder *state, tw_buffer *buffer, int device)
{
    if (buffer->device != TW_NO_DEVICE)
        return;
    if (buffer->kind == TW_BUFFER_VARIABLE)
        device = tw_variable_place(buffer->leaf->variable, state->devices, device);
    buffer->device = device;
}

/* The buffer or its mirror on a device, or NULL. */
static tw_buffer *mirror_on(tw_buffer *buffer, int device)
{
    while (buffer && buffer->device != device)
        buffer = buffer->mirror;
    return buffer;
}

static void add_mirror(const builder *state, tw_buffer *original, tw_buffer *mirror)
{
    if (state->out_of_memory)
        return;
    mirror->mirror = original->mirror;
    original->mirror = mirror;
}

/* What users would know a buffer's contents by. */
static const char *name_contents(builder *state, const tw_buffer *buffer)
{
    const tw_node *producer = buffer->producer;
    if (!producer)
        return buffer->leaf ? buffer->leaf->name : NULL;
    if (!producer->site.origin)
        return producer->op->name;
    const char *name = tw_arena_format(&state->schedule->arena, "%s of %s", producer->op->name,
                                       producer->site.origin);
    state->out_of_memory |= !name;
    return name;
}

static void add_transfer(builder *state, tw_buffer *source, tw_buffer *target)
{
    tw_site reader = state->site;
    state->site.origin = name_contents(state, source);
    state->site.reason = NULL;
    tw_region whole = {.layout = tw_layout_dense(TW_U8, TW_SHAPE((int64_t)source->bytes))};
    add_launch(state, NULL, (location[]){{source, whole}, {target, whole}});
    state->site = reader;
}

/* The same contents on the current device, to which no buffer is brought twice. Inputs and
 * constants come from the host rather than from another device. A variable's mirror holds its value
 * from before the step, which is the only one that nodes read. */
static location bring(builder *state, location where)
{
    tw_buffer *original = where.buffer;
    settle(state, original, state->site.device);
    where.buffer = mirror_on(original, state->site.device);
    if (where.buffer)
        return where;

    tw_buffer description = *original;
    description.device = state->site.device;
    description.filling_call = 0;
    if (description.kind == TW_BUFFER_VARIABLE)
        description.kind =
            original->leaf->kind == TW_VALUE_CONSTANT ? TW_BUFFER_CONSTANT : TW_BUFFER_TEMPORARY;
    where.buffer = add_buffer(state, description);
    add_mirror(state, original, where.buffer);
    if (description.kind == TW_BUFFER_TEMPORARY)
        add_transfer(state, original, where.buffer);
    return where;
}

static void add_copy(builder *state, location target, location source)
{
    add_launch(state, &copy_node, (location[]){bring(state, source), target});
}

/* A copy on the current device. */
static location copy_as(builder *state, location source, tw_layout layout)
{
    location copy = add_temporary(state, layout);
    add_copy(state, copy, source);
    return copy;
}

static location copy_of(builder *state, location source)
{
    const tw_layout *layout = &source.region.layout;
    return copy_as(state, source, tw_layout_dense(layout->dtype, tw_layout_shape(layout)));
}

/* Makes the device where a value is the current one, or the first for an unused leaf. */
static void follow(builder *state, const location *where)
{
    settle(state, where->buffer, 0);
    state->site.device = where->buffer->device;
}

static bool *readers_of(const builder *state, const tw_value *value)
{
    return &state->is_read[value->id * state->devices->targets.count];
}

static void find_readers(const builder *state, const tw_graph *graph)
{
    for (size_t i = 0; i < graph->assigned.count; i++) {
        const tw_value *assigned = graph->assigned.items[i];
        if (assigned->variable->target)
            readers_of(state, assigned->assigned)[assigned->variable->device] = true;
    }
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const tw_node *node = graph->nodes.items[id];
        for (size_t i = 0; node->op->level != TW_VIEW && i < node->input_count; i++)
            readers_of(state, node->inputs[i])[node->site.device] = true;
        for (size_t i = 0; node->op->level == TW_VIEW && i < node->output_count; i++)
            for (size_t device = 0; device < state->devices->targets.count; device++)
                readers_of(state, node->inputs[0])[device] |=
                    readers_of(state, node->outputs[i])[device];
    }
}

/* Each device that reads the view makes the dense copy for itself. Sending it instead would send
 * the same elements twice to a device that also reads the input. */
static void copy_for_readers(builder *state, const tw_value *view, const location *input,
                             location *copy)
{
    for (int device = 0; (size_t)device < state->devices->targets.count; device++) {
        if (!readers_of(state, view)[device] || mirror_on(copy->buffer, device))
            continue;
        state->site.device = device;
        location made = copy_of(state, *input);
        if (copy->buffer)
            add_mirror(state, copy->buffer, made.buffer);
        else
            *copy = made;
    }
    if (!copy->buffer) {
        follow(state, input);
        *copy = copy_of(state, *input);
    }
}

/* Only the views that need a copy read it. So a kernel's strides, and with them its rounding, do
 * not depend on which other nodes have run, and a recomputed node repeats exactly. */
static void lay_out_view(builder *state, const tw_node *node)
{
    location *input = locate(state, node->inputs[0]);
    location *copy = &state->copies[node->inputs[0]->id];
    for (size_t i = 0; i < node->output_count; i++) {
        location *output = &state->locations[node->outputs[i]->id];
        output->buffer = input->buffer;
        if (tw_view_region(node, i, &input->region, &output->region))
            continue;
        copy_for_readers(state, node->outputs[i], input, copy);
        output->buffer = copy->buffer;
        tw_view_region(node, i, &copy->region, &output->region);
    }
}

static const tw_target *current_target(const builder *state)
{
    return state->devices->targets.items[state->site.device];
}

/* For layouts that are not all dense. An assembly becomes copies, which take all strides. */
static bool is_taken(const builder *state, const tw_node *node, const tw_layout *layouts)
{
    if (node->op->level == TW_COLLECTIVE)
        return false;
    tw_node_view view = tw_node_describe(node, layouts);
    tw_message reason;
    return node->op->level == TW_ASSEMBLY ||
           tw_target_find_kernel(current_target(state), &view, &reason);
}

/* Tries other strides for one operand, and keeps them if the kernel takes them. */
static bool try_layout(const builder *state, const tw_node *node, tw_layout *layouts,
                       size_t operand, tw_layout layout)
{
    tw_layout previous = layouts[operand];
    if (memcmp(previous.strides, layout.strides, sizeof layout.strides) == 0)
        return true;
    layouts[operand] = layout;
    if (is_taken(state, node, layouts))
        return true;
    layouts[operand] = previous;
    return false;
}

static tw_layout *dense_layouts(builder *state, const tw_node *node)
{
    tw_layout *layouts = tw_node_dense_layouts(node, &state->schedule->arena);
    state->out_of_memory |= !layouts;
    return layouts;
}

/* Layouts without gaps, of the inputs and then the outputs, that the kernel takes. It is known to
 * take dense ones. NULL when memory runs out. */
static tw_layout *choose_orders(builder *state, const tw_node *node)
{
    tw_layout *layouts = dense_layouts(state, node);
    tw_layout *given = allocate(state, node->input_count, sizeof *given);
    if (state->out_of_memory)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        given[i] = locate(state, node->inputs[i])->region.layout;

    if (state->schedule->keeps_row_major ||
        !tw_propose_layouts(node, current_target(state), given, layouts))
        return layouts;
    if (!is_taken(state, node, layouts))
        return dense_layouts(state, node);
    for (size_t i = 0; i < node->output_count; i++) {
        const tw_value *output = node->outputs[i];
        if (state->is_row_major[output->id])
            try_layout(state, node, layouts, node->input_count + i, tw_value_dense_layout(output));
    }
    return layouts;
}

static void lay_out_assembly(builder *state, const tw_node *node)
{
    const tw_layout *layouts = choose_orders(state, node);
    if (!layouts)
        return;
    location output = add_temporary(state, layouts[node->input_count]);
    output.buffer->producer = node;
    for (size_t i = 0; i < node->input_count; i++) {
        if (tw_layout_count(&layouts[i]) == 0)
            continue;
        tw_region part = tw_assembly_region(node, i, &output.region.layout);
        add_copy(state, (location){output.buffer, part}, *locate(state, node->inputs[i]));
    }
    state->locations[node->outputs[0]->id] = output;
}

/* An input stays where it is if the kernel takes its strides. Failing that, the cheapest copy is
 * one that keeps its order. */
static location fit_input(builder *state, const tw_node *node, tw_layout *layouts, size_t input)
{
    location where = bring(state, *locate(state, node->inputs[input]));
    if (try_layout(state, node, layouts, input, where.region.layout))
        return where;
    if (!state->schedule->keeps_row_major)
        try_layout(state, node, layouts, input, tw_layout_packed(&where.region.layout));
    return copy_as(state, where, layouts[input]);
}

static void lay_out_kernel(builder *state, const tw_node *node)
{
    location *operands = allocate(state, node->input_count + node->output_count, sizeof *operands);
    tw_layout *layouts = choose_orders(state, node);
    if (!operands || !layouts)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = fit_input(state, node, layouts, i);

    for (size_t i = 0; i < node->output_count; i++) {
        size_t operand = node->input_count + i;
        operands[operand] = add_temporary(state, layouts[operand]);
        operands[operand].buffer->producer = node;
        state->locations[node->outputs[i]->id] = operands[operand];
    }
    add_launch(state, node, operands);
}

/* Brings a value to the current device, and out of any variable that it is a view of, since
 * assignments may change that. */
static location detach(builder *state, const tw_value *value)
{
    location where = bring(state, *locate(state, value));
    return where.buffer->kind == TW_BUFFER_VARIABLE ? copy_of(state, where) : where;
}

static void add_fetch(builder *state, const tw_value *value, tw_fetch *fetch)
{
    if ((value->producer ? value->producer->site.segment : TW_FORWARD) != state->site.segment)
        return;
    follow(state, locate(state, value));
    location where = detach(state, value);
    if (!tw_layout_is_dense(&where.region.layout))
        where = copy_of(state, where);
    *fetch = (tw_fetch){place_of(&where), state->site.segment};
}

/* Makes what the segment has computed for the host ready to be fetched at its end. */
static void end_segment(builder *state, const tw_graph *graph, tw_segment segment)
{
    state->site = (tw_site){.origin = "the results", .segment = segment};
    /* No run ends with the backward segment, so its collectives may go on into the update. */
    if (segment != TW_BACKWARD)
        await_all_calls(state);
    tw_fetch *fetch = state->schedule->fetches;
    for (size_t i = 0; i < graph->results.count && !state->out_of_memory; i++)
        add_fetch(state, graph->results.items[i], fetch++);
    for (size_t i = 0; i < graph->checks.count && !state->out_of_memory; i++)
        add_fetch(state, graph->checks.items[i].offender, fetch++);
}

static void add_assignments(builder *state, const tw_graph *graph)
{
    location *sources = allocate(state, graph->assigned.count, sizeof *sources);
    if (!sources)
        return;
    state->site = (tw_site){.origin = "the update", .segment = TW_UPDATE};
    for (size_t i = 0; i < graph->assigned.count; i++) {
        const tw_value *variable = graph->assigned.items[i];
        follow(state, locate(state, variable));
        sources[i] = detach(state, variable->assigned);
    }
    for (size_t i = 0; i < graph->assigned.count; i++) {
        location *variable = locate(state, graph->assigned.items[i]);
        follow(state, variable);
        add_copy(state, *variable, sources[i]);
    }
}

static void lay_out_node(builder *state, const tw_node *node)
{
    state->site = node->site;
    if (node->op->level == TW_VIEW)
        lay_out_view(state, node);
    else if (node->op->level == TW_ASSEMBLY)
        lay_out_assembly(state, node);
    else
        lay_out_kernel(state, node);
}

tw_status tw_schedule_build(tw_schedule *schedule, const tw_graph *graph, const tw_devices *devices)
{
    builder state = {.schedule = schedule, .devices = devices};
    state.locations = allocate(&state, graph->values.count, sizeof *state.locations);
    state.copies = allocate(&state, graph->values.count, sizeof *state.copies);
    state.is_row_major = allocate(&state, graph->values.count, sizeof *state.is_row_major);
    state.is_read = allocate(&state, graph->values.count, devices->targets.count * sizeof(bool));
    if (state.out_of_memory)
        return tw_out_of_memory();
    tw_mark_row_major_values(graph, state.is_row_major);
    find_readers(&state, graph);
    schedule->fetch_count = graph->results.count + graph->checks.count;
    schedule->fetches = allocate(&state, schedule->fetch_count, sizeof *schedule->fetches);

    size_t id = 0;
    for (tw_segment segment = TW_FORWARD; segment < TW_SEGMENT_COUNT; segment++) {
        while (!state.out_of_memory && id < graph->nodes.count &&
               graph->nodes.items[id]->site.segment == segment)
            lay_out_node(&state, graph->nodes.items[id++]);
        end_segment(&state, graph, segment);
    }
    if (!state.out_of_memory)
        add_assignments(&state, graph);
    return state.out_of_memory ? tw_out_of_memory() : NULL;
}
