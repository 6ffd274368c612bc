#include "core/graph/fold.h"

#include <string.h>

#include "core/graph/budget.h"
#include "core/graph/view.h"

/* Enough for shape arithmetic and small tables. Evaluators are slow and planning must be fast, so
 * larger constant work is left to the device. */
enum {
    MOST_FOLDED_ELEMENTS = 4096,
    MOST_OPERATIONS_OF_A_FOLD = 1000000,
    /* Once a graph's folds have taken this many, only trivial ones are still made. */
    MOST_FOLDING_OPERATIONS = 10000000,
    MOST_TRIVIAL_OPERATIONS = 100,
};

/* Known elements: where they start and how they lie. */
typedef struct known {
    const void *data;
    tw_region region;
} known;

static tw_strided strided_of(const known *elements)
{
    const tw_layout *layout = &elements->region.layout;
    int64_t distance = elements->region.offset * (int64_t)tw_dtype_size(layout->dtype);
    return (tw_strided){layout, (char *)elements->data + distance};
}

static bool is_view_of_constant(const tw_value *value)
{
    const tw_node *node = value->producer;
    return node && node->op->level == TW_VIEW && node->inputs[0]->kind == TW_VALUE_CONSTANT;
}

/* For a value that has data, or that is a view of a constant. */
static known elements_of(const tw_value *value)
{
    const tw_value *holder = value->data ? value : value->producer->inputs[0];
    known elements = {holder->data, {.layout = tw_value_dense_layout(holder)}};
    if (holder != value)
        tw_view_region(value->producer, value->position, &elements.region, &elements.region);
    return elements;
}

static void evaluate_view(const tw_node *node, void *const *outputs)
{
    tw_value *input = node->inputs[0];
    known source = elements_of(input);

    /* Dense elements can be viewed in any way. */
    if (!tw_layout_is_dense(&source.region.layout)) {
        known dense = {.region.layout = tw_value_dense_layout(input)};
        dense.data = tw_graph_allocate(node->graph, tw_shape_bytes(input->shape, input->dtype), 1);
        if (!dense.data)
            return;
        tw_strided_copy(strided_of(&dense), strided_of(&source));
        source = dense;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        known part = {.data = source.data};
        tw_view_region(node, i, &source.region, &part.region);
        tw_layout layout = tw_value_dense_layout(node->outputs[i]);
        tw_strided_copy((tw_strided){&layout, outputs[i]}, strided_of(&part));
    }
}

static void evaluate_assembly(const tw_node *node, void *output)
{
    tw_layout dense = tw_value_dense_layout(node->outputs[0]);
    for (size_t i = 0; i < node->input_count; i++) {
        known source = elements_of(node->inputs[i]);
        known target = {output, tw_assembly_region(node, i, &dense)};
        tw_strided_copy(strided_of(&target), strided_of(&source));
    }
}

/* operands has room for the inputs, and holds the outputs after them. */
static void evaluate_primitive(const tw_node *node, void **operands)
{
    tw_arena temporary = {.context = node->graph->arena.context};
    tw_layout *layouts = tw_node_dense_layouts(node, &temporary);
    tw_node_view view;
    void *scratch = NULL;
    if (layouts) {
        for (size_t i = 0; i < node->input_count; i++) {
            known elements = elements_of(node->inputs[i]);
            layouts[i] = elements.region.layout;
            operands[i] = strided_of(&elements).data;
        }
        view = tw_node_describe(node, layouts);
        size_t scratch_bytes = node->op->scratch_bytes ? node->op->scratch_bytes(&view) : 0;
        scratch = tw_arena_allocate(&temporary, scratch_bytes, 1);
    }
    if (scratch)
        node->op->evaluate(&(tw_evaluation){&view, operands, scratch});
    else
        tw_graph_fail_with(node->graph, tw_out_of_memory());
    tw_arena_release(&temporary);
}

/* Gives data to the outputs of a node whose inputs' elements are known. */
static void evaluate(const tw_node *node)
{
    tw_graph *graph = node->graph;
    void **operands =
        tw_graph_allocate(graph, node->input_count + node->output_count, sizeof *operands);
    if (!operands)
        return;

    void **outputs = operands + node->input_count;
    bool all_empty = true;
    for (size_t i = 0; i < node->output_count; i++) {
        tw_value *output = node->outputs[i];
        size_t bytes = tw_shape_bytes(output->shape, output->dtype);
        output->data = outputs[i] = tw_graph_allocate(graph, bytes, 1);
        all_empty = all_empty && bytes == 0;
    }
    if (tw_graph_failed(graph) || all_empty)
        return;

    if (node->op->level == TW_VIEW)
        evaluate_view(node, outputs);
    else if (node->op->level == TW_ASSEMBLY)
        evaluate_assembly(node, outputs[0]);
    else
        evaluate_primitive(node, operands);
}

static double count_elements(tw_value *const *values, size_t count)
{
    double elements = 0;
    for (size_t i = 0; i < count; i++)
        elements += (double)tw_shape_count(values[i]->shape);
    return elements;
}

/* The steps that evaluating a node takes. Fails the graph when memory runs out. */
static double count_operations(const tw_node *node)
{
    double operations = count_elements(node->outputs, node->output_count);
    bool views_dense_elements = node->op->level == TW_VIEW && node->inputs[0]->data;
    if (views_dense_elements || operations == 0)
        return operations;
    operations += count_elements(node->inputs, node->input_count);
    if (!node->op->inner_operations)
        return operations;

    tw_arena temporary = {.context = node->graph->arena.context};
    tw_layout *layouts = tw_node_dense_layouts(node, &temporary);
    if (layouts) {
        tw_node_view view = tw_node_describe(node, layouts);
        operations += node->op->inner_operations(&view);
    } else {
        tw_graph_fail_with(node->graph, tw_out_of_memory());
    }
    tw_arena_release(&temporary);
    return operations;
}

static bool has_evaluator(const tw_node *node)
{
    return node->op->level != TW_COMPOSITE && node->op->level != TW_COLLECTIVE;
}

static bool is_small(const tw_value *value)
{
    return tw_shape_count(value->shape) <= MOST_FOLDED_ELEMENTS;
}

static bool should_fold(const tw_node *node)
{
    if (!has_evaluator(node))
        return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (!is_small(node->outputs[i]))
            return false;

    /* A broadcast stays a view, since that takes no memory and lets fusion see a scalar. */
    if (node->op->level == TW_VIEW && node->inputs[0]->kind == TW_VALUE_CONSTANT)
        return tw_shape_count(node->outputs[0]->shape) <= tw_shape_count(node->inputs[0]->shape);

    for (size_t i = 0; i < node->input_count; i++) {
        const tw_value *input = node->inputs[i];
        if (!is_small(input) || (input->kind != TW_VALUE_CONSTANT && !is_view_of_constant(input)))
            return false;
    }
    return true;
}

/* Counts the node's work as done, if it is worth doing here. */
static bool can_afford_fold(const tw_node *node)
{
    double *spent = &node->graph->budget.folding_operations;
    double operations = count_operations(node);
    if (operations <= MOST_TRIVIAL_OPERATIONS)
        return true;
    if (operations > MOST_OPERATIONS_OF_A_FOLD || *spent + operations > MOST_FOLDING_OPERATIONS)
        return false;
    *spent += operations;
    return true;
}

bool tw_fold_node(tw_node *node)
{
    if (!should_fold(node) || !can_afford_fold(node))
        return false;
    evaluate(node);
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i]->kind = TW_VALUE_CONSTANT;
        node->outputs[i]->producer = NULL;
    }
    return true;
}

/* Whether the value's elements are at hand. Fails the graph if they never will be. */
static bool is_resolved(tw_value *value, const char *role)
{
    if (!value->data && tw_shape_count(value->shape) == 0)
        value->data = "";
    if (value->data) {
        value->specialized = value->kind == TW_VALUE_INPUT;
        return true;
    }

    const char *problem = "must be known before the step runs, but it depends on";
    if (!value->producer)
        tw_graph_fail(value->graph, value->kind == TW_VALUE_INPUT ? TW_NOT_FOUND : TW_UNSUPPORTED,
                      "%s %s '%s'", role, problem, value->name);
    else if (!has_evaluator(value->producer))
        tw_graph_fail(value->graph, TW_UNSUPPORTED, "%s %s the result of %s", role, problem,
                      value->producer->op->name);
    return false;
}

static void evaluate_within_limits(const tw_node *node, const char *role)
{
    for (size_t i = 0; i < node->output_count; i++)
        if (!tw_budget_allow_tensor(node->graph, node->outputs[i]->shape, role))
            return;
    if (tw_budget_take_operations(node->graph, count_operations(node), role))
        evaluate(node);
}

const void *tw_value_resolve(tw_value *value, const char *role)
{
    tw_graph *graph = value->graph;
    if (is_resolved(value, role))
        return tw_graph_failed(graph) ? NULL : value->data;

    tw_arena temporary = {.context = graph->arena.context};
    TW_VECTOR(tw_value *) pending = {0};
    bool has_memory = TW_APPEND(&temporary, &pending, value);

    while (has_memory && pending.count > 0 && !tw_graph_failed(graph)) {
        size_t depth = pending.count;
        tw_value *next = pending.items[depth - 1];
        if (is_resolved(next, role) || tw_graph_failed(graph)) {
            pending.count--;
            continue;
        }
        /* The search counts too, since one that ends in a refusal can be repeated. */
        const tw_node *node = next->producer;
        tw_budget_take_operations(graph, (double)node->input_count, role);
        for (size_t i = 0; i < node->input_count && has_memory; i++)
            if (!is_resolved(node->inputs[i], role))
                has_memory = TW_APPEND(&temporary, &pending, node->inputs[i]);
        if (has_memory && pending.count == depth && !tw_graph_failed(graph))
            evaluate_within_limits(node, role);
    }
    tw_arena_release(&temporary);
    if (!has_memory)
        tw_graph_fail_with(graph, tw_out_of_memory());
    return tw_graph_failed(graph) ? NULL : value->data;
}

const tw_value *tw_value_behind_views(const tw_value *value)
{
    return value->base ? value->base : value;
}

/* All elements are equal if the array equals itself shifted by one. Calls of a function can make
 * any number of constants of one large array, so past a total those count as mixed, which is safe.
 */
static tw_uniformity find_uniformity(const tw_value *constant)
{
    const size_t block_bytes = 4096;
    const size_t most_compared_bytes = (size_t)8 << 30;
    size_t *compared = &constant->graph->budget.compared_bytes;
    const char *elements = constant->data;
    size_t size = tw_dtype_size(constant->dtype);
    size_t end = tw_shape_bytes(constant->shape, constant->dtype) - size;
    for (size_t start = 0; start < end; start += block_bytes) {
        size_t bytes = end - start < block_bytes ? end - start : block_bytes;
        if (start > 0)
            *compared += bytes;
        if ((start > 0 && *compared > most_compared_bytes) ||
            memcmp(elements + start, elements + start + size, bytes) != 0)
            return TW_MIXED;
    }
    return TW_UNIFORM;
}

bool tw_value_is_uniform(const tw_value *value, tw_scalar *out_element)
{
    value = tw_value_behind_views(value);
    if (value->kind != TW_VALUE_CONSTANT || tw_shape_count(value->shape) == 0)
        return false;
    if (value->uniformity == TW_UNIFORMITY_UNKNOWN)
        ((tw_value *)value)->uniformity = find_uniformity(value);
    if (value->uniformity == TW_MIXED)
        return false;
    *out_element = tw_scalar_load(value->dtype, value->data, 0);
    return true;
}
