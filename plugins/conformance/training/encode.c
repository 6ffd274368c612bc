/* From a sample's tables to ONNX, so that it takes the same way as a user's model.
 *
 * protobuf-c's messages have no const, but packing only reads them. */
#include <string.h>

#include "core/base/map.h"
#include "core/base/scalar.h"
#include "onnx.pb-c.h"
#include "plugins/conformance/training/models.h"

enum {
    IR_VERSION = 11,
    OPSET = 23,
};

/* Each of these holds a message together with those that it points to. */

typedef struct declaration {
    Onnx__ValueInfoProto info;
    Onnx__TypeProto type;
    Onnx__TypeProto__Tensor tensor;
    Onnx__TensorShapeProto shape;
    Onnx__TensorShapeProto__Dimension sizes[TW_MAX_RANK], *size_list[TW_MAX_RANK];
} declaration;

typedef struct node {
    Onnx__NodeProto proto;
    Onnx__AttributeProto attributes[TW_SAMPLE_ATTRIBUTES], *attribute_list[TW_SAMPLE_ATTRIBUTES];
} node;

void *tw_sample_draw(const tw_sample_tensor *tensor, uint64_t seed, tw_arena *arena)
{
    int64_t count = tw_shape_count(tensor->shape);
    void *elements = tw_arena_allocate(arena, (size_t)count, tw_dtype_size(tensor->dtype));
    uint64_t key = tw_hash_combine(seed, tw_hash(tensor->name, strlen(tensor->name)));
    for (int64_t i = 0; elements && i < count; i++) {
        double unit = (double)(tw_hash_combine(key, (uint64_t)i) >> 32) * 0x1p-32;
        tw_store_real(tensor->dtype, elements, i,
                      tensor->low + unit * (tensor->high - tensor->low));
    }
    return elements;
}

static Onnx__ValueInfoProto *declare(const tw_sample_tensor *tensor, declaration *out)
{
    *out = (declaration){.info = ONNX__VALUE_INFO_PROTO__INIT,
                         .type = ONNX__TYPE_PROTO__INIT,
                         .tensor = ONNX__TYPE_PROTO__TENSOR__INIT,
                         .shape = ONNX__TENSOR_SHAPE_PROTO__INIT};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *size = out->size_list[axis] = &out->sizes[axis];
        onnx__tensor_shape_proto__dimension__init(size);
        size->has_dim_value = true;
        size->dim_value = tensor->shape.dims[axis];
    }
    out->shape.dim = out->size_list;
    out->shape.n_dim = (size_t)tensor->shape.rank;
    out->tensor.shape = &out->shape;
    out->tensor.has_elem_type = true;
    out->tensor.elem_type = (int32_t)tensor->dtype;
    out->type.tensor_type = &out->tensor;
    out->info.type = &out->type;
    out->info.name = (char *)tensor->name;
    return &out->info;
}

static Onnx__TensorProto *encode_weight(const tw_sample_tensor *weight, void *elements,
                                        Onnx__TensorProto *out)
{
    onnx__tensor_proto__init(out);
    out->name = (char *)weight->name;
    out->has_data_type = true;
    out->data_type = (int32_t)weight->dtype;
    out->dims = (int64_t *)weight->shape.dims;
    out->n_dims = (size_t)weight->shape.rank;
    out->has_raw_data = true;
    out->raw_data = (ProtobufCBinaryData){tw_shape_bytes(weight->shape, weight->dtype), elements};
    return out;
}

static Onnx__AttributeProto *encode_attribute(const tw_sample_attribute *attribute,
                                              Onnx__AttributeProto *out)
{
    bool is_list = attribute->count > 0;
    onnx__attribute_proto__init(out);
    out->name = (char *)attribute->name;
    out->has_type = true;
    out->type = is_list ? ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS
                        : ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    out->has_i = !is_list;
    out->i = attribute->values[0];
    out->ints = (int64_t *)attribute->values;
    out->n_ints = attribute->count;
    return out;
}

static size_t count_names(const char *const *names)
{
    size_t count = 0;
    while (names[count])
        count++;
    return count;
}

static Onnx__NodeProto *encode_node(const tw_sample_node *source, node *out)
{
    Onnx__NodeProto *proto = &out->proto;
    onnx__node_proto__init(proto);
    proto->op_type = (char *)source->op;
    proto->input = (char **)source->inputs;
    proto->n_input = count_names(source->inputs);
    proto->output = (char **)source->outputs;
    proto->n_output = count_names(source->outputs);
    proto->attribute = out->attribute_list;
    for (size_t i = 0; source->attributes[i].name; i++, proto->n_attribute++)
        proto->attribute[i] = encode_attribute(&source->attributes[i], &out->attributes[i]);
    return proto;
}

static bool add_inputs(const tw_sample_tensor *inputs, tw_arena *arena, Onnx__GraphProto *graph)
{
    TW_VECTOR(Onnx__ValueInfoProto *) list = {0};
    for (const tw_sample_tensor *input = inputs; input->name; input++) {
        declaration *encoded = tw_arena_allocate(arena, 1, sizeof *encoded);
        if (!encoded || !TW_APPEND(arena, &list, declare(input, encoded)))
            return false;
    }
    graph->input = list.items;
    graph->n_input = list.count;
    return true;
}

static bool add_weights(const tw_sample_tensor *weights, uint64_t seed, tw_arena *arena,
                        Onnx__GraphProto *graph)
{
    TW_VECTOR(Onnx__TensorProto *) list = {0};
    for (const tw_sample_tensor *weight = weights; weight->name; weight++) {
        void *elements = tw_sample_draw(weight, seed, arena);
        Onnx__TensorProto *encoded = tw_arena_allocate(arena, 1, sizeof *encoded);
        if (!elements || !encoded ||
            !TW_APPEND(arena, &list, encode_weight(weight, elements, encoded)))
            return false;
    }
    graph->initializer = list.items;
    graph->n_initializer = list.count;
    return true;
}

static bool add_nodes(const tw_sample_node *nodes, tw_arena *arena, Onnx__GraphProto *graph)
{
    TW_VECTOR(Onnx__NodeProto *) list = {0};
    for (const tw_sample_node *source = nodes; source->op; source++) {
        node *encoded = tw_arena_allocate(arena, 1, sizeof *encoded);
        if (!encoded || !TW_APPEND(arena, &list, encode_node(source, encoded)))
            return false;
    }
    graph->node = list.items;
    graph->n_node = list.count;
    return true;
}

tw_status tw_sample_load(const tw_sample *sample, uint64_t seed, tw_arena *arena,
                         tw_model **out_model)
{
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    if (!add_inputs(sample->inputs, arena, &graph) ||
        !add_weights(sample->weights, seed, arena, &graph) ||
        !add_nodes(sample->nodes, arena, &graph))
        return tw_out_of_memory();
    declaration loss;
    Onnx__ValueInfoProto *output =
        declare(&(tw_sample_tensor){.name = "loss", .dtype = TW_F32}, &loss);
    graph.output = &output;
    graph.n_output = 1;

    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT, *opsets[] = {&opset};
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.opset_import = opsets;
    model.n_opset_import = 1;
    model.graph = &graph;

    uint8_t *bytes = tw_arena_allocate(arena, onnx__model_proto__get_packed_size(&model), 1);
    if (!bytes)
        return tw_out_of_memory();
    size_t size = onnx__model_proto__pack(&model, bytes);
    return tw_model_load_memory(arena->context, bytes, size, out_model);
}
