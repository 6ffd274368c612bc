#include "core/patterns/matcher.h"

#include "core/base/map.h"

typedef struct value_facts {
    size_t use_count;
    const tw_use *first_use;
    tw_value *replacement;
    bool is_visited;
} value_facts;

/* The nodes begin to end - 1, which one match has appended to the graph. */
typedef struct insertion {
    size_t begin, end;
    const struct insertion *next;
} insertion;

struct tw_matcher {
    tw_graph *graph;
    tw_arena arena;
    tw_value **kept;
    size_t kept_count;

    size_t node_count, value_count; /* when the sweep began */
    value_facts *values;            /* by value id */
    const insertion **insertions;   /* by the id of the node that they go before */
    size_t position;                /* of the current match's insertion, or node_count */
    tw_map checks;                  /* by the address of their origin */
    bool has_matched;
};

static void *allocate(tw_matcher *matcher, size_t count, size_t item_size)
{
    void *memory = tw_arena_allocate(&matcher->arena, count, item_size);
    if (!memory)
        tw_graph_fail_with(matcher->graph, tw_out_of_memory());
    return memory;
}

/* Visits each place, other than a node's inputs, that needs a value. */
static void visit_roots(tw_matcher *matcher, void (*visit)(tw_matcher *, tw_value **))
{
    tw_graph *graph = matcher->graph;
    for (size_t i = 0; i < graph->results.count; i++)
        visit(matcher, &graph->results.items[i]);
    for (size_t i = 0; i < graph->assigned.count; i++)
        visit(matcher, &graph->assigned.items[i]->assigned);
    for (size_t i = 0; i < graph->checks.count; i++)
        visit(matcher, &graph->checks.items[i].offender);
    for (size_t i = 0; i < matcher->kept_count; i++)
        if (matcher->kept[i])
            visit(matcher, &matcher->kept[i]);
}

/* ---- Uses ---- */

static void count_use(tw_matcher *matcher, tw_value **place)
{
    matcher->values[(*place)->id].use_count++;
}

static bool is_live(const tw_matcher *matcher, const tw_node *node)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (tw_use_count(matcher, node->outputs[i]) > 0)
            return true;
    return false;
}

static void find_uses(tw_matcher *matcher)
{
    visit_roots(matcher, count_use);
    for (size_t id = matcher->node_count; id-- > 0;) {
        const tw_node *node = matcher->graph->nodes.items[id];
        if (!is_live(matcher, node))
            continue;
        tw_use *uses = allocate(matcher, node->input_count, sizeof *uses);
        for (size_t i = 0; uses && i < node->input_count; i++) {
            value_facts *facts = &matcher->values[node->inputs[i]->id];
            uses[i] = (tw_use){node, facts->first_use};
            facts->first_use = &uses[i];
            facts->use_count++;
        }
    }
}

const tw_use *tw_first_use(const tw_matcher *matcher, const tw_value *value)
{
    return matcher->values[value->id].first_use;
}

size_t tw_use_count(const tw_matcher *matcher, const tw_value *value)
{
    return matcher->values[value->id].use_count;
}

const tw_node *tw_sole_user(const tw_matcher *matcher, const tw_value *value)
{
    const tw_use *use = tw_first_use(matcher, value);
    return use && tw_use_count(matcher, value) == 1 ? use->node : NULL;
}

bool tw_is_first_visit(tw_matcher *matcher, const tw_value *value)
{
    bool was_visited = matcher->values[value->id].is_visited;
    matcher->values[value->id].is_visited = true;
    return !was_visited;
}

/* ---- Checks ---- */

static void index_checks(tw_matcher *matcher)
{
    tw_graph *graph = matcher->graph;
    for (size_t i = 0; i < graph->checks.count; i++) {
        tw_check *check = &graph->checks.items[i];
        if (!tw_map_put(&matcher->checks, &matcher->arena, &check->origin, sizeof(char *), check))
            tw_graph_fail_with(graph, tw_out_of_memory());
    }
}

bool tw_is_checked(const tw_matcher *matcher, const tw_node *node)
{
    return node->site.origin && tw_map_find(&matcher->checks, &node->site.origin, sizeof(char *));
}

/* ---- Matching ---- */

void tw_replace(tw_matcher *matcher, const tw_value *value, tw_value *replacement)
{
    if (replacement->dtype != value->dtype || !tw_shape_equal(replacement->shape, value->shape))
        tw_graph_fail(matcher->graph, TW_INTERNAL, "a pattern replaced %s %s with %s %s",
                      tw_dtype_name(value->dtype), tw_shape_format(value->shape).text,
                      tw_dtype_name(replacement->dtype), tw_shape_format(replacement->shape).text);
    matcher->values[value->id].replacement = replacement;
    if (value->producer->id < matcher->position)
        matcher->position = value->producer->id;
    matcher->has_matched = true;
}

static void try_at(tw_matcher *matcher, tw_pattern pattern, const tw_node *anchor)
{
    tw_graph *graph = matcher->graph;
    size_t begin = graph->nodes.count;
    graph->site = anchor->site;
    matcher->position = matcher->node_count;
    pattern(matcher, anchor);
    if (graph->nodes.count == begin)
        return;

    insertion *added = allocate(matcher, 1, sizeof *added);
    if (!added)
        return;
    *added = (insertion){begin, graph->nodes.count, matcher->insertions[matcher->position]};
    matcher->insertions[matcher->position] = added;
}

/* ---- Applying the matches ---- */

static void redirect(tw_matcher *matcher, tw_value **place)
{
    size_t id = (*place)->id;
    if (id < matcher->value_count && matcher->values[id].replacement)
        *place = matcher->values[id].replacement;
}

static void append_node(tw_matcher *matcher, tw_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        redirect(matcher, &node->inputs[i]);
    /* A replacement may be an earlier value that has been replaced itself. */
    for (size_t i = 0; i < node->output_count; i++) {
        size_t id = node->outputs[i]->id;
        if (id < matcher->value_count && matcher->values[id].replacement)
            redirect(matcher, &matcher->values[id].replacement);
    }
    tw_graph_append(node);
}

static void apply_matches(tw_matcher *matcher)
{
    tw_graph *graph = matcher->graph;
    tw_node **nodes = allocate(matcher, graph->nodes.count, sizeof(tw_node *));
    if (!nodes)
        return;
    for (size_t id = 0; id < graph->nodes.count; id++)
        nodes[id] = graph->nodes.items[id];

    graph->nodes.count = 0;
    for (size_t position = 0; position <= matcher->node_count; position++) {
        for (const insertion *added = matcher->insertions[position]; added; added = added->next)
            for (size_t id = added->begin; id < added->end; id++)
                append_node(matcher, nodes[id]);
        if (position < matcher->node_count)
            append_node(matcher, nodes[position]);
    }
    visit_roots(matcher, redirect);
}

void tw_sweep_pattern(tw_graph *graph, tw_pattern pattern, tw_value **kept, size_t kept_count)
{
    tw_matcher matcher = {
        .graph = graph,
        .arena.context = graph->arena.context,
        .kept = kept,
        .kept_count = kept_count,
        .node_count = graph->nodes.count,
        .value_count = graph->values.count,
    };
    matcher.values = allocate(&matcher, matcher.value_count, sizeof *matcher.values);
    matcher.insertions = allocate(&matcher, matcher.node_count + 1, sizeof(insertion *));
    if (matcher.values && matcher.insertions) {
        tw_site site = graph->site;
        find_uses(&matcher);
        index_checks(&matcher);
        for (size_t id = 0; id < matcher.node_count && !tw_graph_failed(graph); id++)
            if (is_live(&matcher, graph->nodes.items[id]))
                try_at(&matcher, pattern, graph->nodes.items[id]);
        if (matcher.has_matched && !tw_graph_failed(graph))
            apply_matches(&matcher);
        graph->site = site;
    }
    tw_arena_release(&matcher.arena);
}
