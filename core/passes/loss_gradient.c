/* A head's losses and their gradient both need its logits. Where nothing between the two has to
 * know the losses, one node at the gradient's place gives both, and what reads the losses is put
 * off until after it. */
#include <string.h>

#include "core/passes/chains.h"
#include "core/passes/passes.h"
#include "ops/descriptors.h"

/* The gradient's first input is the forward node's second output. */
enum {
    LOG_SUM_INPUT = 0,
    LOG_SUM_OUTPUT = 1,
};

typedef struct node_facts {
    bool needs_losses; /* of any head, directly or not */
    /* Of a head that is joined, its gradient; of that gradient, the head. */
    const tw_node *partner;

    /* The node in whose turn this one is built: itself, or a later one. */
    const tw_node *turn;
    /* The nodes of one turn form a list, in their old order, that starts at the turn's own. */
    const tw_node *next, *last;
} node_facts;

typedef struct joiner {
    tw_rewriter rewriter;
    const tw_readers *readers;
    node_facts *facts; /* by node id */
} joiner;

static bool is_head(const tw_node *node)
{
    return node->op == &tw_op_linear_cross_entropy;
}

static bool is_gradient(const tw_node *node)
{
    return node->op == &tw_op_linear_cross_entropy_gradient;
}

/* ---- Which heads are joined ---- */

static bool needs_losses(const joiner *state, const tw_node *node)
{
    for (size_t i = is_gradient(node) ? LOG_SUM_INPUT + 1 : 0; i < node->input_count; i++) {
        const tw_node *producer = node->inputs[i]->producer;
        if (producer && (is_head(producer) || state->facts[producer->id].needs_losses))
            return true;
    }
    return false;
}

/* The head whose log_sum the gradient alone reads, or NULL. */
static const tw_node *head_of(const joiner *state, const tw_node *gradient)
{
    const tw_value *log_sum = gradient->inputs[LOG_SUM_INPUT];
    const tw_node *head = log_sum->producer;
    bool is_private = head && is_head(head) && log_sum->position == LOG_SUM_OUTPUT &&
                      tw_sole_reader(state->readers, log_sum);
    return is_private ? head : NULL;
}

/* A gradient that waits for no head's losses keeps its place, so joining cannot make a cycle. */
static void find_partners(joiner *state)
{
    const tw_graph *graph = state->rewriter.source;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        node_facts *facts = &state->facts[id];
        facts->needs_losses = needs_losses(state, node);
        if (!is_gradient(node) || facts->needs_losses)
            continue;
        facts->partner = head_of(state, node);
        if (facts->partner)
            state->facts[facts->partner->id].partner = node;
        else
            facts->needs_losses = true;
    }
}

/* Other ranks rely on the order of collectives. Those of the update come after every turn. */
static bool would_move_collective(const joiner *state)
{
    const tw_graph *graph = state->rewriter.source;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        if (node->op->level == TW_COLLECTIVE && node->site.segment != TW_UPDATE &&
            state->facts[id].needs_losses)
            return true;
    }
    return false;
}

/* ---- The new order ---- */

static const tw_node *turn_of(const joiner *state, const tw_node *node)
{
    const tw_node *partner = state->facts[node->id].partner;
    if (partner)
        return is_head(node) ? partner : node;

    const tw_node *turn = node;
    for (size_t i = 0; i < node->input_count; i++) {
        const tw_node *producer = node->inputs[i]->producer;
        if (producer && state->facts[producer->id].turn->id > turn->id)
            turn = state->facts[producer->id].turn;
    }
    return turn;
}

static void put_off(joiner *state, const tw_node *node, const tw_node *turn)
{
    node_facts *list = &state->facts[turn->id];
    state->facts[(list->last ? list->last : turn)->id].next = node;
    list->last = node;
}

/* ---- Building ---- */

static void build_joined(tw_rewriter *rewriter, const tw_node *head, const tw_node *gradient)
{
    size_t input_count = gradient->input_count - 1;
    tw_value **inputs = tw_rewriter_allocate(rewriter, input_count, sizeof(tw_value *));
    if (!inputs)
        return;
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = tw_rewriter_image(rewriter, gradient->inputs[LOG_SUM_INPUT + 1 + i]);

    rewriter->target->site = gradient->site;
    tw_value *const *outputs =
        tw_graph_apply(rewriter->target, &tw_op_linear_cross_entropy_with_gradient, inputs,
                       input_count, gradient->attributes, gradient->attributes_size);
    if (!outputs)
        return;
    tw_rewriter_replace(rewriter, head->outputs[0], outputs[0]);
    for (size_t i = 0; i < gradient->output_count; i++)
        tw_rewriter_replace(rewriter, gradient->outputs[i], outputs[1 + i]);
}

static void build_turn(joiner *state, const tw_node *turn)
{
    for (const tw_node *node = turn; node; node = state->facts[node->id].next) {
        const tw_node *partner = state->facts[node->id].partner;
        tw_site site = node->site;
        site.segment = turn->site.segment;
        if (!partner)
            tw_rewriter_copy(&state->rewriter, node, site);
        else if (is_gradient(node))
            build_joined(&state->rewriter, partner, node);
    }
}

tw_status tw_join_loss_and_gradient(const tw_graph *graph, tw_graph **out_graph)
{
    *out_graph = NULL;
    if (!tw_graph_has_op(graph, &tw_op_linear_cross_entropy_gradient))
        return NULL;

    joiner state = {0};
    TW_TRY(tw_rewriter_start(&state.rewriter, graph));
    state.readers = tw_find_readers(&state.rewriter);
    state.facts = tw_rewriter_allocate(&state.rewriter, graph->nodes.count, sizeof *state.facts);
    if (!state.readers || !state.facts)
        return tw_rewriter_finish(&state.rewriter, out_graph);

    find_partners(&state);
    if (would_move_collective(&state))
        memset(state.facts, 0, graph->nodes.count * sizeof *state.facts);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        const tw_node *turn = state.facts[id].turn = turn_of(&state, node);
        if (turn == node)
            build_turn(&state, node);
        else
            put_off(&state, node, turn);
    }
    return tw_rewriter_finish(&state.rewriter, out_graph);
}
