/* Attributes, ops and the names that connect nodes. */
#include <string.h>

#include "ops/onnx/registry.h"
#include "tests/fuzz/model/draft.h"

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

static const char integer_names[] =
    "axis keepdims group ceil_mode count_include_pad p to dtype transA transB allowzero antialias "
    "exclude_outside align_corners layout linear_before_reset input_forget batch_dims largest "
    "noop_with_empty_axes select_last_index exclusive reverse training_mode ignore_index k upper "
    "stash_type is_causal interleaved storage_order new_axis start end fmod sample_size";
static const char list_names[] = "axes pads strides dilations kernel_shape perm output_padding "
                                 "output_shape split scan_input_axes scan_output_axes";
static const char choices[] =
    "NOTSET VALID SAME_UPPER SAME_LOWER constant reflect edge wrap nearest linear cubic half_pixel "
    "align_corners asymmetric tf_crop_and_resize pytorch_half_pixel floor ceil not_larger none sum "
    "mean add mul max min zeros border reflection forward reverse bidirectional tanh CRD circular";

static Onnx__NodeProto *draw_node(tw_draft *draft)
{
    return tw_draw_part(draft, &onnx__node_proto__descriptor);
}

/* ---- Attributes ---- */

static Onnx__AttributeProto *add_attribute(tw_draft *draft, Onnx__NodeProto *node)
{
    Onnx__AttributeProto *attribute = tw_draft_create(draft, &onnx__attribute_proto__descriptor);
    bool is_list = tw_draw_one_in(draft, 3);
    attribute->name = tw_draw_word(draft, is_list ? list_names : integer_names);
    attribute->has_type = true;
    attribute->type = is_list ? TYPE(INTS) : TYPE(INT);
    for (size_t i = is_list ? tw_draw_index(draft, 5) : 0; i > 0; i--)
        TW_DRAFT_APPEND(draft, attribute, ints, 1);
    TW_DRAFT_APPEND(draft, node, attribute, attribute);
    return attribute;
}

static void mutate_integers(tw_draft *draft, Onnx__AttributeProto *attribute)
{
    if (attribute->n_ints == 0 || tw_draw_one_in(draft, 8)) {
        TW_DRAFT_APPEND(draft, attribute, ints, tw_draw_integer(draft, 1));
    } else if (tw_draw_one_in(draft, 8)) {
        attribute->n_ints--;
    } else {
        size_t chosen = tw_draw_index(draft, attribute->n_ints);
        int64_t value = tw_draw_integer(draft, attribute->ints[chosen]);
        bool sets_all = tw_draw_one_in(draft, 4);
        for (size_t i = 0; i < attribute->n_ints; i++)
            attribute->ints[i] = sets_all || i == chosen ? value : attribute->ints[i];
    }
}

/* An equation or a sharding spec gets one of its own letters in another place. */
static void mutate_text(tw_draft *draft, ProtobufCBinaryData *text)
{
    if (text->len > 0 && tw_draw_one_in(draft, 3)) {
        uint8_t letter = text->data[tw_draw_index(draft, text->len)];
        text->data[tw_draw_index(draft, text->len)] = letter;
        return;
    }
    char *word = tw_draw_word(draft, choices);
    *text = (ProtobufCBinaryData){strlen(word), (uint8_t *)word};
}

void tw_mutate_attribute(tw_draft *draft)
{
    Onnx__AttributeProto *attribute = tw_draw_part(draft, &onnx__attribute_proto__descriptor);
    Onnx__NodeProto *node = draw_node(draft);
    if (!node)
        return;
    if (node->n_attribute > 0 && tw_draw_one_in(draft, 8)) {
        size_t index = tw_draw_index(draft, node->n_attribute--);
        node->attribute[index] = node->attribute[node->n_attribute];
        return;
    }
    if (!attribute || tw_draw_one_in(draft, 6))
        attribute = add_attribute(draft, node);

    if (attribute->type == TYPE(INT)) {
        attribute->has_i = true;
        attribute->i = tw_draw_integer(draft, attribute->i);
    } else if (attribute->type == TYPE(INTS)) {
        mutate_integers(draft, attribute);
    } else if (attribute->type == TYPE(FLOAT)) {
        attribute->f = (float)tw_draw_real(draft);
    } else if (attribute->type == TYPE(STRING)) {
        mutate_text(draft, &attribute->s);
    } else if (attribute->n_strings > 0) {
        mutate_text(draft, &attribute->strings[tw_draw_index(draft, attribute->n_strings)]);
    }
}

/* ---- Ops ---- */

/* One that takes this many inputs, or NULL. With a relative, it is of that op's family. */
static const tw_onnx_op *draw_op(tw_draft *draft, size_t input_count, const tw_onnx_op *relative)
{
    const tw_onnx_op *chosen = NULL;
    size_t count = 0;
    for (const tw_onnx_op *const *family = tw_onnx_families; *family; family++) {
        bool is_eligible = !relative;
        for (const tw_onnx_op *op = *family; op->name; op++)
            is_eligible |= op == relative;
        for (const tw_onnx_op *op = *family; op->name && is_eligible; op++)
            if (op->inputs.required <= input_count && input_count <= op->inputs.most &&
                tw_draw_one_in(draft, ++count))
                chosen = op;
    }
    return chosen;
}

void tw_mutate_op(tw_draft *draft)
{
    Onnx__NodeProto *node = draw_node(draft);
    if (!node)
        return;
    const tw_onnx_op *relative = tw_draw_one_in(draft, 2) ? tw_onnx_op_find(node) : NULL;
    const tw_onnx_op *op = draw_op(draft, node->n_input, relative);
    if (op)
        node->op_type = (char *)op->name;
}

/* ---- Wiring ---- */

static void mutate_inputs(tw_draft *draft, Onnx__NodeProto *node)
{
    char *name = tw_draw_one_in(draft, 6) ? "" : tw_draw_name(draft);
    if (node->n_input == 0 || tw_draw_one_in(draft, 4))
        TW_DRAFT_APPEND(draft, node, input, name);
    else if (tw_draw_one_in(draft, 6))
        node->n_input--;
    else
        node->input[tw_draw_index(draft, node->n_input)] = name;
}

/* Makes one of a node's outputs, perhaps a new one, an output of the model. */
static void expose_output(tw_draft *draft, Onnx__NodeProto *node)
{
    Onnx__GraphProto *graph = draft->model->graph;
    if (node->n_output == 0 || tw_draw_one_in(draft, 3))
        TW_DRAFT_APPEND(draft, node, output, tw_draw_new_name(draft));
    Onnx__ValueInfoProto *output = tw_draft_create(draft, &onnx__value_info_proto__descriptor);
    output->name = node->output[node->n_output - 1];
    TW_DRAFT_APPEND(draft, graph, output, output);
}

void tw_mutate_wiring(tw_draft *draft)
{
    Onnx__NodeProto *node = draw_node(draft);
    Onnx__GraphProto *graph = tw_draw_part(draft, &onnx__graph_proto__descriptor);
    if (!node)
        return;
    if (!tw_draw_one_in(draft, 3))
        mutate_inputs(draft, node);
    else if (graph->n_output == 0 || tw_draw_one_in(draft, 2))
        expose_output(draft, node);
    else if (tw_draw_one_in(draft, 3))
        graph->n_output--;
    else
        graph->output[tw_draw_index(draft, graph->n_output)]->name = tw_draw_name(draft);
}

/* Passes a node's output through a new node. Loading puts the nodes in order. */
void tw_mutate_by_inserting(tw_draft *draft)
{
    Onnx__GraphProto *graph = tw_draw_part(draft, &onnx__graph_proto__descriptor);
    Onnx__NodeProto *producer =
        graph->n_node > 0 ? graph->node[tw_draw_index(draft, graph->n_node)] : NULL;
    if (!producer || producer->n_output == 0)
        return;

    Onnx__NodeProto *node = tw_draft_create(draft, &onnx__node_proto__descriptor);
    TW_DRAFT_APPEND(draft, node, output, producer->output[0]);
    producer->output[0] = tw_draw_new_name(draft);
    TW_DRAFT_APPEND(draft, node, input, producer->output[0]);
    for (size_t i = tw_draw_index(draft, 5) / 2; i > 0; i--)
        TW_DRAFT_APPEND(draft, node, input, tw_draw_name(draft));
    node->op_type = (char *)draw_op(draft, node->n_input, NULL)->name;
    TW_DRAFT_APPEND(draft, graph, node, node);
}
