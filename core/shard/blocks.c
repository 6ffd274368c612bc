/* A block ends in a product with a weight, which is to be cut by rows. From there a search asks,
 * node by node against the flow, how the inputs would have to be cut for that to need no
 * communication. It succeeds if it ends in products whose weights can be cut by columns. */
#include "core/shard/blocks.h"

#include "core/shard/division.h"
#include "core/shard/node_queue.h"
#include "core/shard/readers.h"
#include "ops/rules.h"

enum {
    HEAD_AXIS = 1,
    /* Uneven widths are dealt out in at least this many units a rank, if they have them. */
    LEAST_UNITS = 64,
    /* A weight lies behind a few views and casts. Longer chains are not followed, since the search
     * of each layer that reads one would go down all of it. */
    MOST_STEPS_FROM_WEIGHT = 32,
};

/* What a value is computed from, at most. */
typedef enum source {
    CONSTANTS,
    WEIGHTS,
    DATA,
} source;

typedef enum block_kind {
    ATTENTION,
    FEED_FORWARD, /* whose output is as wide as its input */
    ANY_PAIR,     /* of linear layers */
} block_kind;

typedef struct value_facts {
    source source;
    size_t depth; /* the longest chain of nodes that computes it */
    bool ends_block;
    tw_cut wish;       /* of the search in hand */
    size_t wish_count; /* readers that have it */
} value_facts;

typedef struct finder {
    tw_graph *graph;
    int32_t rank_count;
    const tw_readership *readers;
    value_facts *facts;
    tw_blocks found;
} finder;

typedef struct search {
    finder *finder;
    block_kind kind;
    TW_VECTOR(const tw_value *) wished;
    tw_node_queue pending; /* the producers of those, until they are visited */
    int64_t input_width;   /* of the products that are cut by columns; 0 until there is one */
} search;

static value_facts *facts_of(const finder *self, const tw_value *value)
{
    return &self->facts[value->id];
}

static void find_sources(const finder *self)
{
    const tw_graph *graph = self->graph;
    for (size_t id = 0; id < graph->values.count; id++) {
        tw_value_kind kind = graph->values.items[id]->kind;
        if (kind == TW_VALUE_INPUT || kind == TW_VALUE_VARIABLE)
            self->facts[id].source = kind == TW_VALUE_INPUT ? DATA : WEIGHTS;
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        value_facts most = {.source = CONSTANTS};
        for (size_t i = 0; i < node->input_count; i++) {
            const value_facts *input = facts_of(self, node->inputs[i]);
            if (input->source > most.source)
                most.source = input->source;
            if (input->depth >= most.depth)
                most.depth = input->depth + 1;
        }
        for (size_t i = 0; i < node->output_count; i++)
            *facts_of(self, node->outputs[i]) = most;
    }
}

static bool is_linear_layer(const finder *self, const tw_node *node)
{
    return node->op == &tw_op_matmul && node->outputs[0]->shape.rank == 2 &&
           facts_of(self, node->inputs[0])->source == DATA &&
           facts_of(self, node->inputs[1])->source == WEIGHTS &&
           facts_of(self, node->inputs[1])->depth <= MOST_STEPS_FROM_WEIGHT;
}

/* ---- One search. What gives false rules the block out. ---- */

static bool wish(search *self, const tw_value *value, tw_cut cut)
{
    value_facts *facts = facts_of(self->finder, value);
    if (facts->wish_count++ > 0)
        return tw_cut_equal(facts->wish, cut);
    if (!TW_APPEND(&value->graph->arena, &self->wished, value) ||
        (value->producer && !tw_node_queue_add(&self->pending, value->producer))) {
        tw_graph_fail_with(value->graph, tw_out_of_memory());
        return false;
    }
    facts->wish = cut;
    tw_cut earlier = self->finder->found.cuts[value->id];
    return !tw_is_cut(earlier) || tw_cut_equal(earlier, cut);
}

static bool wish_for_inputs(search *self, const tw_node *node, const tw_cut *division)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (tw_is_cut(division[i]) && !wish(self, node->inputs[i], division[i]))
            return false;
    return true;
}

/* The division that gives the outputs what is wished for them, or NULL. */
static const tw_cut *grant(const search *self, const tw_node *node)
{
    int32_t rank_count = self->finder->rank_count;
    tw_cut *wishes = tw_graph_allocate(node->graph, node->output_count, sizeof *wishes);
    if (!wishes)
        return NULL;
    for (size_t i = 0; i < node->output_count; i++)
        wishes[i] = facts_of(self->finder, node->outputs[i])->wish;

    const tw_cut *division =
        node->op == &tw_op_split ? tw_divide_by_parts(node, wishes, rank_count) : NULL;
    for (size_t i = 0; !division && i < node->output_count; i++)
        division = tw_divide_node(node, node->input_count + i, wishes[i], rank_count);
    return division;
}

/* Whether the wished outputs have no reader outside the block. */
static bool stays_inside(const search *self, const tw_node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        const tw_value *output = node->outputs[i];
        size_t wish_count = facts_of(self->finder, output)->wish_count;
        if (wish_count > 0 && wish_count != self->finder->readers[output->id].count)
            return false;
    }
    return true;
}

/* An attention may also read what is whole, such as a mask, and give its keys to a cache. */
static bool visit(search *self, const tw_node *node)
{
    const tw_cut *division = grant(self, node);
    bool is_activation = facts_of(self->finder, node->outputs[0])->source == DATA;
    bool is_shared = node->op == &tw_op_broadcast;
    if (is_activation && self->kind != ATTENTION &&
        (!division || (!is_shared && !stays_inside(self, node))))
        return false;
    if (!division)
        return true;
    if (is_linear_layer(self->finder, node)) {
        if (!tw_is_cut(division[1]))
            return false;
        self->input_width = node->inputs[0]->shape.dims[1];
    }
    return wish_for_inputs(self, node, division);
}

static bool trace_back(search *self, const tw_node *last, tw_cut hidden)
{
    const tw_cut *division = tw_divide_node(last, 0, hidden, self->finder->rank_count);
    if (!division || !wish_for_inputs(self, last, division))
        return false;
    for (const tw_node *node; (node = tw_node_queue_take_latest(&self->pending));)
        if (!visit(self, node))
            return false;
    if (self->kind == FEED_FORWARD)
        return self->input_width == last->outputs[0]->shape.dims[1];
    return self->input_width > 0;
}

/* last is a linear layer, and hidden a cut of its input's columns. */
static bool try_block(finder *self, block_kind kind, const tw_node *last, tw_cut hidden)
{
    search attempt = {.finder = self, .kind = kind};
    bool is_block = trace_back(&attempt, last, hidden);
    for (size_t i = 0; i < attempt.wished.count; i++) {
        const tw_value *value = attempt.wished.items[i];
        value_facts *facts = facts_of(self, value);
        if (is_block && value->kind == TW_VALUE_VARIABLE)
            self->found.cuts[value->id] = facts->wish;
        facts->wish = TW_NO_CUT;
        facts->wish_count = 0;
    }
    facts_of(self, last->outputs[0])->ends_block = is_block;
    return is_block;
}

/* ---- Where searches start ---- */

/* Follows the cut of an attention's output to the projection that reads it. */
static bool try_heads(finder *self, const tw_value *value, tw_cut cut)
{
    while (tw_is_cut(cut) && self->readers[value->id].first) {
        const tw_node *reader = self->readers[value->id].first;
        if (is_linear_layer(self, reader))
            return cut.axis == 1 && try_block(self, ATTENTION, reader, cut);
        size_t input = 0;
        while (reader->inputs[input] != value)
            input++;
        const tw_cut *division = tw_divide_node(reader, input, cut, self->rank_count);
        if (!division)
            return false;
        value = reader->outputs[0];
        cut = division[reader->input_count];
    }
    return false;
}

/* Heads that share keys stay together if there are groups enough. Some exporters merge the batch
 * into the heads, whose true number is then a divisor of the axis. */
static bool try_attention(finder *self, const tw_node *attention)
{
    int64_t heads = attention->inputs[0]->shape.dims[HEAD_AXIS];
    int64_t groups = attention->inputs[1]->shape.dims[HEAD_AXIS];
    int64_t units = groups >= self->rank_count ? groups : heads;
    for (int64_t count = units; count >= self->rank_count; count--) {
        if (units % count != 0)
            continue;
        tw_cut cut = tw_cut_evenly(self->graph, HEAD_AXIS, count, heads / units, self->rank_count);
        if (try_heads(self, attention->outputs[0], cut))
            return true;
    }
    return false;
}

/* A coarse cut keeps the mesh of a fused weight small. */
static tw_cut cut_columns(const finder *self, int64_t width)
{
    int64_t units = self->rank_count;
    if (width % units != 0)
        units *= LEAST_UNITS;
    while (units < width && width % units != 0)
        units++;
    if (units > width)
        return tw_cut_evenly(self->graph, 1, width, 1, self->rank_count);
    return tw_cut_evenly(self->graph, 1, units, width / units, self->rank_count);
}

static bool try_node(finder *self, block_kind kind, const tw_node *node)
{
    if (kind == ATTENTION)
        return node->op == &tw_op_attention && try_attention(self, node);
    return is_linear_layer(self, node) && !facts_of(self, node->outputs[0])->ends_block &&
           try_block(self, kind, node, cut_columns(self, node->inputs[0]->shape.dims[1]));
}

static size_t find_all(finder *self, block_kind kind)
{
    size_t count = 0;
    for (size_t id = 0; id < self->graph->nodes.count && !tw_graph_failed(self->graph); id++) {
        const tw_node *node = self->graph->nodes.items[id];
        count += tw_is_read(self->readers, node) && try_node(self, kind, node);
    }
    return count;
}

tw_blocks tw_find_blocks(tw_graph *graph, int32_t rank_count)
{
    tw_roots roots = tw_list_roots(graph, NULL, 0);
    finder self = {
        .graph = graph,
        .rank_count = rank_count,
        .readers = tw_count_readers(graph, &roots),
        .facts = tw_graph_allocate(graph, graph->values.count, sizeof(value_facts)),
        .found.cuts = tw_graph_allocate(graph, graph->values.count, sizeof(tw_cut)),
    };
    if (tw_graph_failed(graph))
        return self.found;
    find_sources(&self);
    self.found.attention_count = find_all(&self, ATTENTION);
    self.found.feed_forward_count = find_all(&self, FEED_FORWARD);
    /* In a transformer, any other pair is a small head that is not worth an all-reduce. */
    if (self.found.attention_count + self.found.feed_forward_count == 0)
        self.found.feed_forward_count = find_all(&self, ANY_PAIR);
    return self.found;
}
