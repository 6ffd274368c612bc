#include "core/passes/unsupported.h"

#include "core/passes/lower.h"
#include "ops/onnx/coverage.h"
#include "ops/onnx/registry.h"

const char *tw_onnx_node_op(const Onnx__NodeProto *node, tw_arena *arena)
{
    if (tw_onnx_domain_is_default(node->domain))
        return node->op_type;
    return tw_arena_format(arena, "%s.%s", node->domain, node->op_type);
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

/* Consumes an error, and keeps its message in arena. Running out of memory stays an error. */
static tw_status keep_reason(tw_status status, tw_arena *arena, char **out_reason)
{
    if (tw_status_code(status) == TW_OUT_OF_MEMORY)
        return status;
    *out_reason = tw_arena_copy_text(arena, tw_status_message(status));
    tw_status_destroy(status);
    return *out_reason ? NULL : tw_out_of_memory();
}

static tw_status check_element_type(int64_t number)
{
    tw_dtype dtype;
    return tw_onnx_dtype(number, &dtype);
}

/* An input without a declared type takes that of its data. */
static tw_status check_input_type(const Onnx__TypeProto *type)
{
    if (!type)
        return NULL;
    if (!type->tensor_type)
        return tw_fail(TW_UNSUPPORTED, "only dense tensors are supported");
    int64_t number = type->tensor_type->elem_type;
    return number == TW_NO_DTYPE ? NULL : check_element_type(number);
}

/* Consumes the verdict on a value's type. */
static tw_status record(tw_support *support, tw_arena *arena, const char *kind, const char *name,
                        tw_status verdict)
{
    if (!verdict)
        return NULL;
    char *reason = NULL;
    TW_TRY(keep_reason(tw_annotate(verdict, "%s '%s'", kind, name), arena, &reason));
    return tw_map_put_name(&support->unusable, arena, name, reason) ? NULL : tw_out_of_memory();
}

tw_status tw_support_survey(const tw_model *model, tw_arena *arena, tw_support *out_support)
{
    *out_support = (tw_support){.model = model};
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *input = graph->input[i];
        TW_TRY(record(out_support, arena, "input", input->name, check_input_type(input->type)));
    }
    for (size_t i = 0; i < model->initializers.count; i++) {
        const tw_initializer *initializer = &model->initializers.items[i];
        TW_TRY(record(out_support, arena, "initializer", initializer->tensor.name,
                      check_element_type(initializer->proto->data_type)));
    }
    return NULL;
}

tw_status tw_support_check_value(const tw_support *support, const char *name)
{
    const char *reason = tw_map_find_name(&support->unusable, name);
    return reason ? tw_fail(TW_UNSUPPORTED, "%s", reason) : NULL;
}

static tw_status explain_missing_op(const Onnx__NodeProto *node)
{
    if (!tw_onnx_domain_is_default(node->domain))
        return tw_fail(TW_UNSUPPORTED,
                       "ops of the domain '%s' are not supported; export with standard ops alone",
                       node->domain);
    const char *refusal = tw_onnx_refusal(node);
    return tw_fail(TW_UNSUPPORTED, "%s", refusal ? refusal : "this op is not implemented");
}

tw_status tw_support_check_node(const tw_support *support, const Onnx__NodeProto *node,
                                const tw_onnx_op **out_op)
{
    const tw_onnx_op *op = tw_onnx_op_find(node);
    *out_op = op;
    if (!op)
        return explain_missing_op(node);
    TW_TRY(tw_onnx_op_check_opset(op, support->model->opset));
    for (size_t i = 0; i < node->n_input; i++)
        TW_TRY(tw_support_check_value(support, node->input[i]));
    return op->check ? as_unsupported(op->check(node)) : NULL;
}

tw_status tw_refusals_collect(tw_refusals *refusals, tw_status status)
{
    if (!status || tw_status_code(status) != TW_UNSUPPORTED)
        return status;
    tw_text_append(&refusals->lines, "\n  %s", tw_status_message(status));
    refusals->count++;
    tw_status_destroy(status);
    return NULL;
}

tw_status tw_refusals_report(const tw_refusals *refusals)
{
    if (refusals->lines.failed)
        return tw_out_of_memory();
    if (refusals->count == 0)
        return NULL;
    return tw_fail(TW_UNSUPPORTED, "%zu %s not supported:%s", refusals->count,
                   refusals->count == 1 ? "node is" : "nodes are", tw_text_get(&refusals->lines));
}

tw_status tw_find_unsupported(const tw_model *model, tw_arena *arena,
                              tw_unsupported_nodes *out_nodes)
{
    *out_nodes = (tw_unsupported_nodes){0};
    tw_support support;
    TW_TRY(tw_support_survey(model, arena, &support));

    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        const tw_onnx_op *op;
        tw_status verdict = tw_support_check_node(&support, node, &op);
        if (!verdict)
            continue;
        char *reason = NULL;
        TW_TRY(keep_reason(verdict, arena, &reason));
        tw_unsupported_node entry = {tw_onnx_node_label(node), tw_onnx_node_op(node, arena),
                                     reason};
        if (!entry.op || !TW_APPEND(arena, out_nodes, entry))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status report_unsupported(const tw_model *model, tw_arena *arena)
{
    tw_unsupported_nodes nodes;
    TW_TRY(tw_find_unsupported(model, arena, &nodes));
    tw_refusals refusals = {.lines = {.arena = arena}};
    for (size_t i = 0; i < nodes.count; i++) {
        const tw_unsupported_node *node = &nodes.items[i];
        tw_status line = tw_fail(TW_UNSUPPORTED, "%s '%s': %s", node->op, node->name, node->reason);
        TW_TRY(tw_refusals_collect(&refusals, line));
    }
    return tw_annotate(tw_refusals_report(&refusals), "%s", model->source);
}

tw_status tw_require_supported(const tw_model *model)
{
    tw_arena arena = {.context = model->context};
    tw_status status = report_unsupported(model, &arena);
    tw_arena_release(&arena);
    return status;
}
