#include "core/passes/lower.h"

#include <string.h>

#include "core/graph/budget.h"
#include "core/passes/unsupported.h"
#include "ops/onnx/subgraphs.h"

/* Over all iterations of all loops, each of which counts as one more. */
#define MOST_UNROLLED_NODES 1000000

static const tw_peers alone = {.everyone = {(const int32_t[]){0}, 1}};

/* What is known of a symbol. */
typedef struct binding {
    tw_operand operand; /* empty until its node is lowered, and for good if that is unsupported */
    bool needed;        /* by a wanted output */
    const char *name;   /* set only if the request's filter is to see it */
} binding;

/* What is known of a statement, over all the times that it is lowered. */
typedef struct progress {
    const char *origin;
    bool refused;
} progress;

typedef struct driver {
    tw_control control; /* first, so that it leads back here */
    const tw_lower_request *request;
    tw_graph *graph;
    tw_arena arena; /* for what is needed only while lowering */
    tw_support support;
    tw_refusals *refusals;

    binding *bindings;     /* by symbol */
    const unsigned *roles; /* by symbol */
    progress *statements;  /* by id */

    const tw_statement *current;
    bool is_cut_off; /* the current statement failed only because of another's refusal */
    size_t unrolled_count;
} driver;

static bool is_empty(tw_operand operand)
{
    return !operand.tensor && !operand.sequence;
}

/* ---- What the wanted outputs need ---- */

static void need(driver *self, tw_symbol symbol)
{
    self->bindings[symbol].needed = symbol != TW_LEFT_OUT;
}

static bool is_needed(const driver *self, const tw_statement *statement)
{
    for (size_t i = 0; i < statement->outputs.count; i++)
        if (self->bindings[statement->outputs.items[i]].needed)
            return true;
    return false;
}

/* For a statement that is needed. A loop's outputs feed one another, so it needs them all. */
static bool needs_result(const driver *self, const tw_statement *owner, size_t index)
{
    return !tw_statement_branches(owner) || self->bindings[owner->outputs.items[index]].needed;
}

static void need_operands(driver *self, const tw_statement *statement)
{
    for (size_t i = 0; i < statement->inputs.count; i++)
        need(self, statement->inputs.items[i]);
    for (size_t i = 0; i < statement->subgraphs.count; i++) {
        tw_symbols results = statement->subgraphs.items[i]->outputs;
        for (size_t j = 0; j < results.count; j++)
            if (needs_result(self, statement, j))
                need(self, results.items[j]);
    }
}

static void find_needs(driver *self)
{
    const tw_outline *outline = &self->support.outline;
    for (size_t i = 0; i < outline->main.outputs.count; i++)
        if (self->request->wanted_outputs[i])
            need(self, outline->main.outputs.items[i]);
    for (size_t i = outline->statements.count; i-- > 0;)
        if (is_needed(self, outline->statements.items[i]))
            need_operands(self, outline->statements.items[i]);
}

/* ---- Statements ---- */

/* A statistic has no gradient to stop, and must stay a variable in order to be assigned. */
static tw_operand read_symbol(driver *self, tw_symbol symbol)
{
    tw_operand operand = self->bindings[symbol].operand;
    bool is_statistic = operand.tensor && operand.tensor->kind == TW_VALUE_VARIABLE &&
                        (self->roles[symbol] & TW_OPERAND_BIT(TW_OPERAND_STATISTIC));
    return is_statistic ? operand : tw_guard(&self->control, operand);
}

/* False if an input comes from an unsupported node. */
static bool can_reach(const driver *self, const tw_statement *statement)
{
    for (size_t i = 0; i < statement->inputs.count; i++) {
        tw_symbol input = statement->inputs.items[i];
        if (input != TW_LEFT_OUT && is_empty(self->bindings[input].operand))
            return false;
    }
    return true;
}

static void bind_output(const driver *self, const tw_lowering *lowering, size_t index,
                        binding *bound)
{
    const tw_lower_request *request = self->request;
    tw_value *tensor = lowering->outputs[index];
    if (tensor && bound->name)
        tensor = request->filter(request->filter_data, bound->name, lowering->inputs, tensor);
    bound->operand = (tw_operand){tensor, lowering->output_sequences[index]};
}

/* Errors are left in the graph. */
static void apply_op(driver *self, const tw_statement *statement)
{
    size_t input_count = statement->inputs.count;
    size_t output_count = statement->outputs.count;
    size_t operand_count = input_count + output_count;
    tw_value **tensors = tw_arena_allocate(&self->arena, operand_count, sizeof *tensors);
    const tw_onnx_sequence **sequences =
        tw_arena_allocate(&self->arena, operand_count, sizeof *sequences);
    bool *wanted = tw_arena_allocate(&self->arena, output_count, sizeof *wanted);
    if (!tensors || !sequences || !wanted) {
        tw_graph_fail_with(self->graph, tw_out_of_memory());
        return;
    }
    for (size_t i = 0; i < input_count; i++) {
        tw_operand input = read_symbol(self, statement->inputs.items[i]);
        tensors[i] = input.tensor;
        sequences[i] = input.sequence;
    }
    for (size_t i = 0; i < output_count; i++)
        wanted[i] = self->bindings[statement->outputs.items[i]].needed;

    tw_lowering lowering = {
        .graph = self->graph,
        .model = self->request->model,
        .node = statement->node,
        .op = statement->op,
        .opset = (int)statement->opset,
        .training = self->request->training,
        .peers = self->request->peers ? self->request->peers : &alone,
        .random_key = self->request->random_key,
        .random_stream = statement->random_stream ^ self->control.nesting.random_stream,
        .inputs = tensors,
        .input_count = input_count,
        .outputs = tensors + input_count,
        .wanted = wanted,
        .output_count = output_count,
        .input_sequences = sequences,
        .output_sequences = sequences + input_count,
        .control = &self->control,
    };
    tw_lowering_run(&lowering);
    for (size_t i = 0; i < output_count && !tw_graph_failed(self->graph); i++)
        if (wanted[i])
            bind_output(self, &lowering, i, &self->bindings[statement->outputs.items[i]]);
}

/* Lists a statement as unsupported, only once, and passes any other status on. */
static tw_status collect(driver *self, const tw_statement *statement, tw_status status)
{
    bool is_cut_off = self->is_cut_off;
    self->is_cut_off = false;
    if (tw_status_code(status) != TW_UNSUPPORTED)
        return status;

    progress *known = &self->statements[statement->id];
    bool is_news = !is_cut_off && !known->refused;
    known->refused = true;
    if (!is_news) {
        tw_status_destroy(status);
        return NULL;
    }
    return tw_refusals_collect(self->refusals, statement, status);
}

static tw_status lower_statement(driver *self, const tw_statement *statement)
{
    progress *known = &self->statements[statement->id];
    if (known->origin && tw_onnx_node_is(statement->node, "Constant"))
        return NULL; /* All iterations share it. */
    if (!known->origin)
        known->origin = tw_statement_origin(statement, self->graph->names);
    if (!known->origin)
        return tw_out_of_memory();

    for (size_t i = 0; i < statement->outputs.count; i++)
        self->bindings[statement->outputs.items[i]].operand = (tw_operand){0};
    if (known->refused)
        return NULL;
    TW_TRY(tw_support_check_statement(&self->support, statement));
    self->graph->site.origin = known->origin;
    self->graph->site.source = 1 + statement->main_node;
    self->current = statement;
    if (can_reach(self, statement))
        apply_op(self, statement);
    return tw_graph_take_status(self->graph);
}

static bool has_given_up(const driver *self)
{
    return self->graph->budget.is_spent || tw_refusals_are_full(self->refusals);
}

/* Carries on past unsupported nodes, in order to name them all, but not past a limit. */
static tw_status lower_block(driver *self, const tw_outline_block *block)
{
    for (size_t i = 0; i < block->statements.count && !has_given_up(self); i++) {
        const tw_statement *statement = block->statements.items[i];
        if (is_needed(self, statement))
            TW_TRY(collect(self, statement, lower_statement(self, statement)));
    }
    return NULL;
}

/* ---- Subgraphs. Errors are left in the graph. ---- */

static const tw_outline_block *find_subgraph(const tw_statement *owner, const char *attribute)
{
    size_t index = 0;
    while (strcmp(owner->subgraphs.items[index]->attribute, attribute) != 0)
        index++;
    return owner->subgraphs.items[index];
}

/* They are constants, which all iterations share. */
static void bind_initializers(driver *self, const tw_outline_block *block)
{
    tw_graph *graph = self->graph;
    for (size_t i = 0; i < block->initializers.count && !tw_graph_failed(graph); i++) {
        tw_symbol symbol = block->initializers.items[i];
        binding *bound = &self->bindings[symbol];
        if (bound->needed && !bound->operand.tensor && !self->support.unusable[symbol])
            bound->operand.tensor =
                tw_stored_constant(graph, self->request->model, block->proto->initializer[i]);
    }
}

/* The operands and attributes that lowering a block walks, whether or not it builds anything. */
static size_t count_parts(const tw_outline_block *block)
{
    size_t count = block->inputs.count + block->initializers.count + block->outputs.count;
    for (size_t i = 0; i < block->statements.count; i++) {
        const tw_statement *statement = block->statements.items[i];
        count += statement->inputs.count + statement->outputs.count + statement->node->n_attribute;
    }
    return count;
}

static void enter_subgraph(driver *self, const tw_outline_block *block, const tw_subgraph *subgraph)
{
    if (block->inputs.count != subgraph->argument_count) {
        tw_graph_fail(self->graph, TW_INVALID_MODEL, "'%s' has %zu inputs; expected %zu",
                      block->attribute, block->inputs.count, subgraph->argument_count);
        return;
    }
    self->unrolled_count += block->statements.count + 1;
    if (self->unrolled_count > MOST_UNROLLED_NODES)
        tw_budget_exceed(self->graph,
                         "the model's loops unroll to more than %d nodes, which is the limit; use "
                         "fewer iterations, or ops that take all steps at once",
                         MOST_UNROLLED_NODES);
    tw_budget_take_bytes(self->graph, count_parts(block), sizeof(tw_operand));
    for (size_t i = 0; i < block->inputs.count; i++)
        self->bindings[block->inputs.items[i]].operand = subgraph->arguments[i];
    bind_initializers(self, block);
}

static void read_results(driver *self, const tw_outline_block *block, tw_operand *out_results)
{
    for (size_t i = 0; i < block->outputs.count && !tw_graph_failed(self->graph); i++) {
        if (!needs_result(self, self->current, i))
            continue;
        tw_symbol symbol = block->outputs.items[i];
        out_results[i] = read_symbol(self, symbol);
        if (!is_empty(out_results[i]))
            continue;
        self->is_cut_off = symbol != TW_LEFT_OUT;
        tw_graph_fail(self->graph, self->is_cut_off ? TW_UNSUPPORTED : TW_INVALID_MODEL,
                      "nothing gives output '%s' of '%s' a value", block->proto->output[i]->name,
                      block->attribute);
    }
}

/* Recurs, through the ops, only over nesting, which TW_DEEPEST_SCOPE bounds. */
static void lower_subgraph(tw_lowering *lowering, const tw_subgraph *subgraph)
{
    driver *self = (driver *)lowering->control;
    tw_graph *graph = self->graph;
    const tw_statement *owner = self->current;
    const tw_outline_block *block = find_subgraph(owner, subgraph->attribute);
    enter_subgraph(self, block, subgraph);
    if (tw_graph_failed(graph))
        return;

    /* An error names its node and those around it already. */
    tw_status status = lower_block(self, block);
    graph->site.origin = NULL;
    tw_graph_fail_with(graph, status);
    graph->site.origin = self->statements[owner->id].origin;
    self->current = owner;
    if (has_given_up(self) && !tw_graph_failed(graph)) {
        self->is_cut_off = true;
        tw_graph_fail(graph, TW_UNSUPPORTED, "'%s' has passed a limit", block->attribute);
    }
    read_results(self, block, subgraph->results);
}

/* ---- The model ---- */

/* An input of an unsupported type is left for the nodes that read it to report. */
static tw_status bind_arguments(driver *self)
{
    const tw_lower_request *request = self->request;
    const tw_outline_block *block = &self->support.outline.main;
    for (size_t i = 0; i < block->initializers.count; i++)
        self->bindings[block->initializers.items[i]].operand.tensor = request->initializers[i];
    for (size_t i = 0; i < block->inputs.count; i++) {
        tw_symbol symbol = block->inputs.items[i];
        self->bindings[symbol].operand.tensor = request->inputs[i];
        if (!request->inputs[i] && self->bindings[symbol].needed && !self->support.unusable[symbol])
            return tw_fail(TW_INVALID_DATA, "the model needs input '%s', which was not given",
                           request->model->inputs.items[i].name);
    }
    return NULL;
}

static void name_filtered_tensors(driver *self)
{
    const tw_outline *outline = &self->support.outline;
    const Onnx__GraphProto *graph = outline->main.proto;
    for (size_t i = 0; self->request->filter && i < graph->n_node; i++) {
        for (size_t j = 0; j < graph->node[i]->n_output; j++) {
            const char *name = graph->node[i]->output[j];
            const tw_symbol *symbol = tw_map_find_name(&outline->main_symbols, name);
            if (symbol)
                self->bindings[*symbol].name = name;
        }
    }
}

/* A refusal may have kept subgraphs from being entered, which can hold more. */
static tw_status report_refusals(driver *self)
{
    const tw_outline *outline = &self->support.outline;
    for (size_t i = 0; self->refusals->nodes.count > 0 && i < outline->statements.count; i++) {
        const tw_statement *statement = outline->statements.items[i];
        if (is_needed(self, statement) && !tw_refusals_are_full(self->refusals))
            TW_TRY(collect(self, statement, tw_support_check_statement(&self->support, statement)));
    }
    return tw_refusals_report(self->refusals);
}

static tw_status read_outputs(const driver *self, tw_value **out_outputs)
{
    const tw_outline_block *block = &self->support.outline.main;
    for (size_t i = 0; i < block->outputs.count; i++) {
        if (!self->request->wanted_outputs[i])
            continue;
        const char *name = block->proto->output[i]->name;
        TW_TRY(tw_support_check_symbol(&self->support, block->outputs.items[i]));
        tw_operand found = self->bindings[block->outputs.items[i]].operand;
        if (found.sequence)
            return tw_fail(TW_UNSUPPORTED,
                           "output '%s' is a sequence, and a model's outputs must be tensors",
                           name);
        if (!found.tensor)
            return tw_fail(TW_INVALID_MODEL, "nothing gives output '%s' a value", name);
        out_outputs[i] = found.tensor;
    }
    return NULL;
}

static tw_status lower_model(driver *self, tw_value **out_outputs)
{
    const tw_outline *outline = &self->support.outline;
    TW_TRY(tw_support_survey(self->request->model, &self->arena, &self->support));
    self->bindings = tw_arena_allocate(&self->arena, outline->symbol_count, sizeof(binding));
    self->statements = tw_arena_allocate(&self->arena, outline->statements.count, sizeof(progress));
    self->roles = tw_outline_roles(outline, &self->arena);
    if (!self->bindings || !self->statements || !self->roles)
        return tw_out_of_memory();

    find_needs(self);
    name_filtered_tensors(self);
    TW_TRY(bind_arguments(self));
    tw_status status = lower_block(self, &outline->main);
    TW_TRY(tw_first_error(status, report_refusals(self)));
    return read_outputs(self, out_outputs);
}

tw_status tw_lower(const tw_lower_request *request, tw_graph *graph, tw_value **out_outputs)
{
    TW_TRY(tw_graph_take_status(graph));
    driver self = {
        .control = {.lower_subgraph = lower_subgraph, .random_key = request->random_key},
        .request = request,
        .graph = graph,
        .arena = {.context = graph->names->context},
    };
    tw_refusals own_refusals = {.arena = &self.arena};
    self.refusals = request->refusals ? request->refusals : &own_refusals;

    tw_site site = graph->site;
    graph->budget.limits_bytes = true;
    tw_status status = lower_model(&self, out_outputs);
    graph->budget.limits_bytes = false;
    graph->site = site;
    tw_arena_release(&self.arena);
    return status;
}
