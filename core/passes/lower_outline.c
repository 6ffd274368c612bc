#include "core/passes/lower_outline.h"

#include <string.h>

#include "core/passes/lower_functions.h"
#include "ops/onnx/registry.h"

typedef struct scope scope;

/* A node whose attributes are all values. */
typedef struct bound_node {
    const Onnx__NodeProto *node;
    const scope *site;
    /* For each attribute, where it was written, which is what the names in a subgraph refer to.
     * NULL outside functions, where that is the site. */
    const scope **homes;
} bound_node;

typedef struct call {
    const Onnx__FunctionProto *function;
    bound_node caller;
    const scope *defaults_home; /* has no names */
    int64_t opset;
} call;

/* The names that one list of nodes defines. They hide those of the scopes around it. */
struct scope {
    const scope *outer;
    const call *call; /* NULL outside functions */
    tw_map symbols;
};

/* Where nodes are being added. */
typedef struct place {
    scope *names;
    tw_outline_block *block;
    const tw_enclosure *enclosure;
    uint64_t random_stream; /* from which those of the nodes are derived */
    int depth;
    size_t path_bytes; /* of the enclosing nodes' names, which each node's origin repeats */
} place;

typedef struct builder {
    tw_outline *outline;
    tw_arena *arena;
    tw_functions functions;
    size_t inlined_count, inlined_bytes;
    size_t main_node; /* that is being added */
} builder;

static tw_status annotate_with_node(tw_status status, const Onnx__NodeProto *node)
{
    return tw_annotate(status, "%s '%s'", node->op_type, tw_onnx_node_label(node));
}

/* Fails if the outline is past a limit, or will be with this many more nodes. */
static tw_status check_expansion(const builder *self, double coming_nodes)
{
    const char *remedy = "export a smaller model, or one whose functions call one another less";
    if ((double)self->inlined_count + coming_nodes > TW_MOST_INLINED_NODES)
        return tw_fail(
            TW_UNSUPPORTED,
            "functions and subgraphs expand to more than %d nodes, which is the limit; %s",
            TW_MOST_INLINED_NODES, remedy);
    if (self->inlined_bytes > TW_MOST_INLINED_BYTES)
        return tw_fail(TW_UNSUPPORTED,
                       "the nodes' names, operands and attributes expand to more than %zu MiB, "
                       "which is the limit; %s",
                       TW_MOST_INLINED_BYTES >> 20, remedy);
    return NULL;
}

/* ---- Names ---- */

/* Counts one use of a name against TW_MOST_INLINED_BYTES. */
static void count_name(builder *self, const char *name)
{
    const size_t bookkeeping_bytes = 32;
    self->inlined_bytes += bookkeeping_bytes + strlen(name);
}

static tw_symbol look_up(builder *self, const scope *names, const char *name)
{
    for (; names; names = names->outer) {
        count_name(self, name);
        const tw_symbol *found = tw_map_find_name(&names->symbols, name);
        if (found)
            return *found;
    }
    return TW_LEFT_OUT;
}

/* They start out empty. */
static tw_status reserve_symbols(builder *self, size_t capacity, tw_symbols *out_symbols)
{
    *out_symbols = (tw_symbols){tw_arena_allocate(self->arena, capacity, sizeof(tw_symbol)), 0};
    return out_symbols->items ? NULL : tw_out_of_memory();
}

/* Borrows symbol. */
static tw_status give_name(builder *self, scope *names, const char *name, tw_symbol *symbol)
{
    count_name(self, name);
    if (name[0] == '\0' || tw_map_put_name(&names->symbols, self->arena, name, symbol))
        return NULL;
    return tw_out_of_memory();
}

/* Appends a new symbol to a list that has room for it. */
static tw_status define(builder *self, scope *names, const char *name, tw_symbols *list)
{
    tw_symbol *symbol = &list->items[list->count++];
    *symbol = name[0] == '\0' ? TW_LEFT_OUT : self->outline->symbol_count++;
    return give_name(self, names, name, symbol);
}

static uint64_t derive_stream(uint64_t stream, const char *name)
{
    return tw_hash_combine(stream, tw_hash(name, strlen(name)));
}

/* Output names are unique in their scope, unlike node names, and survive edits to other nodes. */
static uint64_t node_random_stream(const place *here, const Onnx__NodeProto *node)
{
    const char *name = "";
    for (size_t i = 0; i < node->n_output && name[0] == '\0'; i++)
        name = node->output[i];
    return derive_stream(here->random_stream, name);
}

/* ---- Functions and their attributes ---- */

static const scope *home_of(const bound_node *bound, size_t attribute)
{
    return bound->homes ? bound->homes[attribute] : bound->site;
}

/* The caller's attribute, or else the function's default, or else NULL. */
static const Onnx__AttributeProto *find_argument(builder *self, const call *active,
                                                 const char *name, const scope **out_home)
{
    const Onnx__NodeProto *caller = active->caller.node;
    size_t candidates = caller->n_attribute + active->function->n_attribute_proto;
    self->inlined_bytes += sizeof(Onnx__AttributeProto) + candidates * (strlen(name) + 1);
    for (size_t i = 0; i < caller->n_attribute; i++) {
        *out_home = home_of(&active->caller, i);
        if (strcmp(caller->attribute[i]->name, name) == 0)
            return caller->attribute[i];
    }
    *out_home = active->defaults_home;
    for (size_t i = 0; i < active->function->n_attribute_proto; i++)
        if (strcmp(active->function->attribute_proto[i]->name, name) == 0)
            return active->function->attribute_proto[i];
    return NULL;
}

/* Gives copy the attributes of node. A reference to one that has no value is dropped. */
static tw_status bind_attributes(builder *self, const Onnx__NodeProto *node, Onnx__NodeProto *copy,
                                 bound_node *bound)
{
    copy->n_attribute = 0;
    copy->attribute = tw_arena_allocate(self->arena, node->n_attribute, sizeof *copy->attribute);
    bound->homes = tw_arena_allocate(self->arena, node->n_attribute, sizeof *bound->homes);
    if (!copy->attribute || !bound->homes)
        return tw_out_of_memory();

    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__AttributeProto *attribute = node->attribute[i];
        const scope *home = bound->site;
        if (attribute->ref_attr_name[0] != '\0') {
            TW_TRY(check_expansion(self, 0));
            const Onnx__AttributeProto *argument =
                find_argument(self, bound->site->call, attribute->ref_attr_name, &home);
            if (!argument)
                continue;
            attribute = tw_arena_copy(self->arena, argument, sizeof *argument);
            if (!attribute)
                return tw_out_of_memory();
            attribute->name = node->attribute[i]->name;
        }
        bound->homes[copy->n_attribute] = home;
        copy->attribute[copy->n_attribute++] = attribute;
    }
    return NULL;
}

static tw_status refuse_references(const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->ref_attr_name[0] != '\0')
            return tw_fail(TW_INVALID_MODEL,
                           "attribute '%s' refers to a function's attribute '%s', but the node is "
                           "in no function",
                           node->attribute[i]->name, node->attribute[i]->ref_attr_name);
    return NULL;
}

/* Makes a node of a function look as if it had been written for this call. */
static tw_status bind_node(builder *self, const scope *site, const Onnx__NodeProto *node,
                           bound_node *out_bound)
{
    *out_bound = (bound_node){.node = node, .site = site};
    if (!site->call)
        return refuse_references(node);

    Onnx__NodeProto *copy = tw_arena_copy(self->arena, node, sizeof *node);
    char **inputs = tw_arena_allocate(self->arena, node->n_input, sizeof *inputs);
    if (!copy || !inputs)
        return tw_out_of_memory();
    for (size_t i = 0; i < node->n_input; i++)
        inputs[i] = look_up(self, site, node->input[i]) == TW_LEFT_OUT ? "" : node->input[i];
    copy->input = inputs;
    out_bound->node = copy;
    return bind_attributes(self, node, copy, out_bound);
}

static tw_status check_call(const call *active)
{
    const Onnx__FunctionProto *function = active->function;
    const Onnx__NodeProto *node = active->caller.node;
    if (node->n_input > function->n_input)
        return tw_fail(TW_INVALID_MODEL, "the number of inputs is %zu; expected at most %zu",
                       node->n_input, function->n_input);
    if (node->n_output > function->n_output)
        return tw_fail(TW_INVALID_MODEL, "the number of outputs is %zu; expected at most %zu",
                       node->n_output, function->n_output);
    for (const call *outer = active->caller.site->call; outer; outer = outer->caller.site->call)
        if (outer->function == function)
            return tw_fail(TW_INVALID_MODEL, "the function '%s' calls itself, which ONNX forbids",
                           function->name);
    return NULL;
}

static int64_t opset_of(const builder *self, const scope *names)
{
    return names->call ? names->call->opset : self->outline->model->opset;
}

/* ---- Nodes and blocks ---- */

/* Of the names by which a node is found and described. */
static size_t description_bytes(const Onnx__NodeProto *node)
{
    return strlen(node->domain) + strlen(node->op_type) + strlen(node->overload) +
           strlen(tw_onnx_node_label(node)) + strlen(" in . ''");
}

/* NOLINTBEGIN(misc-no-recursion): only over nesting, which TW_DEEPEST_SCOPE bounds. */

static tw_status add_nodes(builder *self, const place *here, Onnx__NodeProto *const *nodes,
                           size_t count);

/* Leaves the names to the caller. */
static tw_status enter(builder *self, const place *here, const Onnx__NodeProto *node,
                       place *out_inner)
{
    *out_inner = (place){
        .block = here->block,
        .enclosure = tw_arena_copy(self->arena, &(tw_enclosure){node, here->enclosure},
                                   sizeof(tw_enclosure)),
        .random_stream = node_random_stream(here, node),
        .depth = here->depth + 1,
        .path_bytes = here->path_bytes + description_bytes(node),
    };
    if (out_inner->depth > TW_DEEPEST_SCOPE)
        return tw_fail(TW_UNSUPPORTED,
                       "functions and subgraphs are nested more than %d deep, which is the limit; "
                       "inline the functions with onnx.inliner",
                       TW_DEEPEST_SCOPE);
    return out_inner->enclosure ? NULL : tw_out_of_memory();
}

static tw_status add_call(builder *self, const place *here, const Onnx__FunctionProto *function,
                          const bound_node *caller)
{
    const Onnx__NodeProto *node = caller->node;
    int64_t opset = tw_onnx_default_opset(function->opset_import, function->n_opset_import);
    call active = {function, *caller, .opset = opset != 0 ? opset : opset_of(self, here->names)};
    scope defaults_home = {.call = &active};
    scope names = {.call = &active};
    active.defaults_home = &defaults_home;
    TW_TRY(check_call(&active));

    place inner;
    tw_symbols inputs;
    tw_symbols outputs;
    TW_TRY(enter(self, here, node, &inner));
    TW_TRY(reserve_symbols(self, node->n_input, &inputs));
    TW_TRY(reserve_symbols(self, node->n_output, &outputs));
    inner.names = &names;

    for (size_t i = 0; i < node->n_input; i++) {
        inputs.items[i] = look_up(self, here->names, node->input[i]);
        TW_TRY(give_name(self, &names, function->input[i], &inputs.items[i]));
    }
    TW_TRY(add_nodes(self, &inner, function->node, function->n_node));
    for (size_t i = 0; i < node->n_output; i++) {
        outputs.items[i] = look_up(self, &names, function->output[i]);
        TW_TRY(give_name(self, here->names, node->output[i], &outputs.items[i]));
    }
    return NULL;
}

/* Fills the place's block from its proto. */
static tw_status add_block(builder *self, const place *here)
{
    tw_outline_block *block = here->block;
    const Onnx__GraphProto *graph = block->proto;
    TW_TRY(reserve_symbols(self, graph->n_initializer, &block->initializers));
    TW_TRY(reserve_symbols(self, graph->n_input, &block->inputs));
    TW_TRY(reserve_symbols(self, graph->n_output, &block->outputs));

    for (size_t i = 0; i < graph->n_initializer; i++)
        TW_TRY(define(self, here->names, graph->initializer[i]->name, &block->initializers));
    for (size_t i = 0; i < graph->n_input; i++)
        if (!tw_map_find_name(&here->names->symbols, graph->input[i]->name))
            TW_TRY(define(self, here->names, graph->input[i]->name, &block->inputs));
    TW_TRY(add_nodes(self, here, graph->node, graph->n_node));
    for (size_t i = 0; i < graph->n_output; i++)
        block->outputs.items[block->outputs.count++] =
            look_up(self, here->names, graph->output[i]->name);
    return NULL;
}

static tw_status add_subgraph(builder *self, const place *here, tw_statement *owner,
                              const Onnx__AttributeProto *attribute, const scope *home)
{
    self->inlined_bytes += sizeof(tw_outline_block) + description_bytes(owner->node);
    TW_TRY(check_expansion(self, 0));
    tw_outline_block *block = tw_arena_allocate(self->arena, 1, sizeof *block);
    if (!block || !TW_APPEND(self->arena, &owner->subgraphs, block))
        return tw_out_of_memory();
    block->proto = attribute->g;
    block->attribute = attribute->name;

    place inner;
    scope names = {.outer = home, .call = home->call};
    TW_TRY(enter(self, here, owner->node, &inner));
    inner.names = &names;
    inner.block = block;
    inner.random_stream = derive_stream(inner.random_stream, attribute->name);
    return add_block(self, &inner);
}

static tw_status add_statement(builder *self, const place *here, const bound_node *bound,
                               const tw_onnx_op *op)
{
    const Onnx__NodeProto *node = bound->node;
    tw_statement *added = tw_arena_allocate(self->arena, 1, sizeof *added);
    if (!added)
        return tw_out_of_memory();
    *added = (tw_statement){
        .node = node,
        .op = op,
        .opset = opset_of(self, here->names),
        .enclosure = here->enclosure,
        .main_node = self->main_node,
        .random_stream = node_random_stream(here, node),
    };
    TW_TRY(reserve_symbols(self, node->n_input, &added->inputs));
    TW_TRY(reserve_symbols(self, node->n_output, &added->outputs));

    for (size_t i = 0; i < node->n_input; i++)
        added->inputs.items[added->inputs.count++] = look_up(self, here->names, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            TW_TRY(add_subgraph(self, here, added, node->attribute[i], home_of(bound, i)));
    for (size_t i = 0; i < node->n_output; i++)
        TW_TRY(define(self, here->names, node->output[i], &added->outputs));

    added->id = self->outline->statements.count;
    if (!TW_APPEND(self->arena, &self->outline->statements, added) ||
        !TW_APPEND(self->arena, &here->block->statements, added))
        return tw_out_of_memory();
    return NULL;
}

/* A standard op goes before a function of the same name. */
static tw_status add_node(builder *self, const place *here, const Onnx__NodeProto *node)
{
    self->inlined_count += here->depth > 0;
    self->inlined_bytes += here->path_bytes + description_bytes(node);
    for (size_t i = 0; i < node->n_attribute; i++)
        count_name(self, node->attribute[i]->name);
    TW_TRY(check_expansion(self, 0));

    bound_node bound;
    TW_TRY(bind_node(self, here->names, node, &bound));

    const tw_onnx_op *op = tw_onnx_op_find(node);
    tw_function *function = NULL;
    if (!op || op->first_opset > opset_of(self, here->names))
        function = tw_functions_find(&self->functions, node);
    if (!function)
        return add_statement(self, here, &bound, op);

    int levels = TW_DEEPEST_SCOPE - here->depth;
    TW_TRY(check_expansion(self, tw_function_least_nodes(&self->functions, function, levels)));
    return add_call(self, here, function->proto, &bound);
}

/* A limit is the whole model's fault, so its error names only the outermost node. */
static tw_status add_nodes(builder *self, const place *here, Onnx__NodeProto *const *nodes,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (here->depth == 0)
            self->main_node = i;
        tw_status status = add_node(self, here, nodes[i]);
        if (here->depth > 0 && tw_status_code(status) == TW_UNSUPPORTED)
            return status;
        if (status)
            return annotate_with_node(status, nodes[i]);
    }
    return NULL;
}

/* NOLINTEND(misc-no-recursion) */

static tw_status add_model(builder *self)
{
    TW_TRY(tw_functions_index(self->outline->model, self->arena, &self->functions));
    scope names = {0};
    TW_TRY(add_block(self, &(place){.names = &names, .block = &self->outline->main}));
    self->outline->main_symbols = names.symbols;
    return NULL;
}

tw_status tw_outline_build(const tw_model *model, tw_arena *arena, tw_outline *out_outline)
{
    *out_outline = (tw_outline){
        .model = model,
        .main.proto = model->proto->graph,
        .symbol_count = TW_LEFT_OUT + 1,
    };
    tw_status status = add_model(&(builder){.outline = out_outline, .arena = arena});
    return tw_annotate(status, "%s", model->source);
}

bool tw_statement_branches(const tw_statement *statement)
{
    for (size_t i = 0; i < statement->subgraphs.count; i++)
        if (statement->subgraphs.items[i]->outputs.count != statement->outputs.count)
            return false;
    return tw_onnx_node_is(statement->node, "If");
}
