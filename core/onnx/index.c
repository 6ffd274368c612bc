#include "core/onnx/index.h"

#include <inttypes.h>
#include <string.h>

#include "core/onnx/elements.h"
#include "core/onnx/order.h"
#include "core/onnx/storage.h"

static tw_status find_opset(tw_model *model)
{
    const Onnx__ModelProto *proto = model->proto;
    int64_t opset = tw_onnx_default_opset(proto->opset_import, proto->n_opset_import);
    /* A graph that does nothing but call functions may leave the import to them. */
    for (size_t i = 0; i < proto->n_functions && opset == 0; i++)
        opset = tw_onnx_default_opset(proto->functions[i]->opset_import,
                                      proto->functions[i]->n_opset_import);
    /* The ops that span ranks need none of the default domain. */
    for (size_t i = 0; i < proto->n_opset_import && opset == 0; i++)
        if (strcmp(proto->opset_import[i]->domain, TW_MICROSOFT_DOMAIN) == 0)
            opset = TW_NEWEST_OPSET;

    if (opset == 0)
        return tw_fail(TW_UNSUPPORTED, "it uses ops of '%s' and none of ONNX's default domain",
                       proto->opset_import[0]->domain);
    if (opset > TW_NEWEST_OPSET)
        return tw_fail(TW_UNSUPPORTED,
                       "it has opset %" PRId64 ", and %d to %d are supported; export it again, or "
                       "convert it with onnx.version_converter",
                       opset, TW_OLDEST_OPSET, TW_NEWEST_OPSET);
    model->opset = (int)opset;
    return NULL;
}

static tw_status check_attribute_names(const Onnx__NodeProto *node, tw_arena *scratch)
{
    tw_map names = {0};
    for (size_t i = 0; i < node->n_attribute && node->n_attribute > 1; i++) {
        char *name = node->attribute[i]->name;
        if (tw_map_find_name(&names, name))
            return tw_fail(TW_INVALID_MODEL, "%s '%s': its attribute '%s' is given twice",
                           node->op_type, tw_onnx_node_label(node), name);
        if (!tw_map_put_name(&names, scratch, name, name))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status check_node(const Onnx__NodeProto *node, tw_arena *scratch)
{
    if (node->op_type[0] == '\0')
        return tw_fail(TW_INVALID_MODEL, "node '%s' has no op", tw_onnx_node_label(node));

    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = node->attribute[i];
        bool empty =
            (attribute->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR && !attribute->t) ||
            (attribute->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH && !attribute->g);
        if (empty && attribute->ref_attr_name[0] == '\0')
            return tw_fail(TW_INVALID_MODEL, "%s '%s': its attribute '%s' has no value",
                           node->op_type, tw_onnx_node_label(node), attribute->name);
    }
    return check_attribute_names(node, scratch);
}

static tw_status refuse_sparse(const Onnx__GraphProto *graph)
{
    if (graph->n_sparse_initializer == 0)
        return NULL;
    const Onnx__TensorProto *values = graph->sparse_initializer[0]->values;
    return tw_fail(TW_UNSUPPORTED,
                   "initializer '%s' is sparse, which is not supported; store it as a dense tensor",
                   values ? values->name : "");
}

static tw_status check_structure(const tw_parts *parts, tw_arena *scratch)
{
    for (size_t i = 0; i < parts->count; i++) {
        const Onnx__GraphProto *graph = tw_part_graph(parts->items[i]);
        const Onnx__NodeProto *node = tw_part_node(parts->items[i]);
        if (graph)
            TW_TRY(refuse_sparse(graph));
        if (node)
            TW_TRY(check_node(node, scratch));
    }
    return NULL;
}

static tw_status load_tensor(tw_model *model, const Onnx__TensorProto *proto, tw_arena *arena,
                             tw_tensor *out_tensor)
{
    bool is_new_reference = tw_tensor_is_external(proto) && !model->base;
    if (is_new_reference)
        TW_TRY(tw_storage_open_data(model->storage, &model->arena, proto));
    TW_TRY(tw_decode_tensor(model, proto, arena, out_tensor));
    if (!is_new_reference)
        return NULL;
    size_t bytes = tw_shape_bytes(out_tensor->shape, out_tensor->dtype);
    return tw_storage_claim(model->storage, proto, out_tensor->data ? bytes : SIZE_MAX);
}

/* Those of attributes and subgraphs, which are decoded again by whoever needs them. */
static tw_status check_inner_tensors(tw_model *model, const tw_parts *parts, tw_arena *scratch)
{
    for (size_t i = 0; i < parts->count; i++) {
        tw_part part = parts->items[i];
        const Onnx__TensorProto *proto = tw_part_tensor(part);
        if (!proto || tw_part_graph(parts->items[part.parent]) == model->proto->graph)
            continue;

        tw_tensor tensor;
        tw_status status = load_tensor(model, proto, scratch, &tensor);
        tw_part parent = parts->items[part.parent];
        bool is_in_sparse = parent.message->descriptor == &onnx__sparse_tensor_proto__descriptor;
        const Onnx__NodeProto *node = tw_parts_owner(parts, is_in_sparse ? parent : part);
        if (node)
            TW_TRY(tw_annotate(status, "the tensor of %s '%s'", node->op_type,
                               tw_onnx_node_label(node)));
        else
            TW_TRY(tw_annotate(status, "tensor '%s'", proto->name));
    }
    return NULL;
}

static tw_status check_parts(tw_model *model, tw_arena *scratch)
{
    tw_parts parts;
    TW_TRY(tw_parts_list(model->proto, scratch, &parts));
    TW_TRY(check_structure(&parts, scratch));
    TW_TRY(tw_order_nodes(&parts, scratch));
    return check_inner_tensors(model, &parts, scratch);
}

static tw_status index_initializers(tw_model *model)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    tw_initializer *items = tw_arena_allocate(&model->arena, graph->n_initializer, sizeof *items);
    if (!items)
        return tw_out_of_memory();
    model->initializers.items = items;
    model->initializers.count = model->initializers.capacity = graph->n_initializer;

    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *proto = graph->initializer[i];
        items[i].proto = proto;
        TW_TRY(tw_annotate(load_tensor(model, proto, &model->arena, &items[i].tensor),
                           "initializer '%s'", proto->name));
        if (!tw_map_put_name(&model->initializers_by_name, &model->arena, proto->name, &items[i]))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status describe_inputs(tw_model *model)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__ValueInfoProto *proto = graph->input[i];
        if (tw_map_find_name(&model->initializers_by_name, proto->name))
            continue;
        tw_tensor input;
        TW_TRY(tw_annotate(tw_decode_description(proto, &input), "input '%s'", proto->name));
        if (!TW_APPEND(&model->arena, &model->inputs, input))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status describe_outputs(tw_model *model)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    if (graph->n_output == 0)
        return tw_fail(TW_INVALID_MODEL, "its graph has no outputs");
    for (size_t i = 0; i < graph->n_output; i++) {
        tw_tensor output;
        tw_status status = tw_decode_description(graph->output[i], &output);
        TW_TRY(tw_annotate(status, "output '%s'", output.name));
        if (!TW_APPEND(&model->arena, &model->outputs, output))
            return tw_out_of_memory();
    }
    return NULL;
}

tw_status tw_model_index(tw_model *model)
{
    TW_TRY(find_opset(model));

    tw_arena scratch = {.context = model->context};
    tw_status status = check_parts(model, &scratch);
    tw_arena_release(&scratch);
    TW_TRY(status);

    TW_TRY(index_initializers(model));
    TW_TRY(describe_inputs(model));
    return describe_outputs(model);
}
