/* Reading a node's attributes. */
#include <inttypes.h>
#include <string.h>

#include "core/base/text.h"
#include "core/graph/budget.h"
#include "core/onnx/elements.h"
#include "ops/onnx/lowering.h"

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

static const char *type_name(int32_t type)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(
        &onnx__attribute_proto__attribute_type__descriptor, type);
    return value ? value->name : "UNDEFINED";
}

/* NULL if the attribute is not set, and on failure. */
static const Onnx__AttributeProto *find(tw_lowering *lowering, const char *name, int32_t type)
{
    const Onnx__AttributeProto *attribute = tw_onnx_attribute(lowering->node, name);
    if (!attribute || attribute->type == type)
        return attribute;
    tw_lowering_fail(lowering, "attribute '%s' has type %s; expected %s", name,
                     type_name(attribute->type), type_name(type));
    return NULL;
}

bool tw_attribute_is_set(const tw_lowering *lowering, const char *name)
{
    return tw_onnx_attribute(lowering->node, name) != NULL;
}

bool tw_attribute_require(tw_lowering *lowering, const char *name)
{
    if (tw_attribute_is_set(lowering, name))
        return true;
    tw_lowering_fail(lowering, "attribute '%s' is required but missing", name);
    return false;
}

int64_t tw_attribute_integer(tw_lowering *lowering, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(INT));
    return attribute ? attribute->i : fallback;
}

bool tw_attribute_flag(tw_lowering *lowering, const char *name, bool fallback)
{
    return tw_attribute_integer(lowering, name, fallback) != 0;
}

double tw_attribute_real(tw_lowering *lowering, const char *name, double fallback)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(FLOAT));
    return attribute ? attribute->f : fallback;
}

/* With a terminator. NULL on failure. */
static const char *copy_text(tw_lowering *lowering, ProtobufCBinaryData bytes)
{
    char *text = tw_graph_allocate(lowering->graph, bytes.len + 1, 1);
    if (text && bytes.len > 0)
        memcpy(text, bytes.data, bytes.len);
    return text;
}

const char *tw_attribute_text(tw_lowering *lowering, const char *name, const char *fallback)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(STRING));
    const char *text = attribute ? copy_text(lowering, attribute->s) : NULL;
    return text ? text : fallback;
}

int tw_attribute_choice(tw_lowering *lowering, const char *name, const char *const *choices)
{
    const char *chosen = tw_attribute_text(lowering, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(chosen, choices[i]) == 0)
            return i;

    tw_text expected = {.arena = &lowering->graph->arena};
    for (int i = 0; choices[i]; i++)
        tw_text_append_item(&expected, choices[i]);
    if (expected.failed)
        tw_graph_fail_with(lowering->graph, tw_out_of_memory());
    tw_lowering_fail(lowering, "attribute '%s' is '%s'; expected one of %s", name, chosen,
                     tw_text_get(&expected));
    return 0;
}

int tw_attribute_axis(tw_lowering *lowering, const char *name, int64_t fallback, int rank)
{
    return tw_lowering_axis(lowering, tw_attribute_integer(lowering, name, fallback), rank);
}

tw_dtype tw_attribute_dtype(tw_lowering *lowering, const char *name, tw_dtype fallback)
{
    tw_dtype dtype = fallback;
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(INT));
    if (attribute)
        tw_graph_fail_with(lowering->graph, tw_onnx_dtype(attribute->i, &dtype));
    return tw_lowering_failed(lowering) ? fallback : dtype;
}

tw_integers tw_attribute_integers(tw_lowering *lowering, const char *name)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(INTS));
    return attribute ? (tw_integers){attribute->ints, attribute->n_ints, true} : (tw_integers){0};
}

tw_reals tw_attribute_reals(tw_lowering *lowering, const char *name)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(FLOATS));
    return attribute ? (tw_reals){attribute->floats, attribute->n_floats} : (tw_reals){0};
}

tw_texts tw_attribute_texts(tw_lowering *lowering, const char *name)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(STRINGS));
    if (!attribute)
        return (tw_texts){0};
    const char **items = tw_graph_allocate(lowering->graph, attribute->n_strings, sizeof(char *));
    for (size_t i = 0; items && i < attribute->n_strings; i++)
        items[i] = copy_text(lowering, attribute->strings[i]);
    return tw_lowering_failed(lowering) ? (tw_texts){0} : (tw_texts){items, attribute->n_strings};
}

tw_value *tw_stored_constant(tw_graph *graph, const tw_model *model, const Onnx__TensorProto *proto)
{
    if (!tw_budget_take_bytes(graph, tw_decoding_bytes(proto), 1))
        return &graph->placeholder;
    tw_tensor tensor;
    tw_status status = tw_model_read_tensor(model, proto, &graph->arena, &tensor);
    if (status)
        return tw_graph_fail_with(graph, status);
    return tw_graph_borrow_constant(graph, tensor.dtype, tensor.shape, tensor.data);
}

static tw_value *read_dense(tw_lowering *lowering, const Onnx__TensorProto *proto)
{
    if (!proto)
        return tw_lowering_fail(lowering, "a tensor attribute holds no tensor");
    return tw_stored_constant(lowering->graph, lowering->model, proto);
}

/* The row-major position of a sparse tensor's entry, whose index is either that position or a row
 * of coordinates. */
static int64_t sparse_position(tw_lowering *lowering, const tw_value *indices, int64_t entry,
                               tw_shape shape)
{
    if (indices->shape.rank == 1)
        shape = TW_SHAPE(tw_shape_count(shape));
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t index = tw_load_integer(indices->dtype, indices->data, entry * shape.rank + axis);
        if (index < 0 || index >= shape.dims[axis]) {
            tw_lowering_fail(lowering,
                             "the sparse index %" PRId64 " is out of range for size %" PRId64,
                             index, shape.dims[axis]);
            return 0;
        }
        position = position * shape.dims[axis] + index;
    }
    return position;
}

static tw_value *read_sparse(tw_lowering *lowering, const Onnx__SparseTensorProto *proto)
{
    tw_shape shape = tw_lowering_shape(lowering, (tw_integers){proto->dims, proto->n_dims, true});
    const tw_value *values = read_dense(lowering, proto->values);
    const tw_value *indices = read_dense(lowering, proto->indices);
    int64_t count = tw_shape_count(values->shape);
    if (!tw_shape_equal(indices->shape, TW_SHAPE(count)) &&
        !tw_shape_equal(indices->shape, TW_SHAPE(count, shape.rank)))
        return tw_lowering_fail(lowering,
                                "the sparse indices have shape %s; expected %" PRId64
                                " positions or rows of coordinates",
                                tw_shape_format(indices->shape).text, count);

    if (!tw_budget_allow_tensor(lowering->graph, shape, "the sparse value") ||
        !tw_budget_take_operations(lowering->graph, (double)count, "the sparse value"))
        return &lowering->graph->placeholder;

    size_t size = tw_dtype_size(values->dtype);
    char *dense = tw_graph_allocate(lowering->graph, (size_t)tw_shape_count(shape), size);
    for (int64_t i = 0; i < count && !tw_lowering_failed(lowering); i++) {
        size_t position = (size_t)sparse_position(lowering, indices, i, shape);
        if (!tw_lowering_failed(lowering))
            memcpy(dense + position * size, (const char *)values->data + (size_t)i * size, size);
    }
    return tw_graph_borrow_constant(lowering->graph, values->dtype, shape, dense);
}

tw_value *tw_attribute_tensor(tw_lowering *lowering, const char *name)
{
    const Onnx__AttributeProto *attribute = tw_onnx_attribute(lowering->node, name);
    if (!attribute)
        return NULL;
    if (attribute->sparse_tensor)
        return read_sparse(lowering, attribute->sparse_tensor);
    return read_dense(lowering, find(lowering, name, TYPE(TENSOR)) ? attribute->t : NULL);
}

const Onnx__GraphProto *tw_attribute_graph(tw_lowering *lowering, const char *name)
{
    const Onnx__AttributeProto *attribute = find(lowering, name, TYPE(GRAPH));
    return attribute ? attribute->g : NULL;
}
