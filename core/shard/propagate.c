/* The nodes are put back one by one. One that can be divided is built anew on parts, and any other
 * returns as it is, with whole inputs. Collectives are added only when a reader needs them.
 *
 * No choice depends on the rank, and no rank computes on an empty part, so that all ranks have the
 * same collectives, find the same ones dead, and differentiate the same ones. */
#include "core/shard/propagate.h"

#include "core/shard/classes.h"
#include "core/shard/division.h"
#include "core/shard/readers.h"
#include "core/shard/whole.h"
#include "ops/collectives/collectives.h"
#include "ops/rules.h"

/* What stands for a value of the whole model. Zeroed, the value itself does. */
typedef struct holding {
    tw_value *part; /* this rank's shard, or if there is no cut its term of a sum */
    tw_cut cut;
    tw_value *whole;         /* once a reader has needed it */
    const tw_value *waiting; /* the rearrangement of it that whole_of makes next */
    bool is_dropped;
} holding;

typedef struct propagation {
    tw_graph *graph;
    const tw_tensor_ranks *ranks;
    /* Both are by the ids of the values that the graph had before. */
    const tw_readership *readers;
    holding *holdings;
} propagation;

static holding *holding_of(const propagation *self, const tw_value *value)
{
    return &self->holdings[value->id];
}

static bool is_unfinished_sum(const holding *held)
{
    return held->part && !tw_is_cut(held->cut) && !held->whole;
}

static bool has_one_reader(const propagation *self, const tw_value *value)
{
    return self->readers[value->id].count == 1;
}

static tw_value *repeat_on(const tw_node *node, tw_value *const *inputs)
{
    return tw_graph_apply_one(node->graph, node->op, inputs, node->input_count, node->attributes,
                              node->attributes_size);
}

/* ---- Operands ---- */

/* The cut value of which this one is all the elements in another arrangement, or NULL. */
static tw_value *rearranged_source(const propagation *self, const tw_value *value)
{
    const tw_node *node = value->producer;
    bool rearranges = node->op == &tw_op_reshape || node->op == &tw_op_transpose ||
                      node->op == &tw_op_broadcast || node->op == &tw_op_stop_gradient;
    return rearranges && tw_is_cut(holding_of(self, node->inputs[0])->cut) ? node->inputs[0] : NULL;
}

static tw_value *make_whole(const propagation *self, const tw_value *value)
{
    const holding *held = holding_of(self, value);
    if (!tw_is_cut(held->cut))
        return tw_all_reduce(held->part, self->ranks->group);
    const tw_value *source = rearranged_source(self, value);
    if (source)
        return repeat_on(value->producer, &holding_of(self, source)->whole);
    return tw_gather_parts(self->ranks, held->part, value->shape, held->cut);
}

/* The elements travel in their first arrangement, and so only once for all. */
static tw_value *whole_of(const propagation *self, tw_value *value)
{
    const holding *held = holding_of(self, value);
    if (!held->part)
        return value;
    const tw_value *next = value;
    while (!held->whole) {
        const tw_value *source = rearranged_source(self, next);
        if (source && !holding_of(self, source)->whole) {
            holding_of(self, source)->waiting = next;
            next = source;
        } else {
            holding_of(self, next)->whole = make_whole(self, next);
            next = holding_of(self, next)->waiting;
        }
    }
    return held->whole;
}

static bool repeats(tw_cut cut, const tw_value *value)
{
    return tw_cut_span(cut) != value->shape.dims[cut.axis];
}

/* Whether all of its elements would travel for one reader alone. */
static bool is_private(const propagation *self, const tw_value *value)
{
    for (; value; value = rearranged_source(self, value))
        if (!has_one_reader(self, value) || value->producer->op == &tw_op_broadcast)
            return false;
    return true;
}

static tw_value *operand_for(const propagation *self, tw_value *value, tw_cut needed)
{
    const holding *held = holding_of(self, value);
    if (!tw_is_cut(needed))
        return whole_of(self, value);
    if (tw_cut_equal(held->cut, needed))
        return held->part;
    if (tw_is_cut(held->cut) && !repeats(held->cut, value) && !repeats(needed, value) &&
        is_private(self, value))
        return tw_cut_anew(self->ranks, held->part, value->shape, held->cut, needed);
    return tw_take_own_part(whole_of(self, value), needed, self->ranks->own);
}

/* ---- Choosing a division ---- */

static int64_t distinct_count(tw_value *value)
{
    return tw_shape_count(tw_unbroadcast(value)->shape);
}

/* A cut bias is cheaper to gather than its sum with a whole activation would be. */
static bool is_outweighed(const tw_node *node, size_t input)
{
    for (size_t i = 0; node->op == &tw_op_elementwise && i < node->input_count; i++)
        if (distinct_count(node->inputs[i]) > distinct_count(node->inputs[input]))
            return true;
    return false;
}

/* Follows the largest input that it can, so that the smaller ones move. NULL if there is none. */
static const tw_cut *choose_division(const propagation *self, const tw_node *node)
{
    int32_t rank_count = self->ranks->group.size;
    tw_cut *cuts = tw_graph_allocate(self->graph, node->input_count, sizeof *cuts);
    if (!cuts)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        cuts[i] = holding_of(self, node->inputs[i])->cut;
    const tw_cut *chosen =
        node->op == &tw_op_concat ? tw_divide_by_parts(node, cuts, rank_count) : NULL;

    int64_t largest = -1;
    for (size_t i = 0; i < node->input_count; i++) {
        int64_t count = distinct_count(node->inputs[i]);
        if (count <= largest || is_outweighed(node, i))
            continue;
        const tw_cut *division = tw_divide_node(node, i, cuts[i], rank_count);
        if (division) {
            chosen = division;
            largest = count;
        }
    }
    return chosen;
}

/* ---- Nodes ---- */

static void divide(const propagation *self, const tw_node *node, const tw_cut *division)
{
    tw_value **operands =
        tw_graph_allocate(self->graph, tw_operand_count(node), sizeof(tw_value *));
    for (size_t i = 0; operands && i < node->input_count; i++)
        operands[i] = operand_for(self, node->inputs[i], division[i]);
    if (!operands || tw_graph_failed(self->graph))
        return;
    tw_build_divided(node, division, self->ranks->own, operands, operands + node->input_count);
    for (size_t i = node->input_count; i < tw_operand_count(node); i++)
        *holding_of(self, tw_operand_of(node, i)) = (holding){.part = operands[i], division[i]};
}

/* False unless the node is a cross-entropy whose classes are cut. */
static bool divide_classes(const propagation *self, const tw_node *node)
{
    tw_cut classes = TW_NO_CUT;
    for (size_t i = 0; i < node->input_count; i++) {
        tw_cut cut = holding_of(self, node->inputs[i])->cut;
        if (tw_cuts_classes(node, i, cut, self->ranks->group.size))
            classes = cut;
    }
    if (!tw_is_cut(classes))
        return false;

    tw_value **inputs = tw_graph_allocate(self->graph, node->input_count, sizeof(tw_value *));
    if (!inputs)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = operand_for(self, node->inputs[i], tw_class_cut_for(node, i, classes));
    tw_value *losses = tw_build_class_losses(self->ranks, node, classes, inputs);
    *holding_of(self, node->outputs[0]) = (holding){.part = losses, .whole = losses};
    return true;
}

/* Whether it is linear in its one or two inputs, and its output is no larger than they are. */
static bool keeps_terms_apart(const tw_node *node)
{
    const tw_op *op = node->op;
    if (op == &tw_op_reduce)
        return ((const tw_reduce_attributes *)node->attributes)->reduction == TW_REDUCE_SUM;
    if (op != &tw_op_elementwise)
        return op == &tw_op_reshape || op == &tw_op_transpose || op == &tw_op_slice;
    tw_opcode opcode = tw_elementwise_opcode(node);
    return opcode == TW_EW_ADD || opcode == TW_EW_SUBTRACT || opcode == TW_EW_NEGATE;
}

/* A sum that has other readers is finished first, or it would be added up twice. */
static bool pass_terms_on(const propagation *self, const tw_node *node)
{
    tw_value *terms[2];
    if (!keeps_terms_apart(node) || node->input_count > TW_COUNT_OF(terms))
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const holding *held = holding_of(self, node->inputs[i]);
        if (!is_unfinished_sum(held) || !has_one_reader(self, node->inputs[i]))
            return false;
        terms[i] = held->part;
    }
    holding_of(self, node->outputs[0])->part = repeat_on(node, terms);
    return true;
}

static void put_back(const propagation *self, tw_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        node->inputs[i] = whole_of(self, node->inputs[i]);
    tw_graph_append(node);
}

static void reveal_shard(const propagation *self, const tw_node *node)
{
    const tw_whole_attributes *attributes = node->attributes;
    *holding_of(self, node->outputs[0]) = (holding){
        .part = node->inputs[0],
        .cut = tw_cut_of_sharding(self->graph, attributes->sharding, attributes->shape),
    };
}

static bool is_unaffected(const propagation *self, const tw_node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const holding *held = holding_of(self, node->inputs[i]);
        if (held->part || held->is_dropped)
            return false;
    }
    return true;
}

static void visit(const propagation *self, tw_node *node)
{
    if (node->op == &tw_op_whole) {
        reveal_shard(self, node);
    } else if (is_unaffected(self, node)) {
        put_back(self, node);
    } else if (!tw_is_read(self->readers, node)) {
        for (size_t i = 0; i < node->output_count; i++)
            holding_of(self, node->outputs[i])->is_dropped = true;
    } else if (!pass_terms_on(self, node) && !divide_classes(self, node)) {
        const tw_cut *division = choose_division(self, node);
        if (division)
            divide(self, node, division);
        else
            put_back(self, node);
    }
}

void tw_propagate_cuts(tw_graph *graph, const tw_tensor_ranks *ranks, tw_value **kept,
                       size_t kept_count)
{
    tw_roots roots = tw_list_roots(graph, kept, kept_count);
    size_t node_count = graph->nodes.count;
    tw_node **nodes = tw_graph_allocate(graph, node_count, sizeof(tw_node *));
    const propagation self = {
        .graph = graph,
        .ranks = ranks,
        .readers = tw_count_readers(graph, &roots),
        .holdings = tw_graph_allocate(graph, graph->values.count, sizeof(holding)),
    };
    if (tw_graph_failed(graph))
        return;
    for (size_t id = 0; id < node_count; id++)
        nodes[id] = graph->nodes.items[id];

    tw_site site = graph->site;
    graph->nodes.count = 0;
    for (size_t id = 0; id < node_count && !tw_graph_failed(graph); id++) {
        graph->site = nodes[id]->site;
        visit(&self, nodes[id]);
    }
    for (size_t i = 0; i < roots.count && !tw_graph_failed(graph); i++) {
        tw_value *value = *roots.items[i];
        if (!holding_of(&self, value)->part)
            continue;
        graph->site = value->producer->site;
        *roots.items[i] = whole_of(&self, value);
    }
    graph->site = site;
}
