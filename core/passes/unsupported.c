#include "core/passes/unsupported.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/text.h"
#include "ops/onnx/coverage.h"

/* ---- Naming nodes ---- */

/* With the domain, unless that is the default. NULL when memory runs out. */
static const char *qualified_op(const Onnx__NodeProto *node, tw_arena *arena)
{
    if (tw_onnx_domain_is_default(node->domain))
        return node->op_type;
    return tw_arena_format(arena, "%s.%s", node->domain, node->op_type);
}

/* Appends a node and those around it, from the inside out. */
static void append_nodes(tw_text *text, const tw_enclosure *innermost)
{
    for (const tw_enclosure *next = innermost; next; next = next->outer) {
        const Onnx__NodeProto *node = next->node;
        bool is_standard = tw_onnx_domain_is_default(node->domain);
        tw_text_append(text, "%s%s%s%s '%s'", next == innermost ? "" : " in ",
                       is_standard ? "" : node->domain, is_standard ? "" : ".", node->op_type,
                       tw_onnx_node_label(node));
    }
}

const char *tw_statement_origin(const tw_statement *statement, tw_arena *arena)
{
    tw_text text = {.arena = arena};
    append_nodes(&text, &(tw_enclosure){statement->node, statement->enclosure});
    return text.failed ? NULL : tw_text_get(&text);
}

/* ---- Types ---- */

/* The fields of ONNX's TypeProto that onnx.proto leaves out. */
static const struct {
    uint32_t number;
    const char *kind;
} other_types[] = {{4, "a sequence"}, {5, "a map"}, {8, "a sparse tensor"}, {9, "an optional"}};

static tw_status check_is_tensor(const Onnx__TypeProto *type)
{
    for (size_t i = 0; type && i < type->base.n_unknown_fields; i++)
        for (size_t j = 0; j < TW_COUNT_OF(other_types); j++)
            if (type->base.unknown_fields[i].tag == other_types[j].number)
                return tw_fail(TW_UNSUPPORTED,
                               "it is %s, and a model's inputs and outputs must be dense tensors",
                               other_types[j].kind);
    return NULL;
}

static tw_status check_element_type(int64_t number)
{
    tw_dtype dtype;
    return tw_onnx_dtype(number, &dtype);
}

/* An input without a declared type takes that of its data. */
static tw_status check_input_type(const Onnx__TypeProto *type)
{
    if (!type || !type->tensor_type)
        return check_is_tensor(type);
    int64_t number = type->tensor_type->elem_type;
    return number == TW_NO_DTYPE ? NULL : check_element_type(number);
}

typedef struct survey {
    tw_support *support;
    tw_arena *arena;
} survey;

/* Consumes the verdict on a value's type. Running out of memory stays an error. */
static tw_status record(const survey *self, const char *kind, const char *name, tw_symbol symbol,
                        tw_status verdict)
{
    if (!verdict || tw_status_code(verdict) == TW_OUT_OF_MEMORY)
        return verdict;
    const char *reason =
        tw_arena_format(self->arena, "%s '%s': %s", kind, name, tw_status_message(verdict));
    tw_status_destroy(verdict);
    if (symbol != TW_LEFT_OUT && !self->support->unusable[symbol])
        self->support->unusable[symbol] = reason;
    return reason ? NULL : tw_out_of_memory();
}

static tw_status survey_initializers(const survey *self, const tw_outline_block *block)
{
    for (size_t i = 0; i < block->initializers.count; i++) {
        const Onnx__TensorProto *proto = block->proto->initializer[i];
        TW_TRY(record(self, "initializer", proto->name, block->initializers.items[i],
                      check_element_type(proto->data_type)));
    }
    return NULL;
}

static tw_status survey_main_graph(const survey *self, const tw_outline *outline)
{
    const Onnx__GraphProto *graph = outline->main.proto;
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *input = graph->input[i];
        const tw_symbol *symbol = tw_map_find_name(&outline->main_symbols, input->name);
        TW_TRY(record(self, "input", input->name, *symbol, check_input_type(input->type)));
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        const Onnx__ValueInfoProto *output = graph->output[i];
        TW_TRY(record(self, "output", output->name, outline->main.outputs.items[i],
                      check_is_tensor(output->type)));
    }
    return survey_initializers(self, &outline->main);
}

tw_status tw_support_survey(const tw_model *model, tw_arena *arena, tw_support *out_support)
{
    const tw_outline *outline = &out_support->outline;
    TW_TRY(tw_outline_build(model, arena, &out_support->outline));
    out_support->unusable = tw_arena_allocate(arena, outline->symbol_count, sizeof(const char *));
    if (!out_support->unusable)
        return tw_out_of_memory();

    survey self = {out_support, arena};
    for (size_t i = 0; i < outline->statements.count; i++) {
        const tw_statement *statement = outline->statements.items[i];
        for (size_t j = 0; j < statement->subgraphs.count; j++)
            TW_TRY(survey_initializers(&self, statement->subgraphs.items[j]));
    }
    return survey_main_graph(&self, outline);
}

/* ---- Nodes ---- */

tw_status tw_support_check_symbol(const tw_support *support, tw_symbol symbol)
{
    const char *reason = support->unusable[symbol];
    return reason ? tw_fail(TW_UNSUPPORTED, "%s", reason) : NULL;
}

static tw_status check_symbols(const tw_support *support, tw_symbols symbols)
{
    for (size_t i = 0; i < symbols.count; i++)
        TW_TRY(tw_support_check_symbol(support, symbols.items[i]));
    return NULL;
}

static tw_status explain_missing_op(const Onnx__NodeProto *node)
{
    if (strcmp(node->domain, TW_MICROSOFT_DOMAIN) == 0)
        return tw_fail(TW_UNSUPPORTED,
                       "ops of the domain '%s' are not supported, except those that span ranks; "
                       "export with standard ops alone",
                       node->domain);
    if (!tw_onnx_domain_is_default(node->domain))
        return tw_fail(TW_UNSUPPORTED,
                       "ops of the domain '%s' are not supported; export with standard ops alone",
                       node->domain);
    const char *refusal = tw_onnx_refusal(node);
    return tw_fail(TW_UNSUPPORTED, "%s", refusal ? refusal : "this op is not implemented");
}

/* Loading has checked the model's own opset, so one that is too new is a function's. */
static tw_status check_opset(const tw_statement *statement)
{
    if (statement->opset > TW_NEWEST_OPSET)
        return tw_fail(TW_UNSUPPORTED, "the function has opset %" PRId64 "; expected at most %d",
                       statement->opset, TW_NEWEST_OPSET);
    return tw_onnx_op_check_opset(statement->op, (int)statement->opset);
}

/* Turns a check's failure into a reason, whatever its code, unless memory ran out. */
static tw_status as_unsupported(tw_status status)
{
    if (!status || tw_status_code(status) == TW_OUT_OF_MEMORY)
        return status;
    tw_status reason = tw_fail(TW_UNSUPPORTED, "%s", tw_status_message(status));
    tw_status_destroy(status);
    return reason;
}

tw_status tw_support_check_statement(const tw_support *support, const tw_statement *statement)
{
    const tw_onnx_op *op = statement->op;
    if (!op)
        return explain_missing_op(statement->node);
    TW_TRY(check_opset(statement));
    TW_TRY(check_symbols(support, statement->inputs));
    TW_TRY(check_symbols(support, statement->outputs));
    for (size_t i = 0; i < statement->subgraphs.count; i++)
        TW_TRY(check_symbols(support, statement->subgraphs.items[i]->outputs));
    return op->check ? as_unsupported(op->check(statement->node)) : NULL;
}

/* ---- Reporting ---- */

/* The graph puts a node's origin before its errors. */
static const char *without_origin(const char *message, const char *origin)
{
    size_t length = strlen(origin);
    bool has_origin = strncmp(message, origin, length) == 0 && message[length] == ':';
    return has_origin ? message + length + strlen(": ") : message;
}

static tw_status add_refusal(tw_refusals *refusals, const tw_statement *statement,
                             const char *message)
{
    const char *origin = tw_statement_origin(statement, refusals->arena);
    if (!origin)
        return tw_out_of_memory();
    tw_text reason = {.arena = refusals->arena};
    if (statement->enclosure) {
        tw_text_append(&reason, "in ");
        append_nodes(&reason, statement->enclosure);
        tw_text_append(&reason, ": ");
    }
    tw_text_append(&reason, "%s", without_origin(message, origin));

    const Onnx__NodeProto *node = statement->node;
    tw_unsupported_node entry = {tw_onnx_node_label(node), qualified_op(node, refusals->arena),
                                 tw_text_get(&reason)};
    if (reason.failed || !entry.op || !TW_APPEND(refusals->arena, &refusals->nodes, entry))
        return tw_out_of_memory();
    refusals->bytes += strlen(entry.name) + strlen(entry.op) + strlen(entry.reason);
    return NULL;
}

tw_status tw_refusals_collect(tw_refusals *refusals, const tw_statement *statement,
                              tw_status status)
{
    if (tw_status_code(status) != TW_UNSUPPORTED)
        return status;
    tw_status outcome = add_refusal(refusals, statement, tw_status_message(status));
    tw_status_destroy(status);
    return outcome;
}

tw_status tw_refusals_report(const tw_refusals *refusals)
{
    size_t count = refusals->nodes.count;
    if (count == 0)
        return NULL;
    tw_text lines = {.arena = refusals->arena};
    for (size_t i = 0; i < count; i++) {
        const tw_unsupported_node *node = &refusals->nodes.items[i];
        tw_text_append(&lines, "\n  %s '%s': %s", node->op, node->name, node->reason);
    }
    if (lines.failed)
        return tw_out_of_memory();
    return tw_fail(TW_UNSUPPORTED, "%s%zu %s not supported:%s",
                   tw_refusals_are_full(refusals) ? "at least " : "", count,
                   count == 1 ? "node is" : "nodes are", tw_text_get(&lines));
}

static tw_status find_refusals(const tw_model *model, tw_refusals *refusals)
{
    tw_arena scratch = {.context = model->context};
    tw_support support;
    tw_status status = tw_support_survey(model, &scratch, &support);
    for (size_t i = 0; !status && i < support.outline.statements.count; i++) {
        if (tw_refusals_are_full(refusals))
            break;
        const tw_statement *statement = support.outline.statements.items[i];
        status = tw_refusals_collect(refusals, statement,
                                     tw_support_check_statement(&support, statement));
    }
    tw_arena_release(&scratch);
    return status;
}

tw_status tw_find_unsupported(const tw_model *model, tw_arena *arena,
                              tw_unsupported_nodes *out_nodes)
{
    tw_refusals refusals = {.arena = arena};
    tw_status status = find_refusals(model, &refusals);
    *out_nodes = refusals.nodes;
    return status;
}

tw_status tw_require_supported(const tw_model *model)
{
    tw_arena arena = {.context = model->context};
    tw_refusals refusals = {.arena = &arena};
    tw_status status = find_refusals(model, &refusals);
    if (!status)
        status = tw_annotate(tw_refusals_report(&refusals), "%s", model->source);
    tw_arena_release(&arena);
    return status;
}
