/* Composites are decomposed in a graph of their own, whose nodes are then placed like any others.
 * That recurses only as deep as composites are defined in terms of each other. */
#include "core/partition/partition.h"

#include "core/graph/rewrite.h"
#include "core/graph/view.h"

typedef struct partitioner {
    const tw_devices *devices;
    tw_graph *target;
    tw_arena *arena; /* lasts until the pass ends */
} partitioner;

/* A graph whose inputs and results stand for the node's. NULL after failing the target. */
static tw_graph *decompose(const partitioner *state, const tw_node *node)
{
    tw_graph *parts;
    tw_graph_fail_with(state->target, tw_graph_create(state->target->names, &parts));
    if (!parts)
        return NULL;

    parts->site = node->site;
    tw_value **outputs = tw_graph_allocate(parts, node->output_count, sizeof(tw_value *));
    for (size_t i = 0; i < node->input_count; i++)
        tw_graph_input(parts, "an operand", node->inputs[i]->dtype, node->inputs[i]->shape, NULL);
    if (!tw_graph_failed(parts))
        node->op->decompose(node, parts->inputs.items, outputs);
    for (size_t i = 0; i < node->output_count && !tw_graph_failed(parts); i++)
        tw_graph_add_result(outputs[i]);

    if (!tw_graph_failed(parts))
        return parts;
    state->target->site.origin = NULL; /* the error names it already */
    tw_graph_fail_with(state->target, tw_graph_take_status(parts));
    tw_graph_destroy(parts);
    return NULL;
}

static bool has_kernel(const partitioner *state, int device, const tw_node *node,
                       tw_message *out_reason)
{
    tw_layout *layouts = tw_node_dense_layouts(node, state->arena);
    if (!layouts) {
        tw_graph_fail_with(state->target, tw_out_of_memory());
        return true;
    }
    tw_node_view view = tw_node_describe(node, layouts);
    return tw_target_find_kernel(state->devices->targets.items[device], &view, out_reason) != NULL;
}

static bool is_kernel(const tw_node *node)
{
    return node->op->level == TW_PRIMITIVE || node->op->level == TW_COMPOSITE;
}

/* NOLINTBEGIN(misc-no-recursion) */

static bool takes_parts(const partitioner *state, int device, const tw_node *node)
{
    if (node->op->level != TW_COMPOSITE)
        return false;
    tw_graph *parts = decompose(state, node);
    bool takes_all = parts != NULL;
    for (size_t i = 0; takes_all && i < parts->nodes.count; i++) {
        const tw_node *part = parts->nodes.items[i];
        tw_message reason;
        takes_all = !is_kernel(part) || has_kernel(state, device, part, &reason) ||
                    takes_parts(state, device, part);
    }
    tw_graph_destroy(parts);
    return takes_all;
}

static int device_of_inputs(const tw_node *node, tw_value *const *inputs)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (inputs[i]->producer && inputs[i]->producer->site.device != TW_NO_DEVICE)
            return inputs[i]->producer->site.device;
    return node->op->level == TW_VIEW ? TW_NO_DEVICE : 0;
}

static tw_value *const *place(const partitioner *state, const tw_node *node,
                              tw_value *const *inputs, tw_site site);

/* Constants are copied, since the graph of parts does not last. */
static tw_value *image_of(const partitioner *state, tw_value **images, const tw_value *value)
{
    if (!images[value->id])
        images[value->id] =
            tw_graph_constant(state->target, value->dtype, value->shape, value->data);
    return images[value->id];
}

static tw_value **images_of(const partitioner *state, tw_value **images, tw_value *const *values,
                            size_t count)
{
    tw_value **found = tw_graph_allocate(state->target, count, sizeof(tw_value *));
    for (size_t i = 0; found && i < count; i++)
        found[i] = image_of(state, images, values[i]);
    return tw_graph_failed(state->target) ? NULL : found;
}

static tw_value *const *place_parts(const partitioner *state, const tw_node *node,
                                    tw_value *const *inputs, tw_site site)
{
    tw_graph *parts = decompose(state, node);
    tw_value **images =
        parts ? tw_graph_allocate(state->target, parts->values.count, sizeof(tw_value *)) : NULL;
    tw_value **outputs = NULL;
    if (images) {
        for (size_t i = 0; i < node->input_count; i++)
            images[parts->inputs.items[i]->id] = inputs[i];
        for (size_t id = 0; id < parts->nodes.count; id++) {
            const tw_node *part = parts->nodes.items[id];
            tw_value **operands = images_of(state, images, part->inputs, part->input_count);
            tw_value *const *placed = operands ? place(state, part, operands, site) : NULL;
            if (!placed)
                break;
            for (size_t i = 0; i < part->output_count; i++)
                images[part->outputs[i]->id] = placed[i];
        }
        outputs = images_of(state, images, parts->results.items, parts->results.count);
    }
    tw_graph_destroy(parts);
    return outputs;
}

static tw_value *const *build(const partitioner *state, const tw_node *node,
                              tw_value *const *inputs, tw_site site)
{
    state->target->site = site;
    return tw_graph_apply(state->target, node->op, inputs, node->input_count, node->attributes,
                          node->attributes_size);
}

static const char *add_refusal(const partitioner *state, const tw_node *node, tw_site site,
                               const tw_message *refusal)
{
    return tw_graph_format(state->target, "%s%s%s declined %s: %s", site.reason ? site.reason : "",
                           site.reason ? "; " : "",
                           state->devices->targets.items[site.device]->name, node->op->name,
                           refusal->text);
}

/* Builds the node on inputs, asking the devices from site.device on. NULL on failure. */
static tw_value *const *place(const partitioner *state, const tw_node *node,
                              tw_value *const *inputs, tw_site site)
{
    if (!is_kernel(node)) {
        site.device = device_of_inputs(node, inputs);
        return build(state, node, inputs, site);
    }

    tw_site first = site;
    for (; (size_t)site.device < state->devices->targets.count; site.device++) {
        tw_message refusal;
        if (has_kernel(state, site.device, node, &refusal))
            return build(state, node, inputs, site);
        if (takes_parts(state, site.device, node))
            return place_parts(state, node, inputs, site);
        site.reason = add_refusal(state, node, site, &refusal);
    }
    if (node->op->level == TW_COMPOSITE)
        return place_parts(state, node, inputs, first);

    state->target->site = first;
    tw_graph_fail(state->target, TW_UNSUPPORTED,
                  "%s; add a device that takes it, or turn strict-placement off", site.reason);
    return NULL;
}

/* NOLINTEND(misc-no-recursion) */

tw_status tw_partition(const tw_graph *graph, const tw_devices *devices, tw_graph **out_graph)
{
    tw_rewriter rewriter;
    TW_TRY(tw_rewriter_start(&rewriter, graph));
    partitioner state = {devices, rewriter.target, &rewriter.arena};

    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        tw_site site = node->site;
        site.device = 0;
        tw_value **inputs = tw_rewriter_inputs(&rewriter, node);
        tw_value *const *outputs = inputs ? place(&state, node, inputs, site) : NULL;
        if (!outputs)
            break;
        for (size_t i = 0; i < node->output_count; i++)
            tw_rewriter_replace(&rewriter, node->outputs[i], outputs[i]);
    }
    return tw_rewriter_finish(&rewriter, out_graph);
}
