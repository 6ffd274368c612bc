#include "core/onnx/order.h"

#include "core/onnx/model.h"

/* The names that a node's subgraphs take from outside. They count as inputs of the node. */
typedef struct captures {
    const Onnx__NodeProto *node;
    TW_VECTOR(const char *) names;
} captures;

typedef enum progress {
    UNVISITED,
    WAITING, /* for the nodes that it needs */
    PLACED,
} progress;

/* Where a name comes from. */
typedef struct source {
    Onnx__NodeProto *node; /* NULL for a value that is there from the start */
    progress progress;
    const captures *captures; /* may be NULL */
    size_t next_need;         /* counts through the inputs, then the captures */
    struct source *needed_by; /* while waiting; this chain is the stack of the search */
} source;

/* A graph or a function's body. */
typedef struct scope {
    tw_arena *arena;
    tw_map *captures_by_node;
    Onnx__NodeProto *owner; /* NULL unless this is a subgraph */
    tw_map sources;
    source input, initializer, outside;
} scope;

static tw_status define(scope *body, const char *name, source *origin)
{
    if (name[0] == '\0')
        return tw_fail(TW_INVALID_MODEL, "an input or initializer has no name");
    const source *earlier = tw_map_find_name(&body->sources, name);
    bool is_default_value = earlier == &body->input && origin == &body->initializer;
    if (earlier && !is_default_value)
        return tw_fail(TW_INVALID_MODEL, "'%s' is defined twice", name);
    return tw_map_put_name(&body->sources, body->arena, name, origin) ? NULL : tw_out_of_memory();
}

static tw_status annotate_with_node(tw_status status, const Onnx__NodeProto *node)
{
    return tw_annotate(status, "%s '%s'", node->op_type, tw_onnx_node_label(node));
}

static captures *find_captures(const scope *body, const Onnx__NodeProto *node)
{
    return tw_map_find(body->captures_by_node, &node, sizeof(Onnx__NodeProto *));
}

/* Leaves a name for the enclosing graph to resolve. False when memory runs out. */
static bool capture(scope *body, const char *name)
{
    captures *list = find_captures(body, body->owner);
    if (!list) {
        list = tw_arena_copy(body->arena, &(captures){.node = body->owner}, sizeof *list);
        if (!list || !tw_map_put(body->captures_by_node, body->arena, &list->node,
                                 sizeof(Onnx__NodeProto *), list))
            return false;
    }
    return TW_APPEND(body->arena, &list->names, name) &&
           tw_map_put_name(&body->sources, body->arena, name, &body->outside);
}

/* role says how the name is used, for the error. */
static tw_status resolve(scope *body, const char *role, const char *name, source **out_source)
{
    *out_source = tw_map_find_name(&body->sources, name);
    if (*out_source)
        return NULL;
    *out_source = &body->outside;
    if (!body->owner || name[0] == '\0')
        return tw_fail(TW_INVALID_MODEL, "nothing defines the %s '%s'", role, name);
    return capture(body, name) ? NULL : tw_out_of_memory();
}

static tw_status check_output(scope *body, const char *name)
{
    source *origin;
    return resolve(body, "output", name, &origin);
}

/* NULL once all have been given. */
static const char *next_need(source *reader)
{
    const Onnx__NodeProto *node = reader->node;
    while (reader->next_need < node->n_input) {
        const char *name = node->input[reader->next_need++];
        if (name[0] != '\0')
            return name;
    }
    size_t index = reader->next_need++ - node->n_input;
    if (reader->captures && index < reader->captures->names.count)
        return reader->captures->names.items[index];
    return NULL;
}

/* Appends the nodes that start needs and then start itself to order, unless they are there. */
static tw_status place(scope *body, source *start, Onnx__NodeProto **order, size_t *placed)
{
    for (source *top = start->progress == UNVISITED ? start : NULL; top;) {
        top->progress = WAITING;
        const char *name = next_need(top);
        if (!name) {
            top->progress = PLACED;
            order[(*placed)++] = top->node;
            top = top->needed_by;
            continue;
        }

        source *needed;
        tw_status status = resolve(body, "input", name, &needed);
        if (!status && needed->progress == WAITING)
            status = tw_fail(TW_INVALID_MODEL, "its input '%s' lies on a cycle", name);
        if (status)
            return annotate_with_node(status, top->node);
        if (needed->node && needed->progress == UNVISITED) {
            needed->needed_by = top;
            top = needed;
        }
    }
    return NULL;
}

static tw_status order_nodes(scope *body, Onnx__NodeProto **nodes, size_t count)
{
    source *sources = tw_arena_allocate(body->arena, count, sizeof *sources);
    if (!sources)
        return tw_out_of_memory();

    for (size_t i = 0; i < count; i++) {
        Onnx__NodeProto *node = nodes[i];
        sources[i] = (source){.node = node, .captures = find_captures(body, node)};
        for (size_t j = 0; j < node->n_output; j++)
            if (node->output[j][0] != '\0')
                TW_TRY(annotate_with_node(define(body, node->output[j], &sources[i]), node));
    }

    /* The model owns its nodes through the list, which must stay whole after a failure. */
    Onnx__NodeProto **order = tw_arena_allocate(body->arena, count, sizeof(Onnx__NodeProto *));
    if (!order)
        return tw_out_of_memory();
    size_t placed = 0;
    for (size_t i = 0; i < count; i++)
        TW_TRY(place(body, &sources[i], order, &placed));
    for (size_t i = 0; i < count; i++)
        nodes[i] = order[i];
    return NULL;
}

static tw_status order_graph(scope *body, Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_input; i++)
        TW_TRY(define(body, graph->input[i]->name, &body->input));
    for (size_t i = 0; i < graph->n_initializer; i++)
        TW_TRY(define(body, graph->initializer[i]->name, &body->initializer));
    TW_TRY(order_nodes(body, graph->node, graph->n_node));
    for (size_t i = 0; i < graph->n_output; i++)
        TW_TRY(check_output(body, graph->output[i]->name));
    return NULL;
}

static tw_status order_function(scope *body, Onnx__FunctionProto *function)
{
    for (size_t i = 0; i < function->n_input; i++)
        TW_TRY(define(body, function->input[i], &body->input));
    TW_TRY(order_nodes(body, function->node, function->n_node));
    for (size_t i = 0; i < function->n_output; i++)
        TW_TRY(check_output(body, function->output[i]));
    return NULL;
}

tw_status tw_order_nodes(const tw_parts *parts, tw_arena *scratch)
{
    /* Going backwards reaches each subgraph before the graph that holds it. */
    tw_map captures_by_node = {0};
    for (size_t i = parts->count; i-- > 0;) {
        tw_part part = parts->items[i];
        Onnx__FunctionProto *function = tw_part_function(part);
        Onnx__GraphProto *graph = tw_part_graph(part);
        scope body = {.arena = scratch, .captures_by_node = &captures_by_node};

        if (function) {
            TW_TRY(tw_annotate(order_function(&body, function), "function '%s'", function->name));
        } else if (graph) {
            body.owner = tw_parts_owner(parts, part);
            tw_status status = order_graph(&body, graph);
            TW_TRY(body.owner ? annotate_with_node(status, body.owner) : status);
        }
    }
    return NULL;
}
