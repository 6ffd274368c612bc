#include "tests/support/models.h"

#include <string.h>

#include "core/base/scalar.h"

enum {
    IR_VERSION = 10
};

/* Appends to a list of pointers, whose room is the power of two at or above its count. */
#define APPEND(list, count, item)        \
    do {                                 \
        (list) = make_room(list, count); \
        (list)[(count)++] = (item);      \
    } while (0)

static void *allocate(size_t count, size_t item_size)
{
    void *memory = tw_arena_allocate(tw_test_arena(), count, item_size);
    if (!memory)
        ck_abort_msg("out of memory");
    return memory;
}

static void *copy_bytes(const void *bytes, size_t size)
{
    void *copy = allocate(size, 1);
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

static char *copy_text(const char *text)
{
    return copy_bytes(text, strlen(text) + 1);
}

static void *make_room(void *list, size_t count)
{
    if (count == 0)
        return allocate(1, sizeof(void *));
    bool full = (count & (count - 1)) == 0;
    return full ? memcpy(allocate(2 * count, sizeof(void *)), list, count * sizeof(void *)) : list;
}

static void *create_message(const ProtobufCMessageDescriptor *kind)
{
    void *message = allocate(1, kind->sizeof_message);
    protobuf_c_message_init(kind, message);
    return message;
}

static Onnx__GraphProto *create_graph(const char *name)
{
    Onnx__GraphProto *graph = create_message(&onnx__graph_proto__descriptor);
    graph->name = copy_text(name);
    return graph;
}

static void import_opset(Onnx__ModelProto *model, const char *domain, int version)
{
    Onnx__OperatorSetIdProto *opset = create_message(&onnx__operator_set_id_proto__descriptor);
    opset->domain = copy_text(domain);
    opset->has_version = true;
    opset->version = version;
    APPEND(model->opset_import, model->n_opset_import, opset);
}

Onnx__ModelProto *tw_test_model(int opset)
{
    Onnx__ModelProto *model = create_message(&onnx__model_proto__descriptor);
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->graph = create_graph("main");
    import_opset(model, "", opset);
    return model;
}

static Onnx__TensorShapeProto *create_shape(tw_shape shape)
{
    Onnx__TensorShapeProto *proto = create_message(&onnx__tensor_shape_proto__descriptor);
    for (int axis = 0; axis < shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *size =
            create_message(&onnx__tensor_shape_proto__dimension__descriptor);
        size->has_dim_value = shape.dims[axis] != TW_FREE;
        size->dim_value = shape.dims[axis];
        APPEND(proto->dim, proto->n_dim, size);
    }
    return proto;
}

static Onnx__ValueInfoProto *describe(const char *name, tw_dtype dtype, tw_shape shape)
{
    Onnx__TypeProto__Tensor *type = create_message(&onnx__type_proto__tensor__descriptor);
    type->has_elem_type = true;
    type->elem_type = (int32_t)dtype;
    type->shape = shape.rank == TW_FREE ? NULL : create_shape(shape);

    Onnx__ValueInfoProto *info = create_message(&onnx__value_info_proto__descriptor);
    info->name = copy_text(name);
    info->type = create_message(&onnx__type_proto__descriptor);
    info->type->tensor_type = type;
    return info;
}

Onnx__ValueInfoProto *tw_test_model_input(Onnx__GraphProto *graph, const char *name, tw_dtype dtype,
                                          tw_shape shape)
{
    APPEND(graph->input, graph->n_input, describe(name, dtype, shape));
    return graph->input[graph->n_input - 1];
}

Onnx__ValueInfoProto *tw_test_model_output(Onnx__GraphProto *graph, const char *name,
                                           tw_dtype dtype, tw_shape shape)
{
    APPEND(graph->output, graph->n_output, describe(name, dtype, shape));
    return graph->output[graph->n_output - 1];
}

static Onnx__TensorProto *create_tensor(tw_dtype dtype, tw_shape shape, const double *elements)
{
    Onnx__TensorProto *tensor = create_message(&onnx__tensor_proto__descriptor);
    tensor->has_data_type = true;
    tensor->data_type = (int32_t)dtype;
    tensor->n_dims = (size_t)shape.rank;
    tensor->dims = copy_bytes(shape.dims, sizeof shape.dims);

    tensor->has_raw_data = true;
    tensor->raw_data.len = tw_shape_bytes(shape, dtype);
    tensor->raw_data.data = allocate(tensor->raw_data.len, 1);
    for (int64_t i = 0; elements && i < tw_shape_count(shape); i++)
        tw_store_real(dtype, tensor->raw_data.data, i, elements[i]);
    return tensor;
}

Onnx__TensorProto *tw_test_initializer(Onnx__GraphProto *graph, const char *name, tw_dtype dtype,
                                       tw_shape shape, const double *elements)
{
    Onnx__TensorProto *tensor = create_tensor(dtype, shape, elements);
    tensor->name = copy_text(name);
    APPEND(graph->initializer, graph->n_initializer, tensor);
    return tensor;
}

Onnx__TensorProto *tw_test_random_initializer(Onnx__GraphProto *graph, const char *name,
                                              tw_test_random *random, tw_dtype dtype,
                                              tw_shape shape, double low, double high)
{
    Onnx__TensorProto *tensor = tw_test_initializer(graph, name, dtype, shape, NULL);
    for (int64_t i = 0; i < tw_shape_count(shape); i++)
        tw_store_real(dtype, tensor->raw_data.data, i, tw_test_real(random, low, high));
    return tensor;
}

static char **split_names(const char *text, size_t *out_count)
{
    char **names = NULL;
    char *rest;
    *out_count = 0;
    for (char *name = strtok_r(copy_text(text), " ", &rest); name;
         name = strtok_r(NULL, " ", &rest))
        APPEND(names, *out_count, strcmp(name, "-") == 0 ? "" : name);
    return names;
}

Onnx__NodeProto *tw_test_node(Onnx__GraphProto *graph, const char *op, const char *inputs,
                              const char *outputs)
{
    Onnx__NodeProto *node = create_message(&onnx__node_proto__descriptor);
    node->op_type = copy_text(op);
    node->input = split_names(inputs, &node->n_input);
    node->output = split_names(outputs, &node->n_output);
    APPEND(graph->node, graph->n_node, node);
    return node;
}

static Onnx__AttributeProto *add_attribute(Onnx__NodeProto *node, const char *name,
                                           Onnx__AttributeProto__AttributeType type)
{
    Onnx__AttributeProto *attribute = create_message(&onnx__attribute_proto__descriptor);
    attribute->name = copy_text(name);
    attribute->has_type = true;
    attribute->type = (int32_t)type;
    APPEND(node->attribute, node->n_attribute, attribute);
    return attribute;
}

void tw_test_set_int(Onnx__NodeProto *node, const char *name, int64_t value)
{
    Onnx__AttributeProto *attribute =
        add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    attribute->has_i = true;
    attribute->i = value;
}

void tw_test_set_ints(Onnx__NodeProto *node, const char *name, const int64_t *values, size_t count)
{
    Onnx__AttributeProto *attribute =
        add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    attribute->n_ints = count;
    attribute->ints = copy_bytes(values, count * sizeof *values);
}

void tw_test_set_float(Onnx__NodeProto *node, const char *name, float value)
{
    Onnx__AttributeProto *attribute =
        add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
    attribute->has_f = true;
    attribute->f = value;
}

void tw_test_set_floats(Onnx__NodeProto *node, const char *name, const float *values, size_t count)
{
    Onnx__AttributeProto *attribute =
        add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);
    attribute->n_floats = count;
    attribute->floats = copy_bytes(values, count * sizeof *values);
}

void tw_test_set_string(Onnx__NodeProto *node, const char *name, const char *value)
{
    Onnx__AttributeProto *attribute =
        add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
    attribute->has_s = true;
    attribute->s = (ProtobufCBinaryData){strlen(value), (uint8_t *)copy_text(value)};
}

Onnx__TensorProto *tw_test_set_tensor(Onnx__NodeProto *node, const char *name, tw_dtype dtype,
                                      tw_shape shape, const double *elements)
{
    Onnx__TensorProto *tensor = create_tensor(dtype, shape, elements);
    add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR)->t = tensor;
    return tensor;
}

Onnx__GraphProto *tw_test_set_graph(Onnx__NodeProto *node, const char *name)
{
    Onnx__GraphProto *graph = create_graph(name);
    add_attribute(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH)->g = graph;
    return graph;
}

Onnx__FunctionProto *tw_test_function(Onnx__ModelProto *model, const char *name, const char *inputs,
                                      const char *outputs, const Onnx__GraphProto *body)
{
    if (model->n_functions == 0)
        import_opset(model, "local", 1);

    Onnx__FunctionProto *function = create_message(&onnx__function_proto__descriptor);
    function->name = copy_text(name);
    function->domain = "local";
    function->input = split_names(inputs, &function->n_input);
    function->output = split_names(outputs, &function->n_output);
    function->n_node = body->n_node;
    function->node = body->node;
    function->n_opset_import = model->n_opset_import;
    function->opset_import = model->opset_import;
    APPEND(model->functions, model->n_functions, function);
    return function;
}

void tw_test_add_entry(Onnx__StringStringEntryProto ***entries, size_t *count, const char *key,
                       const char *value)
{
    Onnx__StringStringEntryProto *entry =
        create_message(&onnx__string_string_entry_proto__descriptor);
    entry->key = copy_text(key);
    entry->value = copy_text(value);
    APPEND(*entries, *count, entry);
}

ProtobufCBinaryData tw_test_model_bytes(const Onnx__ModelProto *model)
{
    uint8_t *bytes = allocate(onnx__model_proto__get_packed_size(model), 1);
    return (ProtobufCBinaryData){onnx__model_proto__pack(model, bytes), bytes};
}

const char *tw_test_model_file(const Onnx__ModelProto *model, const char *name)
{
    ProtobufCBinaryData bytes = tw_test_model_bytes(model);
    return tw_test_write_file(name, bytes.data, bytes.len);
}

tw_status tw_test_model_try_load(const Onnx__ModelProto *model, tw_model **out_model)
{
    ProtobufCBinaryData bytes = tw_test_model_bytes(model);
    return tw_model_load_memory(tw_test_context(), bytes.data, bytes.len, out_model);
}

tw_model *tw_test_model_load(const Onnx__ModelProto *model)
{
    tw_model *loaded;
    TW_ASSERT_OK(tw_test_model_try_load(model, &loaded));
    return loaded;
}
