#include "core/graph/print.h"

#include "core/base/utf8.h"

const char *tw_segment_name(tw_segment segment)
{
    static const char *const names[TW_SEGMENT_COUNT] = {"forward", "backward", "update"};
    return names[segment];
}

static void print_use(const tw_value *value, tw_text *text)
{
    if (value->name)
        tw_text_append_escaped(text, value->name, TW_ESCAPE_CONTROLS);
    else if (value->kind != TW_VALUE_CONSTANT)
        tw_text_append(text, "%%%zu", value->id);
    else if (value->shape.rank == 0)
        tw_text_append(text, "%g", tw_load_real(value->dtype, value->data, 0));
    else
        tw_text_append(text, "constant%s", tw_shape_format(value->shape).text);
}

static void print_node(const tw_node *node, tw_text *text)
{
    for (size_t i = 0; i < node->output_count; i++) {
        const tw_value *output = node->outputs[i];
        tw_text_append(text, "%s%%%zu %s%s", i > 0 ? ", " : "", output->id,
                       tw_dtype_name(output->dtype), tw_shape_format(output->shape).text);
    }
    tw_text_append(text, " = %s(", node->op->name);
    for (size_t i = 0; i < node->input_count; i++) {
        if (i > 0)
            tw_text_append(text, ", ");
        print_use(node->inputs[i], text);
    }
    tw_text_append(text, ")");
    if (node->op->describe) {
        tw_text_append(text, " {");
        node->op->describe(node, text);
        tw_text_append(text, "}");
    }
    tw_text_append(text, "  # %s", tw_segment_name(node->site.segment));
    if (node->site.origin) {
        tw_text_append(text, ", ");
        tw_text_append_escaped(text, node->site.origin, TW_ESCAPE_CONTROLS);
    }
    if (node->site.device != TW_NO_DEVICE)
        tw_text_append(text, ", device %d", node->site.device);
    tw_text_append(text, "\n");
}

static void print_effect(const char *verb, const tw_value *value, tw_text *text)
{
    tw_text_append(text, "%s ", verb);
    print_use(value, text);
    tw_text_append(text, "\n");
}

void tw_graph_print(const tw_graph *graph, tw_text *text)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        print_node(graph->nodes.items[i], text);
    for (size_t i = 0; i < graph->checks.count; i++)
        print_effect("check", graph->checks.items[i].offender, text);
    for (size_t i = 0; i < graph->assigned.count; i++) {
        const tw_value *variable = graph->assigned.items[i];
        print_use(variable, text);
        print_effect(" :=", variable->assigned, text);
    }
    for (size_t i = 0; i < graph->results.count; i++)
        print_effect("return", graph->results.items[i], text);
}
