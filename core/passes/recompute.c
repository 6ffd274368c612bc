/* The forward segment is cut into stretches at places where few bytes are alive. What one stretch
 * hands to a later one is kept. The backward segment builds everything else again when it first
 * needs it, except in the last stretch, which it starts with. Each micro-batch of a pipeline is cut
 * on its own.
 *
 * Even without that, a GELU's output is not worth keeping: its input is kept for its gradient, and
 * one quick pass gives it again. In a transformer it is a quarter of the activations. Beside a
 * GPU's products that pass is not quick, so there it is kept. */
#include "core/graph/rewrite.h"
#include "core/passes/passes.h"
#include "ops/descriptors.h"

/* The elements of a forward kernel's or assembly's output, which its views share. */
typedef struct storage {
    size_t last_forward_use; /* a node's id */
    bool is_saved;           /* the backward segment reads it */
    bool is_pinned;          /* the update or the host does, or a collective gave it; it stays */
} storage;

/* The nodes first to end - 1. */
typedef struct span {
    size_t first, end;
} span;

/* A node that waits for its inputs to be rebuilt. */
typedef struct frame {
    const tw_node *node;
    size_t next_input;
} frame;

/* Sums of bytes are only compared, so they are doubles, which cannot overflow. */
typedef struct recomputer {
    tw_rewriter rewriter;
    tw_node *const *nodes;
    size_t forward_count;
    bool drops_only_gelus;
    const tw_devices *devices; /* if it does */

    /* By value id. */
    storage *storages;
    const tw_value **owners; /* whose storage a forward value lies in; NULL for all others */
    tw_value **rebuilt;

    /* By the id of a forward node, with one more entry for the segment's end. */
    double *saved_before; /* bytes that earlier nodes leave for the backward segment */
    double *cut_bytes;    /* bytes that earlier nodes leave for this or later forward nodes */
    size_t *stretch_ends; /* the id of the first node after its stretch */
    bool *is_in_last_stretch;
    frame *stack;
} recomputer;

/* ---- Who needs what ---- */

static double bytes_of(const tw_value *value)
{
    return (double)tw_shape_bytes(value->shape, value->dtype);
}

static void note_uses(recomputer *state, const tw_node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const tw_value *owner = state->owners[node->inputs[i]->id];
        if (!owner)
            continue;
        storage *used = &state->storages[owner->id];
        if (node->site.segment == TW_FORWARD)
            used->last_forward_use = node->id;
        used->is_saved |= node->site.segment == TW_BACKWARD;
        used->is_pinned |= node->site.segment == TW_UPDATE;
    }
}

static void survey(recomputer *state, const size_t *effect_counts)
{
    for (size_t id = 0; id < state->rewriter.source->nodes.count; id++) {
        const tw_node *node = state->nodes[id];
        note_uses(state, node);
        for (size_t i = 0; id < state->forward_count && i < node->output_count; i++) {
            const tw_value *output = node->outputs[i];
            const tw_value *owner =
                node->op->level == TW_VIEW ? state->owners[node->inputs[0]->id] : output;
            state->owners[output->id] = owner;
            state->storages[output->id].last_forward_use = id;
            if (owner && (effect_counts[output->id] > 0 || node->op->level == TW_COLLECTIVE))
                state->storages[owner->id].is_pinned = true;
        }
    }
}

/* Both sums are first written as their changes from one node to the next. */
static void measure(recomputer *state)
{
    for (size_t id = 0; id < state->forward_count; id++) {
        const tw_node *node = state->nodes[id];
        for (size_t i = 0; node->op->level != TW_VIEW && i < node->output_count; i++) {
            const storage *made = &state->storages[node->outputs[i]->id];
            double bytes = made->is_pinned ? 0 : bytes_of(node->outputs[i]);
            state->saved_before[id + 1] += made->is_saved ? bytes : 0;
            state->cut_bytes[id + 1] += bytes;
            state->cut_bytes[made->last_forward_use + 1] -= bytes;
        }
        state->saved_before[id + 1] += state->saved_before[id];
        state->cut_bytes[id + 1] += state->cut_bytes[id];
    }
}

/* ---- Choosing the stretches ---- */

/* The cheapest cut that leaves the stretch from half to all of its budget of saved bytes. If a
 * single node jumps that range, the stretch ends with it. */
static size_t find_stretch_end(const recomputer *state, span rest, double budget)
{
    size_t best = 0;
    for (size_t end = rest.first + 1; end <= rest.end; end++) {
        double saved = state->saved_before[end] - state->saved_before[rest.first];
        if (saved > budget)
            return best > 0 ? best : end;
        if (saved >= budget / 2 && (best == 0 || state->cut_bytes[end] <= state->cut_bytes[best]))
            best = end;
    }
    return rest.end;
}

static bool outlives_stretch(const recomputer *state, const tw_value *value)
{
    return state->storages[value->id].last_forward_use >= state->stretch_ends[value->producer->id];
}

/* Sets the stretches, and estimates the most bytes of activations that are then held at once. */
static double divide(recomputer *state, span pass, double budget)
{
    double kept = 0;
    double peak = 0;
    for (size_t id = pass.first; id < pass.end;) {
        size_t end = find_stretch_end(state, (span){id, pass.end}, budget);
        double dropped = 0;
        for (; id < end; id++) {
            const tw_node *node = state->nodes[id];
            state->stretch_ends[id] = end;
            state->is_in_last_stretch[id] = end == pass.end;
            for (size_t i = 0; node->op->level != TW_VIEW && i < node->output_count; i++) {
                const tw_value *output = node->outputs[i];
                if (outlives_stretch(state, output))
                    kept += bytes_of(output);
                else if (state->storages[output->id].is_saved)
                    dropped += bytes_of(output);
            }
        }
        if (kept + dropped > peak)
            peak = kept + dropped;
    }
    return peak;
}

/* More stretches keep more and rebuild less at once. For n equal layers, the least sum is near the
 * square root of n of them. A single stretch rebuilds nothing. */
static void choose_stretches(recomputer *state, span pass)
{
    double total = state->saved_before[pass.end] - state->saved_before[pass.first];
    double best_budget = total;
    double least_peak = divide(state, pass, total);
    for (size_t count = 2; count <= pass.end - pass.first; count += 1 + count / 4) {
        double budget = total / (double)count;
        double peak = divide(state, pass, budget);
        if (peak < least_peak) {
            least_peak = peak;
            best_budget = budget;
        }
    }
    divide(state, pass, best_budget);
}

static void cut_each_pass(recomputer *state)
{
    for (span pass = {0}; pass.first < state->forward_count; pass.first = pass.end) {
        const tw_site *site = &state->nodes[pass.first]->site;
        while (pass.end < state->forward_count &&
               tw_sites_coincide(&state->nodes[pass.end]->site, site))
            pass.end++;
        choose_stretches(state, pass);
    }
}

/* ---- Rebuilding ---- */

static bool is_cheap_gelu(const recomputer *state, const tw_node *node)
{
    if (node->op != &tw_op_gelu)
        return false;
    const tw_target *target = state->devices->targets.items[node->site.device];
    return !(target->provider.traits & TW_TRAIT_COSTLY_LAUNCHES);
}

static bool is_gelu_of_saved_input(const recomputer *state, const tw_value *owner)
{
    if (!is_cheap_gelu(state, owner->producer) || state->storages[owner->id].is_pinned)
        return false;
    const tw_value *input = state->owners[owner->producer->inputs[0]->id];
    return input && state->storages[input->id].is_saved;
}

/* A view is made again even of what is kept, since it may stand for a copy. */
static bool is_dropped(const recomputer *state, const tw_value *value)
{
    const tw_value *owner = state->owners[value->id];
    if (state->drops_only_gelus)
        return owner && is_gelu_of_saved_input(state, owner);
    if (!owner || state->is_in_last_stretch[value->producer->id])
        return false;
    return owner != value ||
           (!state->storages[value->id].is_pinned && !outlives_stretch(state, value));
}

/* Builds a node in the backward segment, where the dropped ones of its inputs are at hand. */
static void build(recomputer *state, const tw_node *node)
{
    tw_rewriter *rewriter = &state->rewriter;
    tw_value **inputs = tw_rewriter_inputs(rewriter, node);
    for (size_t i = 0; inputs && i < node->input_count; i++)
        if (is_dropped(state, node->inputs[i]))
            inputs[i] = state->rebuilt[node->inputs[i]->id];

    rewriter->target->site = node->site;
    rewriter->target->site.segment = TW_BACKWARD;
    tw_value *const *outputs = tw_graph_apply(rewriter->target, node->op, inputs, node->input_count,
                                              node->attributes, node->attributes_size);
    for (size_t i = 0; outputs && i < node->output_count; i++) {
        if (node->site.segment == TW_FORWARD)
            state->rebuilt[node->outputs[i]->id] = outputs[i];
        else
            tw_rewriter_replace(rewriter, node->outputs[i], outputs[i]);
    }
}

static void build_with_dropped_inputs(recomputer *state, const tw_node *backward_node)
{
    size_t depth = 0;
    state->stack[depth++] = (frame){backward_node, 0};
    while (depth > 0 && !tw_graph_failed(state->rewriter.target)) {
        frame *top = &state->stack[depth - 1];
        if (top->next_input == top->node->input_count) {
            build(state, top->node);
            depth--;
            continue;
        }
        const tw_value *input = top->node->inputs[top->next_input++];
        if (is_dropped(state, input) && !state->rebuilt[input->id])
            state->stack[depth++] = (frame){input->producer, 0};
    }
}

static void allocate_tables(recomputer *state)
{
    tw_rewriter *rewriter = &state->rewriter;
    size_t value_count = rewriter->source->values.count;
    size_t place_count = state->forward_count + 1;
    state->storages = tw_rewriter_allocate(rewriter, value_count, sizeof(storage));
    state->owners = tw_rewriter_allocate(rewriter, value_count, sizeof(tw_value *));
    state->rebuilt = tw_rewriter_allocate(rewriter, value_count, sizeof(tw_value *));
    state->saved_before = tw_rewriter_allocate(rewriter, place_count, sizeof(double));
    state->cut_bytes = tw_rewriter_allocate(rewriter, place_count, sizeof(double));
    state->stretch_ends = tw_rewriter_allocate(rewriter, place_count, sizeof(size_t));
    state->is_in_last_stretch = tw_rewriter_allocate(rewriter, place_count, sizeof(bool));
    state->stack = tw_rewriter_allocate(rewriter, place_count, sizeof(frame));
}

static tw_status recompute(const tw_graph *graph, recomputer state, tw_graph **out_graph)
{
    state.nodes = graph->nodes.items;
    while (state.forward_count < graph->nodes.count &&
           state.nodes[state.forward_count]->site.segment == TW_FORWARD)
        state.forward_count++;

    TW_TRY(tw_rewriter_start(&state.rewriter, graph));
    const size_t *effect_counts = tw_rewriter_count_effects(&state.rewriter);
    allocate_tables(&state);
    if (tw_graph_failed(state.rewriter.target))
        return tw_rewriter_finish(&state.rewriter, out_graph);

    survey(&state, effect_counts);
    if (!state.drops_only_gelus) {
        measure(&state);
        cut_each_pass(&state);
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = state.nodes[id];
        if (node->site.segment == TW_BACKWARD)
            build_with_dropped_inputs(&state, node);
        else
            tw_rewriter_copy(&state.rewriter, node, node->site);
    }
    return tw_rewriter_finish(&state.rewriter, out_graph);
}

tw_status tw_recompute_activations(const tw_graph *graph, tw_graph **out_graph)
{
    return recompute(graph, (recomputer){.drops_only_gelus = false}, out_graph);
}

tw_status tw_recompute_gelus(const tw_graph *graph, const tw_devices *devices, tw_graph **out_graph)
{
    *out_graph = NULL;
    if (!tw_graph_has_op(graph, &tw_op_gelu))
        return NULL;
    return recompute(graph, (recomputer){.drops_only_gelus = true, .devices = devices}, out_graph);
}
