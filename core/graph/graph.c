#include "core/graph/graph.h"

#include <string.h>

#include "core/graph/budget.h"
#include "core/graph/fold.h"

tw_status tw_graph_create(tw_arena *names, tw_graph **out_graph)
{
    tw_graph *graph = tw_allocate(names->context, 1, sizeof *graph);
    *out_graph = graph;
    if (!graph)
        return tw_out_of_memory();

    static const float zero = 0;
    graph->arena.context = graph->structure.context = names->context;
    graph->names = names;
    graph->site.device = TW_NO_DEVICE;
    graph->placeholder = (tw_value){
        .graph = graph,
        .kind = TW_VALUE_CONSTANT,
        .dtype = TW_F32,
        .data = &zero,
    };
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        graph->placeholder.shape.dims[axis] = 1;
    return NULL;
}

void tw_graph_destroy(tw_graph *graph)
{
    if (!graph)
        return;
    tw_status_destroy(graph->status);
    tw_arena_release(&graph->structure);
    tw_arena_release(&graph->arena);
    tw_free(graph->arena.context, graph);
}

void tw_graph_shed_structure(tw_graph *graph)
{
    tw_arena_release(&graph->structure);
}

tw_value *tw_graph_fail_with(tw_graph *graph, tw_status status)
{
    if (graph->site.origin && !graph->status)
        status = tw_annotate(status, "%s", graph->site.origin);
    graph->status = tw_first_error(graph->status, status);
    return &graph->placeholder;
}

tw_value *tw_graph_fail(tw_graph *graph, tw_code code, const char *format, ...)
{
    if (tw_graph_failed(graph))
        return &graph->placeholder;

    va_list arguments;
    va_start(arguments, format);
    tw_status status = tw_fail_list(code, format, arguments);
    va_end(arguments);
    return tw_graph_fail_with(graph, status);
}

tw_status tw_graph_take_status(tw_graph *graph)
{
    tw_status status = graph->status;
    graph->status = NULL;
    return status;
}

/* Passes on whether an allocation succeeded, having failed the graph if it did not. */
static bool allocated(tw_graph *graph, bool succeeded)
{
    if (!succeeded)
        tw_graph_fail_with(graph, tw_out_of_memory());
    return succeeded;
}

/* arena is one of the graph's two. */
static void *allocate_in(tw_graph *graph, tw_arena *arena, size_t count, size_t item_size)
{
    if (!tw_budget_take_bytes(graph, count, item_size))
        return NULL;
    void *memory = tw_arena_allocate(arena, count, item_size);
    allocated(graph, memory != NULL);
    return memory;
}

static void *copy_into(tw_graph *graph, tw_arena *arena, const void *source, size_t bytes)
{
    void *copy = allocate_in(graph, arena, bytes, 1);
    return copy && bytes > 0 ? memcpy(copy, source, bytes) : copy;
}

void *tw_graph_allocate(tw_graph *graph, size_t count, size_t item_size)
{
    return allocate_in(graph, &graph->arena, count, item_size);
}

const char *tw_graph_format(tw_graph *graph, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = tw_arena_format_list(graph->names, format, arguments);
    va_end(arguments);
    return allocated(graph, text != NULL) && tw_budget_take_bytes(graph, strlen(text), 1) ? text
                                                                                          : "";
}

/* NULL on failure. */
static tw_value *add_value(tw_graph *graph, tw_value_kind kind, tw_dtype dtype, tw_shape shape)
{
    if (tw_dtype_size(dtype) == 0)
        tw_graph_fail(graph, TW_UNSUPPORTED, "element type %d is not supported", (int)dtype);
    if (!tw_shape_is_valid(shape))
        tw_graph_fail(graph, TW_INVALID_MODEL, "the shape %s has a negative size or is too large",
                      tw_shape_format(shape).text);
    if (tw_graph_failed(graph))
        return NULL;

    tw_value *value = allocate_in(graph, &graph->structure, 1, sizeof *value);
    if (!value)
        return NULL;
    *value = (tw_value){.graph = graph, .id = graph->values.count, .kind = kind, .dtype = dtype};
    value->shape.rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        value->shape.dims[axis] = shape.dims[axis];
    return allocated(graph, TW_APPEND(&graph->structure, &graph->values, value)) ? value : NULL;
}

tw_value *tw_graph_input(tw_graph *graph, const char *name, tw_dtype dtype, tw_shape shape,
                         const void *data)
{
    tw_value *value = add_value(graph, TW_VALUE_INPUT, dtype, shape);
    if (!value || !allocated(graph, TW_APPEND(&graph->structure, &graph->inputs, value)))
        return &graph->placeholder;
    value->name = name;
    value->position = graph->inputs.count - 1;
    value->data = data;
    return value;
}

tw_value *tw_graph_variable(tw_graph *graph, const char *name, tw_dtype dtype, tw_shape shape,
                            tw_variable *variable)
{
    tw_value *value = add_value(graph, TW_VALUE_VARIABLE, dtype, shape);
    if (!value)
        return &graph->placeholder;
    value->name = name;
    value->variable = variable;
    return value;
}

tw_value *tw_graph_borrow_constant(tw_graph *graph, tw_dtype dtype, tw_shape shape,
                                   const void *data)
{
    tw_value *value = add_value(graph, TW_VALUE_CONSTANT, dtype, shape);
    if (!value)
        return &graph->placeholder;
    /* Even an empty constant has an address, so that NULL always means unknown. */
    value->data = data ? data : "";
    return value;
}

tw_value *tw_graph_constant(tw_graph *graph, tw_dtype dtype, tw_shape shape, const void *data)
{
    tw_value *value = tw_graph_borrow_constant(graph, dtype, shape, data);
    if (tw_graph_failed(graph))
        return value;
    value->data = copy_into(graph, &graph->arena, data, tw_shape_bytes(shape, dtype));
    return value->data ? value : &graph->placeholder;
}

void tw_node_add_output(tw_node *node, tw_dtype dtype, tw_shape shape)
{
    tw_value *value = add_value(node->graph, TW_VALUE_COMPUTED, dtype, shape);
    if (!value)
        return;
    value->producer = node;
    value->position = node->output_count++;
}

/* A shape rule adds nothing but the node's outputs, so they are the graph's newest values. */
static bool collect_outputs(tw_node *node)
{
    tw_graph *graph = node->graph;
    tw_value **newest = graph->values.items + (graph->values.count - node->output_count);
    node->outputs =
        copy_into(graph, &graph->structure, newest, node->output_count * sizeof(tw_value *));
    return node->outputs != NULL;
}

void tw_graph_append(tw_node *node)
{
    tw_graph *graph = node->graph;
    for (size_t i = 0; node->op->level == TW_VIEW && i < node->output_count; i++)
        node->outputs[i]->base = tw_value_behind_views(node->inputs[0]);
    node->id = graph->nodes.count;
    allocated(graph, TW_APPEND(&graph->structure, &graph->nodes, node));
}

tw_value *const *tw_graph_apply(tw_graph *graph, const tw_op *op, tw_value *const *inputs,
                                size_t input_count, const void *attributes, size_t attributes_size)
{
    if (tw_graph_failed(graph))
        return NULL;
    tw_node *node = allocate_in(graph, &graph->structure, 1, sizeof *node);
    if (!node)
        return NULL;
    *node = (tw_node){
        .graph = graph,
        .id = graph->nodes.count,
        .op = op,
        .inputs = copy_into(graph, &graph->structure, inputs, input_count * sizeof(tw_value *)),
        .input_count = input_count,
        .attributes = copy_into(graph, &graph->structure, attributes, attributes_size),
        .attributes_size = attributes_size,
        .site = graph->site,
    };
    if (!node->inputs || !node->attributes)
        return NULL;

    op->infer(node);
    if (node->output_count == 0)
        tw_graph_fail(graph, TW_INTERNAL, "%s declared no output", op->name);
    if (tw_graph_failed(graph) || !collect_outputs(node))
        return NULL;

    if (!tw_fold_node(node))
        tw_graph_append(node);
    return tw_graph_failed(graph) ? NULL : node->outputs;
}

tw_value *tw_graph_apply_one(tw_graph *graph, const tw_op *op, tw_value *const *inputs,
                             size_t input_count, const void *attributes, size_t attributes_size)
{
    tw_value *const *outputs =
        tw_graph_apply(graph, op, inputs, input_count, attributes, attributes_size);
    return outputs ? outputs[0] : &graph->placeholder;
}

size_t tw_graph_add_result(tw_value *value)
{
    tw_graph *graph = value->graph;
    size_t position = graph->results.count;
    allocated(graph, TW_APPEND(&graph->structure, &graph->results, value));
    return position;
}

void tw_graph_assign(tw_value *variable, tw_value *value)
{
    tw_graph *graph = variable->graph;
    if (variable->kind != TW_VALUE_VARIABLE || variable->dtype != value->dtype ||
        !tw_shape_equal(variable->shape, value->shape))
        tw_graph_fail(graph, TW_INTERNAL, "%s %s was assigned to a value that cannot take it",
                      tw_dtype_name(value->dtype), tw_shape_format(value->shape).text);
    if (tw_graph_failed(graph))
        return;

    if (!variable->assigned)
        allocated(graph, TW_APPEND(&graph->structure, &graph->assigned, variable));
    tw_assignment made = {variable, variable->assigned, variable->assigned_at};
    allocated(graph, TW_APPEND(&graph->structure, &graph->history, made));
    variable->assigned = value;
    variable->assigned_at = graph->history.count;
}

tw_value *tw_graph_assigned(tw_value *variable)
{
    return variable->assigned ? variable->assigned : variable;
}

tw_value *tw_graph_keep(tw_value *value)
{
    tw_graph *graph = value->graph;
    if (value->producer && value->producer->op->level == TW_COLLECTIVE)
        allocated(graph, TW_APPEND(&graph->structure, &graph->kept, value));
    return value;
}

void tw_graph_add_check(tw_value *offender, const char *subject, const char *expected)
{
    tw_graph *graph = offender->graph;
    tw_check check = {offender, graph->site.origin, subject, expected};
    allocated(graph, TW_APPEND(&graph->structure, &graph->checks, check));
}
