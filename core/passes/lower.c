#include "core/passes/lower.h"

#include <string.h>

#include "core/passes/unsupported.h"
#include "ops/onnx/registry.h"

/* What a name stands for. */
typedef struct binding {
    tw_value *value; /* NULL until its node is lowered, and for good if that is unsupported */
    bool needed;     /* by a wanted output */
} binding;

/* The names that one list of nodes defines. They hide those of the scopes around it. */
typedef struct scope {
    const struct scope *outer;
    tw_map bindings;
    uint64_t random_stream; /* from which those of its nodes are derived */
} scope;

typedef struct driver {
    const tw_lower_request *request;
    tw_graph *graph;
    tw_arena arena; /* for what is needed only while lowering */
    tw_support support;
    tw_refusals refusals;
} driver;

/* NULL for the empty name, which stands for an operand that is left out. */
static binding *look_up(const scope *names, const char *name)
{
    for (; names; names = names->outer) {
        binding *found = tw_map_find_name(&names->bindings, name);
        if (found)
            return found;
    }
    return NULL;
}

static tw_status define(driver *self, scope *names, const char *name, tw_value *value)
{
    if (name[0] == '\0')
        return NULL;
    binding *added = tw_arena_allocate(&self->arena, 1, sizeof *added);
    if (!added || !tw_map_put_name(&names->bindings, &self->arena, name, added))
        return tw_out_of_memory();
    added->value = value;
    return NULL;
}

static tw_status define_outputs(driver *self, scope *names, Onnx__NodeProto *const *nodes,
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            TW_TRY(define(self, names, nodes[i]->output[j], NULL));
    return NULL;
}

static bool is_needed(const scope *names, const char *name)
{
    const binding *found = look_up(names, name);
    return found && found->needed;
}

static bool node_is_needed(const scope *names, const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_output; i++)
        if (is_needed(names, node->output[i]))
            return true;
    return false;
}

static void need(const scope *names, const char *name)
{
    binding *found = look_up(names, name);
    if (found)
        found->needed = true;
}

/* Marks all that the names which are needed already depend on. */
static void spread_needs(const scope *names, Onnx__NodeProto *const *nodes, size_t count)
{
    for (size_t i = count; i-- > 0;)
        if (node_is_needed(names, nodes[i]))
            for (size_t j = 0; j < nodes[i]->n_input; j++)
                need(names, nodes[i]->input[j]);
}

/* Output names are unique in their scope, unlike node names, and survive edits to other nodes. */
static uint64_t node_random_stream(const scope *names, const Onnx__NodeProto *node)
{
    const char *name = node->output[0];
    for (size_t i = 1; i < node->n_output && name[0] == '\0'; i++)
        name = node->output[i];
    return tw_hash_combine(names->random_stream, tw_hash(name, strlen(name)));
}

/* False if an input comes from an unsupported node, so that this one cannot be reached. */
static bool find_inputs(const scope *names, const Onnx__NodeProto *node, tw_value **out_inputs)
{
    for (size_t i = 0; i < node->n_input; i++) {
        const binding *found = look_up(names, node->input[i]);
        if (found && !found->value)
            return false;
        out_inputs[i] = found ? found->value : NULL;
    }
    return true;
}

/* Errors are left in the graph. */
static void apply_op(driver *self, const scope *names, const Onnx__NodeProto *node,
                     const tw_onnx_op *op)
{
    tw_value **inputs = tw_arena_allocate(&self->arena, node->n_input, sizeof(tw_value *));
    tw_value **outputs = tw_arena_allocate(&self->arena, node->n_output, sizeof(tw_value *));
    bool *wanted = tw_arena_allocate(&self->arena, node->n_output, sizeof *wanted);
    if (!inputs || !outputs || !wanted) {
        tw_graph_fail_with(self->graph, tw_out_of_memory());
        return;
    }
    if (!find_inputs(names, node, inputs))
        return;
    for (size_t i = 0; i < node->n_output; i++)
        wanted[i] = is_needed(names, node->output[i]);

    tw_lowering_run(&(tw_lowering){
        .graph = self->graph,
        .model = self->request->model,
        .node = node,
        .op = op,
        .opset = self->request->model->opset,
        .training = self->request->training,
        .random_key = self->request->random_key,
        .random_stream = node_random_stream(names, node),
        .inputs = inputs,
        .input_count = node->n_input,
        .outputs = outputs,
        .wanted = wanted,
        .output_count = node->n_output,
    });
    for (size_t i = 0; i < node->n_output && !tw_graph_failed(self->graph); i++)
        if (wanted[i])
            look_up(names, node->output[i])->value = outputs[i];
}

static tw_status lower_node(driver *self, const scope *names, const Onnx__NodeProto *node)
{
    tw_graph *graph = self->graph;
    const char *op_name = tw_onnx_node_op(node, &self->arena);
    if (!op_name)
        return tw_out_of_memory();
    graph->site.origin = tw_graph_format(graph, "%s '%s'", op_name, tw_onnx_node_label(node));

    const tw_onnx_op *op;
    tw_graph_fail_with(graph, tw_support_check_node(&self->support, node, &op));
    if (!tw_graph_failed(graph))
        apply_op(self, names, node, op);
    return tw_graph_take_status(graph);
}

/* Carries on past unsupported nodes, in order to name them all. */
static tw_status lower_nodes(driver *self, const scope *names, Onnx__NodeProto *const *nodes,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (node_is_needed(names, nodes[i]))
            TW_TRY(tw_refusals_collect(&self->refusals, lower_node(self, names, nodes[i])));
    return NULL;
}

static tw_status define_arguments(driver *self, scope *names)
{
    const tw_lower_request *request = self->request;
    const tw_model *model = request->model;
    for (size_t i = 0; i < model->inputs.count; i++)
        TW_TRY(define(self, names, model->inputs.items[i].name, request->inputs[i]));
    for (size_t i = 0; i < model->initializers.count; i++)
        TW_TRY(define(self, names, model->initializers.items[i].tensor.name,
                      request->initializers[i]));
    return NULL;
}

/* An input of an unsupported type is left for the nodes that read it to report. */
static tw_status check_inputs_given(const driver *self, const scope *names)
{
    const tw_model *model = self->request->model;
    for (size_t i = 0; i < model->inputs.count; i++) {
        const char *name = model->inputs.items[i].name;
        if (!self->request->inputs[i] && is_needed(names, name) &&
            !tw_map_find_name(&self->support.unusable, name))
            return tw_fail(TW_INVALID_DATA, "the model needs input '%s', which was not given",
                           name);
    }
    return NULL;
}

static tw_status read_outputs(const driver *self, const scope *names, tw_value **out_outputs)
{
    const tw_model *model = self->request->model;
    for (size_t i = 0; i < model->outputs.count; i++) {
        if (!self->request->wanted_outputs[i])
            continue;
        const char *name = model->outputs.items[i].name;
        TW_TRY(tw_support_check_value(&self->support, name));
        const binding *found = look_up(names, name);
        if (!found || !found->value)
            return tw_fail(TW_INVALID_MODEL, "nothing gives output '%s' a value", name);
        out_outputs[i] = found->value;
    }
    return NULL;
}

static tw_status lower_model(driver *self, tw_value **out_outputs)
{
    const tw_model *model = self->request->model;
    const Onnx__GraphProto *proto = model->proto->graph;
    scope arguments = {0};
    scope body = {.outer = &arguments};
    TW_TRY(tw_support_survey(model, &self->arena, &self->support));
    TW_TRY(define_arguments(self, &arguments));
    TW_TRY(define_outputs(self, &body, proto->node, proto->n_node));

    for (size_t i = 0; i < model->outputs.count; i++)
        if (self->request->wanted_outputs[i])
            need(&body, model->outputs.items[i].name);
    spread_needs(&body, proto->node, proto->n_node);
    TW_TRY(check_inputs_given(self, &arguments));

    tw_status status = lower_nodes(self, &body, proto->node, proto->n_node);
    TW_TRY(tw_first_error(status, tw_refusals_report(&self->refusals)));
    return read_outputs(self, &body, out_outputs);
}

tw_status tw_lower(const tw_lower_request *request, tw_graph *graph, tw_value **out_outputs)
{
    TW_TRY(tw_graph_take_status(graph));
    driver self = {.request = request, .graph = graph, .arena = {.context = graph->names->context}};
    self.refusals.lines.arena = &self.arena;

    const char *origin = graph->site.origin;
    tw_status status = lower_model(&self, out_outputs);
    graph->site.origin = origin;
    tw_arena_release(&self.arena);
    return status;
}
