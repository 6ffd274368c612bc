#include "core/parameters/marks.h"

#include <string.h>

#include "core/onnx/uses.h"

#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define CALL_KEY "pkg.torch.onnx.fx_node"
#define SCOPES_KEY "pkg.torch.onnx.name_scopes"

/* Cuts text at the first separator, and returns what follows it. NULL if either is absent. */
static char *cut_at(char *text, const char *separator)
{
    char *found = text ? strstr(text, separator) : NULL;
    if (!found)
        return NULL;
    *found = '\0';
    return found + strlen(separator);
}

/* Reads Python's ['a', 'b']. Accepts NULL. */
static tw_status read_names(const char *list, tw_arena *arena, tw_text_list *out_names)
{
    *out_names = (tw_text_list){0};
    if (!list)
        return NULL;
    char *rest = tw_arena_copy_text(arena, list);
    if (!rest)
        return tw_out_of_memory();
    for (char *name; (name = cut_at(rest, "'")) && (rest = cut_at(name, "'"));)
        if (!TW_APPEND(arena, out_names, name))
            return tw_out_of_memory();
    return NULL;
}

/* ---- Initializers ---- */

/* Reads a line such as "p_fc_weight: PARAMETER target='fc.weight'". */
static tw_status read_signature_line(char *placeholder, tw_arena *arena, tw_marks *marks)
{
    char *kind = cut_at(placeholder, ": ");
    char *name = cut_at(kind, " target='");
    if (!cut_at(name, "'"))
        return NULL;

    tw_module_tensor described = {
        .name = name,
        .kind = kind,
        .is_parameter = strcmp(kind, TW_PARAMETER_KIND) == 0,
        .position = marks->tensors.count,
    };
    tw_module_tensor *tensor = tw_arena_copy(arena, &described, sizeof described);
    if (!tensor || !TW_APPEND(arena, &marks->tensors, tensor) ||
        !tw_map_put_name(&marks->by_name, arena, name, tensor) ||
        !tw_map_put_name(&marks->by_placeholder, arena, placeholder, tensor))
        return tw_out_of_memory();
    return NULL;
}

static tw_status read_signature(const Onnx__GraphProto *graph, tw_arena *arena, tw_marks *marks)
{
    const char *signature =
        tw_onnx_metadata(graph->metadata_props, graph->n_metadata_props, SIGNATURE_KEY);
    if (!signature)
        return NULL;
    char *rest = tw_arena_copy_text(arena, signature);
    if (!rest)
        return tw_out_of_memory();

    cut_at(rest, "# outputs");
    while (rest) {
        char *line = rest;
        rest = cut_at(line, "\n");
        TW_TRY(read_signature_line(line, arena, marks));
    }
    marks->present = marks->by_name.count > 0;
    return NULL;
}

static tw_status read_entries(Onnx__StringStringEntryProto *const *entries, size_t count,
                              tw_arena *arena, tw_mark *mark)
{
    if (!mark->kind)
        mark->kind = tw_onnx_metadata(entries, count, TW_KIND_KEY);
    if (mark->folded_from.count > 0)
        return NULL;
    return read_names(tw_onnx_metadata(entries, count, TW_FOLDED_FROM_KEY), arena,
                      &mark->folded_from);
}

static tw_status read_value_infos(const tw_model *model, Onnx__ValueInfoProto *const *infos,
                                  size_t count, tw_arena *arena, tw_marks *marks)
{
    for (size_t i = 0; i < count; i++) {
        const tw_initializer *found =
            tw_map_find_name(&model->initializers_by_name, infos[i]->name);
        if (found)
            TW_TRY(read_entries(infos[i]->metadata_props, infos[i]->n_metadata_props, arena,
                                &marks->items[found - model->initializers.items]));
    }
    return NULL;
}

/* False when memory runs out. */
static bool add_source(const tw_marks *marks, const char *name, tw_arena *arena, tw_mark *mark)
{
    tw_module_tensor *tensor = tw_map_find_name(&marks->by_name, name);
    if (!tensor)
        return true;
    tensor->is_in_file = true;
    return !tensor->is_parameter || TW_APPEND(arena, &mark->sources, name);
}

/* A call's result is named after its op, as in view or split_2, and other tensors val_N. */
static bool comes_from(const char *name, const char *const *ops)
{
    for (; *ops; ops++) {
        size_t length = strlen(*ops);
        if (strncmp(name, *ops, length) == 0 && (name[length] == '\0' || name[length] == '_'))
            return true;
    }
    return false;
}

static void note_folded_call(const tw_marks *marks, const char *name, tw_mark *mark)
{
    static const char *const selecting[] = {"chunk", "getitem", "narrow", "select",
                                            "slice", "split",   "unbind", NULL};
    static const char *const rearranging[] = {
        "_to_copy", "_unsafe_view", "alias",   "cat",     "clone", "contiguous", "flatten",
        "numpy_t",  "permute",      "reshape", "squeeze", "t",     "to",         "transpose",
        "type_as",  "unsqueeze",    "val",     "view",    "zeros", NULL};
    if (comes_from(name, selecting))
        mark->is_part = true;
    else if (!comes_from(name, rearranging) && !tw_map_find_name(&marks->by_name, name))
        mark->is_computed = true;
}

static tw_status find_sources(const tw_marks *marks, const char *name, tw_arena *arena,
                              tw_mark *mark)
{
    if (!add_source(marks, name, arena, mark))
        return tw_out_of_memory();
    for (size_t i = 0; i < mark->folded_from.count; i++) {
        if (!add_source(marks, mark->folded_from.items[i], arena, mark))
            return tw_out_of_memory();
        note_folded_call(marks, mark->folded_from.items[i], mark);
    }
    if (mark->folded_from.count > 0 && !strstr(name, TW_FOLDED_SUFFIX))
        note_folded_call(marks, name, mark);
    return NULL;
}

tw_status tw_marks_read(const tw_model *model, tw_arena *arena, tw_marks *out_marks)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    tw_mark *items = tw_arena_allocate(arena, model->initializers.count, sizeof *items);
    *out_marks = (tw_marks){.items = items};
    if (!items)
        return tw_out_of_memory();
    TW_TRY(read_signature(graph, arena, out_marks));
    TW_TRY(read_value_infos(model, graph->value_info, graph->n_value_info, arena, out_marks));
    TW_TRY(read_value_infos(model, graph->input, graph->n_input, arena, out_marks));

    for (size_t i = 0; i < model->initializers.count; i++) {
        const Onnx__TensorProto *proto = model->initializers.items[i].proto;
        TW_TRY(read_entries(proto->metadata_props, proto->n_metadata_props, arena, &items[i]));
        TW_TRY(find_sources(out_marks, proto->name, arena, &items[i]));
        out_marks->present |= items[i].kind != NULL;
    }
    return NULL;
}

/* ---- Calls, which are written like this:
 * %y : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%x, 1), kwargs = {})
 */

/* The length of the first argument, which may be a list. */
static size_t argument_length(const char *text)
{
    size_t depth = 0;
    size_t length = 0;
    for (; text[length] != '\0' && (text[length] != ',' || depth > 0); length++) {
        if (text[length] == '[' || text[length] == '(')
            depth++;
        else if (depth > 0 && (text[length] == ']' || text[length] == ')'))
            depth--;
    }
    return length;
}

/* False when memory runs out. */
static bool append_part(tw_text_list *list, tw_arena *arena, const char *start, size_t length)
{
    char *part = tw_arena_copy(arena, start, length + 1);
    if (part)
        part[length] = '\0';
    return part && TW_APPEND(arena, list, part);
}

static bool add_tensors(tw_text_list *tensors, tw_arena *arena, const char *argument)
{
    if (strcmp(argument, "None") == 0)
        return TW_APPEND(arena, tensors, "");
    for (const char *sign = argument; (sign = strchr(sign, '%')); sign++)
        if (!append_part(tensors, arena, sign + 1, strcspn(sign + 1, "%,]) ")))
            return false;
    return true;
}

static tw_status read_arguments(const char *text, tw_arena *arena, tw_call *call)
{
    for (size_t i = 0; *text != '\0'; i++) {
        size_t length = argument_length(text);
        if (!append_part(&call->arguments, arena, text, length) ||
            !add_tensors(&call->tensors, arena, call->arguments.items[i]))
            return tw_out_of_memory();
        text += length;
        text += strspn(text, ", ");
    }
    return NULL;
}

/* The scopes are the modules from the outermost in, and then the call's own name. */
static tw_status read_module(const Onnx__NodeProto *node, tw_arena *arena, tw_call *call)
{
    tw_text_list scopes;
    TW_TRY(read_names(tw_onnx_metadata(node->metadata_props, node->n_metadata_props, SCOPES_KEY),
                      arena, &scopes));
    if (scopes.count >= 2)
        call->module = scopes.items[scopes.count - 2];
    return NULL;
}

tw_status tw_call_read(const Onnx__NodeProto *node, tw_arena *arena, tw_call *out_call)
{
    *out_call = (tw_call){.op = "", .module = ""};
    const char *text = tw_onnx_metadata(node->metadata_props, node->n_metadata_props, CALL_KEY);
    if (!text)
        return NULL;
    char *copy = tw_arena_copy_text(arena, text);
    if (!copy)
        return tw_out_of_memory();

    char *op = cut_at(copy, "[target=torch.ops.aten.");
    char *arguments = cut_at(op, "](args = (");
    if (!cut_at(arguments, "), kwargs = "))
        return NULL;
    cut_at(op, ".");
    out_call->text = text;
    out_call->op = op;
    TW_TRY(read_arguments(arguments, arena, out_call));
    return read_module(node, arena, out_call);
}

bool tw_call_is_fused(const tw_call *call, const Onnx__NodeProto *node)
{
    return strstr(call->op, "batch_norm") && tw_onnx_node_is_layer(node);
}

/* ---- Tensors that the file lacks ---- */

const char *tw_leaf_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

tw_status tw_marks_find_namesake(const tw_marks *marks, const char *module, const char *name,
                                 tw_arena *arena, tw_module_tensor **out_tensor)
{
    const char *wanted =
        tw_arena_format(arena, "%s%s%s", module, module[0] ? "." : "", tw_leaf_name(name));
    if (!wanted)
        return tw_out_of_memory();
    *out_tensor = tw_map_find_name(&marks->by_name, wanted);
    return NULL;
}

/* Accepts NULL. */
static void add_trace(tw_module_tensor *tensor, tw_trace trace)
{
    if (tensor && trace > tensor->trace)
        tensor->trace = trace;
}

static tw_status trace_call(const Onnx__NodeProto *node, tw_arena *arena, const tw_marks *marks)
{
    tw_call call;
    TW_TRY(tw_call_read(node, arena, &call));
    for (size_t i = 0; i < call.tensors.count; i++) {
        tw_module_tensor *read = tw_map_find_name(&marks->by_placeholder, call.tensors.items[i]);
        if (!read)
            continue;
        add_trace(read, tw_call_is_fused(&call, node) ? TW_TRACE_FUSED : TW_TRACE_READ);
        tw_module_tensor *namesake;
        TW_TRY(tw_marks_find_namesake(marks, call.module, read->name, arena, &namesake));
        add_trace(namesake, TW_TRACE_ALIAS);
    }
    return NULL;
}

/* A fused layer records the batch norm's call, and not its own. */
static tw_status trace_fused_bias(const char *weight, tw_arena *arena, const tw_marks *marks)
{
    const char *bias =
        tw_arena_format(arena, "%.*sbias", (int)(tw_leaf_name(weight) - weight), weight);
    if (!bias)
        return tw_out_of_memory();
    add_trace(tw_map_find_name(&marks->by_name, bias), TW_TRACE_FUSED);
    return NULL;
}

tw_status tw_marks_trace(const tw_model *model, tw_arena *arena, const tw_marks *marks)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++)
        TW_TRY(trace_call(graph->node[i], arena, marks));
    for (size_t i = 0; i < model->initializers.count; i++)
        if (tw_mark_is_stripped(&marks->items[i]))
            TW_TRY(trace_fused_bias(marks->items[i].sources.items[0], arena, marks));
    return NULL;
}
