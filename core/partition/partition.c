/* Composites stay whole until their devices are final, so that one which moves still finds its
 * kernel. They are decomposed in a graph of their own, whose nodes are then placed like any others.
 * That recurses only as deep as composites are defined in terms of each other. */
#include "core/partition/partition.h"

#include <string.h>

#include "core/graph/fold.h"
#include "core/graph/rewrite.h"
#include "core/partition/survey.h"
#include "ops/descriptors.h"

/* Builds a node, or what stands for it, on inputs of the new graph. NULL on failure. */
typedef tw_value *const *placer(const tw_partitioner *state, const tw_node *node,
                                tw_value *const *inputs, tw_site site);

static int producer_device(const tw_value *value)
{
    return value->kind == TW_VALUE_COMPUTED ? value->producer->site.device : TW_NO_DEVICE;
}

static tw_value *const *build(const tw_partitioner *state, const tw_node *node,
                              tw_value *const *inputs, tw_site site)
{
    if (node->op->level == TW_VIEW)
        site.device = producer_device(inputs[0]);
    if (!tw_node_is_kernel(node))
        site.reason = NULL;
    state->graph->site = site;
    return tw_graph_apply(state->graph, node->op, inputs, node->input_count, node->attributes,
                          node->attributes_size);
}

/* Constants are copied, since the graph of parts does not last. */
static tw_value **images_of(tw_graph *graph, tw_value **images, tw_value *const *values,
                            size_t count)
{
    tw_value **found = tw_graph_allocate(graph, count, sizeof(tw_value *));
    for (size_t i = 0; found && i < count; i++) {
        const tw_value *value = values[i];
        if (!images[value->id])
            images[value->id] = tw_graph_constant(graph, value->dtype, value->shape, value->data);
        found[i] = images[value->id];
    }
    return tw_graph_failed(graph) ? NULL : found;
}

static tw_value *const *place_parts(const tw_partitioner *state, const tw_node *node,
                                    tw_value *const *inputs, tw_site site, placer *place)
{
    tw_graph *graph = state->graph;
    tw_graph *parts = tw_parts_of(state, node);
    tw_value **images =
        parts ? tw_graph_allocate(graph, parts->values.count, sizeof(tw_value *)) : NULL;
    tw_value **outputs = NULL;
    if (images) {
        for (size_t i = 0; i < node->input_count; i++)
            images[parts->inputs.items[i]->id] = inputs[i];
        for (size_t id = 0; id < parts->nodes.count; id++) {
            const tw_node *part = parts->nodes.items[id];
            tw_value **operands = images_of(graph, images, part->inputs, part->input_count);
            tw_value *const *placed = operands ? place(state, part, operands, site) : NULL;
            if (!placed)
                break;
            for (size_t i = 0; i < part->output_count; i++)
                images[part->outputs[i]->id] = placed[i];
        }
        outputs = images_of(graph, images, parts->results.items, parts->results.count);
    }
    tw_graph_destroy(parts);
    return outputs;
}

static void place_all(const tw_partitioner *state, tw_rewriter *rewriter, placer *place)
{
    const tw_graph *source = rewriter->source;
    for (size_t id = 0; id < source->nodes.count; id++) {
        const tw_node *node = source->nodes.items[id];
        tw_value **inputs = tw_rewriter_inputs(rewriter, node);
        tw_value *const *outputs = inputs ? place(state, node, inputs, node->site) : NULL;
        if (!outputs)
            return;
        for (size_t i = 0; i < node->output_count; i++)
            tw_rewriter_replace(rewriter, node->outputs[i], outputs[i]);
    }
}

/* ---- The first choice ---- */

static const char *add_refusal(const tw_partitioner *state, const tw_node *node, tw_site site,
                               const tw_message *refusal)
{
    return tw_graph_format(state->graph, "%s%s%s declined %s: %s", site.reason ? site.reason : "",
                           site.reason ? "; " : "",
                           state->devices->targets.items[site.device]->name, node->op->name,
                           refusal->text);
}

/* TW_NO_DEVICE if no input draws an assembly to a device. */
static int device_of_largest_input(const tw_partitioner *state, tw_value *const *inputs,
                                   size_t count)
{
    const tw_value *largest = NULL;
    for (size_t i = 0; i < count; i++) {
        int device = producer_device(inputs[i]);
        if (device != TW_NO_DEVICE && tw_may_attract_work(state, device) &&
            (!largest || tw_value_bytes(inputs[i]) > tw_value_bytes(largest)))
            largest = inputs[i];
    }
    return largest ? producer_device(largest) : TW_NO_DEVICE;
}

/* Whether to offer a composite's parts one by one, though this device takes them all: it would
 * decompose the node anyway, or earlier devices take enough of them. An update stays whole, to
 * follow its data. */
static bool shares_out_parts(const tw_partitioner *state, const tw_node *node, tw_site site)
{
    tw_message refusal;
    if (node->op->level != TW_COMPOSITE || site.device == 0 || site.segment == TW_UPDATE)
        return false;
    return !tw_offer_whole(state, site.device, node, &refusal) ||
           tw_is_worth_breaking_up(state, node, site.device);
}

static tw_value *const *place_on_first_taker(const tw_partitioner *state, const tw_node *node,
                                             tw_value *const *inputs, tw_site site)
{
    if (!tw_node_is_kernel(node)) {
        site.device = node->op->level == TW_COLLECTIVE
                          ? state->devices->channel_device
                          : device_of_largest_input(state, inputs, node->input_count);
        return build(state, node, inputs, site);
    }

    tw_site unplaced = site;
    for (site.device = 0; (size_t)site.device < state->devices->targets.count; site.device++) {
        tw_message refusal;
        if (!tw_offer(state, site.device, node, &refusal))
            site.reason = add_refusal(state, node, site, &refusal);
        else if (shares_out_parts(state, node, site))
            break;
        else
            return build(state, node, inputs, site);
    }
    if (node->op->level == TW_COMPOSITE)
        return place_parts(state, node, inputs, unplaced, place_on_first_taker);

    state->graph->site = unplaced;
    tw_graph_fail(state->graph, TW_UNSUPPORTED,
                  "%s; add a device that takes it, or turn strict-placement off", site.reason);
    return NULL;
}

/* An assembly that has no device yet, such as a padded input, goes to its first reader's. */
static void place_loose_assemblies(const tw_partitioner *state)
{
    const tw_graph *graph = state->graph;
    int *reading_devices = tw_partitioner_allocate(state, graph->nodes.count, sizeof(int));
    for (size_t id = graph->nodes.count; reading_devices && id-- > 0;) {
        tw_node *node = graph->nodes.items[id];
        if (node->op->level == TW_ASSEMBLY && node->site.device == TW_NO_DEVICE)
            node->site.device = reading_devices[id];
        int device = node->op->level == TW_VIEW ? reading_devices[id] : node->site.device;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i]->kind == TW_VALUE_COMPUTED)
                reading_devices[node->inputs[i]->producer->id] = device;
    }
}

/* ---- Improving on it ---- */

/* Then nothing is copied, and layout puts each variable where it is first used. */
static bool is_all_on_first_device(const tw_graph *graph)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->site.device > 0)
            return false;
    for (size_t id = 0; id < graph->values.count; id++) {
        tw_variable *variable = graph->values.items[id]->variable;
        const tw_variable *leader = variable ? tw_variable_leader(variable) : NULL;
        if (leader && (leader->target ? leader->device > 0 : !tw_variable_fits(leader, 0)))
            return false;
    }
    return true;
}

/* Takes the finished graph, since it must know the results and assignments. */
static tw_status improve(tw_graph *graph, const tw_devices *devices, bool keeps_islands)
{
    tw_arena arena = {.context = graph->arena.context};
    tw_partitioner state = {devices, graph, &arena, keeps_islands};
    graph->site.origin = NULL;
    place_loose_assemblies(&state);

    tw_survey survey;
    if (!is_all_on_first_device(graph) && tw_survey_take(&state, &survey)) {
        if (devices->named_count > 1 && !keeps_islands)
            tw_dissolve_islands(&survey);
        tw_choose_homes(&survey);
    }
    tw_arena_release(&arena);
    return tw_graph_take_status(graph);
}

tw_status tw_partition(const tw_graph *graph, const tw_devices *devices, bool keeps_islands,
                       tw_graph **out_graph)
{
    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    tw_partitioner state = {devices, rewriter.target, &rewriter.arena, keeps_islands};
    place_all(&state, &rewriter, place_on_first_taker);
    TW_TRY(tw_rewriter_finish(&rewriter, out_graph));

    tw_status status = improve(*out_graph, devices, keeps_islands);
    if (status) {
        tw_graph_destroy(*out_graph);
        *out_graph = NULL;
    }
    return status;
}

/* ---- Decomposing ---- */

static tw_value *const *place_on_site(const tw_partitioner *state, const tw_node *node,
                                      tw_value *const *inputs, tw_site site)
{
    tw_message refusal;
    if (node->op->level == TW_COMPOSITE && !tw_offer_whole(state, site.device, node, &refusal))
        return place_parts(state, node, inputs, site, place_on_site);
    return build(state, node, inputs, site);
}

/* Where a value's elements are, if that is settled. */
static int holding_device(const tw_value *value)
{
    value = tw_value_behind_views(value);
    if (value->variable && value->variable->target)
        return value->variable->device;
    return producer_device(value);
}

/* A gradient norm of other inputs, to offer and to build from. Borrows them. NULL on failure. */
static const tw_node *norm_of(const tw_partitioner *state, tw_value **inputs, size_t count)
{
    tw_node *norm = tw_partitioner_allocate(state, 1, sizeof *norm);
    tw_value *output = tw_partitioner_allocate(state, 1, sizeof *output);
    tw_value **outputs = tw_partitioner_allocate(state, 1, sizeof(tw_value *));
    if (!norm || !output || !outputs)
        return NULL;
    output->dtype = TW_F32;
    for (size_t i = 0; i < count; i++)
        if (inputs[i]->dtype == TW_F64)
            output->dtype = TW_F64;
    outputs[0] = output;
    *norm = (tw_node){.op = &tw_op_gradient_norm,
                      .inputs = inputs,
                      .input_count = count,
                      .outputs = outputs,
                      .output_count = 1};
    return norm;
}

/* Replaces the terms that lie on site's device by their norm, if it takes that. Returns how many
 * terms there are then. */
static size_t take_norm_there(const tw_partitioner *state, tw_value **terms, size_t count,
                              tw_site site)
{
    tw_value **held = tw_partitioner_allocate(state, count, sizeof(tw_value *));
    size_t held_count = 0;
    for (size_t i = 0; held && i < count; i++)
        if (holding_device(terms[i]) == site.device)
            held[held_count++] = terms[i];

    const tw_node *norm = held_count > 0 ? norm_of(state, held, held_count) : NULL;
    tw_message refusal;
    if (!norm || !tw_offer(state, site.device, norm, &refusal))
        return count;
    tw_value *const *outputs = place_on_site(state, norm, held, site);
    if (!outputs)
        return count;

    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (holding_device(terms[i]) != site.device)
            terms[kept++] = terms[i];
    terms[kept] = outputs[0];
    return kept + 1;
}

/* Other devices send one number each, rather than their gradients. */
static tw_value *const *place_norm(const tw_partitioner *state, const tw_node *node,
                                   tw_value *const *inputs, tw_site site)
{
    tw_value **terms = tw_partitioner_allocate(state, node->input_count, sizeof(tw_value *));
    if (!terms)
        return NULL;
    size_t count = node->input_count;
    memcpy(terms, inputs, count * sizeof(tw_value *));

    tw_site part = site;
    part.reason = "follows its gradients";
    for (part.device = 0; (size_t)part.device < state->devices->targets.count; part.device++)
        if (part.device != site.device && tw_may_attract_work(state, part.device))
            count = take_norm_there(state, terms, count, part);

    const tw_node *whole = norm_of(state, terms, count);
    tw_message refusal;
    if (whole && tw_offer(state, site.device, whole, &refusal))
        return place_on_site(state, whole, terms, site);
    return place_on_site(state, node, inputs, site);
}

static tw_value *const *place_finally(const tw_partitioner *state, const tw_node *node,
                                      tw_value *const *inputs, tw_site site)
{
    bool is_spread = false;
    for (size_t i = 0; node->op == &tw_op_gradient_norm && i < node->input_count; i++)
        is_spread |= holding_device(inputs[i]) != site.device;
    return is_spread ? place_norm(state, node, inputs, site)
                     : place_on_site(state, node, inputs, site);
}

tw_status tw_decompose(const tw_graph *graph, const tw_devices *devices, tw_graph **out_graph)
{
    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    tw_partitioner state = {devices, rewriter.target, .arena = &rewriter.arena};
    place_all(&state, &rewriter, place_finally);
    return tw_rewriter_finish(&rewriter, out_graph);
}
