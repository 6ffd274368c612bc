/* Sizes, types and elements. A stored tensor's data follows its shape, so that it stays valid. */
#include <string.h>

#include "core/base/scalar.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/model/draft.h"

enum {
    MOST_STORED_ELEMENTS = 256
};

/* ---- Stored tensors ---- */

/* Without elements if the tensor is invalid, or has them elsewhere. */
static tw_tensor decode(tw_draft *draft, const Onnx__TensorProto *proto)
{
    tw_tensor tensor;
    if (tw_fuzz_consume(tw_model_read_tensor(NULL, proto, draft->arena, &tensor)))
        return (tw_tensor){.dtype = TW_F32, .shape = TW_SHAPE(0)};
    return tensor;
}

static bool find_shape(const Onnx__TensorProto *proto, tw_shape *out_shape)
{
    if (proto->n_dims > TW_MAX_RANK)
        return false;
    *out_shape = (tw_shape){.rank = (int)proto->n_dims};
    for (int axis = 0; axis < out_shape->rank; axis++)
        out_shape->dims[axis] = proto->dims[axis];
    return tw_shape_is_valid(*out_shape);
}

/* Repeats the old elements to fill the present shape and type. False if that is too much. */
static bool refill(tw_draft *draft, Onnx__TensorProto *proto, tw_tensor old)
{
    tw_shape shape;
    tw_dtype dtype = (tw_dtype)proto->data_type;
    if (!find_shape(proto, &shape) || tw_dtype_size(dtype) == 0 ||
        tw_shape_count(shape) > MOST_STORED_ELEMENTS)
        return false;

    size_t bytes = tw_shape_bytes(shape, dtype);
    void *elements = tw_draft_allocate(draft, bytes, 1);
    int64_t old_count = tw_shape_count(old.shape);
    for (int64_t i = 0; i < tw_shape_count(shape) && old_count > 0; i++) {
        tw_scalar element = tw_scalar_load(old.dtype, old.data, i % old_count);
        tw_scalar_store(dtype, elements, i, tw_scalar_cast(element, old.dtype, dtype));
    }
    proto->n_float_data = proto->n_double_data = 0;
    proto->n_int32_data = proto->n_int64_data = proto->n_uint64_data = 0;
    proto->has_raw_data = true;
    proto->raw_data = (ProtobufCBinaryData){bytes, elements};
    return true;
}

static Onnx__TensorProto *add_sizes(tw_draft *draft, Onnx__GraphProto *graph, int64_t *sizes,
                                    size_t count)
{
    Onnx__TensorProto *list = tw_draft_create(draft, &onnx__tensor_proto__descriptor);
    list->name = tw_draw_new_name(draft);
    list->has_data_type = true;
    list->data_type = TW_I64;
    TW_DRAFT_APPEND(draft, list, dims, (int64_t)count);
    list->int64_data = sizes;
    list->n_int64_data = count;
    TW_DRAFT_APPEND(draft, graph, initializer, list);
    return list;
}

/* Makes an initializer one element, which a node expands to its shape. */
static void expand_initializer(tw_draft *draft, Onnx__GraphProto *graph, Onnx__TensorProto *proto,
                               tw_tensor old)
{
    Onnx__NodeProto *node = tw_draft_create(draft, &onnx__node_proto__descriptor);
    char *sizes = add_sizes(draft, graph, proto->dims, proto->n_dims)->name;
    node->op_type = "Expand";
    TW_DRAFT_APPEND(draft, node, output, proto->name);
    proto->name = tw_draw_new_name(draft);
    proto->n_dims = 0;
    refill(draft, proto, old);
    TW_DRAFT_APPEND(draft, node, input, proto->name);
    TW_DRAFT_APPEND(draft, node, input, sizes);
    TW_DRAFT_APPEND(draft, graph, node, node);
}

static void follow_new_shape(tw_draft *draft, Onnx__TensorProto *proto, tw_tensor old)
{
    if (refill(draft, proto, old))
        return;
    for (size_t i = 0; i < draft->parts.count; i++) {
        tw_part part = draft->parts.items[i];
        Onnx__GraphProto *graph = tw_part_graph(draft->parts.items[part.parent]);
        if (graph && tw_part_tensor(part) == proto)
            expand_initializer(draft, graph, proto, old);
    }
}

/* ---- Sizes ---- */

static bool replace_size(int64_t *sizes, size_t count, int64_t old, int64_t size)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        found |= sizes[i] == old;
        sizes[i] = sizes[i] == old ? size : sizes[i];
    }
    return found;
}

static void replace_in_tensor(tw_draft *draft, Onnx__TensorProto *proto, int64_t old, int64_t size)
{
    tw_tensor before = decode(draft, proto);
    if (before.dtype == TW_I64 && before.shape.rank == 1) {
        if (refill(draft, proto, before))
            replace_size((int64_t *)proto->raw_data.data, (size_t)before.shape.dims[0], old, size);
    } else if (replace_size(proto->dims, proto->n_dims, old, size)) {
        follow_new_shape(draft, proto, before);
    }
}

/* Sizes that were equal probably have to be. */
void tw_mutate_size_everywhere(tw_draft *draft)
{
    const ProtobufCMessageDescriptor *kind = &onnx__tensor_shape_proto__dimension__descriptor;
    const Onnx__TensorShapeProto__Dimension *chosen = tw_draw_part(draft, kind);
    const Onnx__TensorProto *stored = tw_draw_part(draft, &onnx__tensor_proto__descriptor);
    int64_t old = chosen ? chosen->dim_value : 1;
    if (stored && stored->n_dims > 0 && tw_draw_one_in(draft, 2))
        old = stored->dims[tw_draw_index(draft, stored->n_dims)];
    int64_t size = tw_draw_integer(draft, old);
    if (size < 0)
        size = 1;

    for (size_t i = 0; i < draft->parts.count; i++) {
        tw_part part = draft->parts.items[i];
        if (tw_part_tensor(part))
            replace_in_tensor(draft, tw_part_tensor(part), old, size);
        if (part.message->descriptor == kind)
            replace_size(&((Onnx__TensorShapeProto__Dimension *)part.message)->dim_value, 1, old,
                         size);
    }
}

static void mutate_declared_shape(tw_draft *draft, Onnx__TensorShapeProto *shape)
{
    if (shape->n_dim > 0 && tw_draw_one_in(draft, 5)) {
        shape->n_dim--;
        return;
    }
    if (shape->n_dim == 0 || tw_draw_one_in(draft, 4))
        TW_DRAFT_APPEND(draft, shape, dim,
                        tw_draft_create(draft, &onnx__tensor_shape_proto__dimension__descriptor));
    Onnx__TensorShapeProto__Dimension *size = shape->dim[tw_draw_index(draft, shape->n_dim)];
    size->has_dim_value = !tw_draw_one_in(draft, 6);
    size->dim_value = tw_draw_integer(draft, size->dim_value);
}

static void mutate_stored_shape(tw_draft *draft, Onnx__TensorProto *proto)
{
    tw_tensor old = decode(draft, proto);
    if (proto->n_dims == 0 || tw_draw_one_in(draft, 4)) {
        TW_DRAFT_APPEND(draft, proto, dims, (int64_t)tw_draw_index(draft, 3));
    } else if (tw_draw_one_in(draft, 4)) {
        proto->dims += tw_draw_index(draft, 2);
        proto->n_dims--;
    } else {
        int64_t *size = &proto->dims[tw_draw_index(draft, proto->n_dims)];
        *size = tw_draw_integer(draft, *size);
    }
    follow_new_shape(draft, proto, old);
}

void tw_mutate_shape(tw_draft *draft)
{
    Onnx__TensorShapeProto *declared = tw_draw_part(draft, &onnx__tensor_shape_proto__descriptor);
    Onnx__TensorProto *stored = tw_draw_part(draft, &onnx__tensor_proto__descriptor);
    if (declared && (!stored || tw_draw_one_in(draft, 2)))
        mutate_declared_shape(draft, declared);
    else if (stored)
        mutate_stored_shape(draft, stored);
}

/* ---- Types and elements ---- */

/* Changes all tensors of one type, or some of them. */
void tw_mutate_type(tw_draft *draft)
{
    const Onnx__TensorProto *sample = tw_draw_part(draft, &onnx__tensor_proto__descriptor);
    int32_t old = sample ? sample->data_type : TW_F32;
    int32_t type = (int32_t)tw_draw_index(draft, ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16) + 1;
    size_t odds = tw_draw_one_in(draft, 3) ? 3 : 1;

    for (size_t i = 0; i < draft->parts.count; i++) {
        tw_part part = draft->parts.items[i];
        Onnx__TensorProto *stored = tw_part_tensor(part);
        if (!tw_draw_one_in(draft, odds))
            continue;
        if (stored && stored->data_type == old) {
            tw_tensor before = decode(draft, stored);
            stored->data_type = type;
            refill(draft, stored, before);
        } else if (part.message->descriptor == &onnx__type_proto__tensor__descriptor) {
            Onnx__TypeProto__Tensor *declared = (Onnx__TypeProto__Tensor *)part.message;
            declared->elem_type = declared->elem_type == old ? type : declared->elem_type;
        }
    }
}

void tw_mutate_elements(tw_draft *draft)
{
    Onnx__TensorProto *proto = tw_draw_part(draft, &onnx__tensor_proto__descriptor);
    if (!proto)
        return;
    tw_tensor tensor = decode(draft, proto);
    if (tw_shape_count(tensor.shape) == 0 || !refill(draft, proto, tensor))
        return;
    tw_dtype dtype = tensor.dtype;
    void *elements = proto->raw_data.data;
    int64_t index = (int64_t)tw_draw_index(draft, (size_t)tw_shape_count(tensor.shape));
    if (tw_dtype_is_float(dtype)) {
        tw_store_real(dtype, elements, index, tw_draw_real(draft));
    } else {
        int64_t old = tw_load_integer(dtype, elements, index);
        tw_scalar element = {.integer = tw_draw_integer(draft, old)};
        tw_scalar_store(dtype, elements, index, tw_scalar_cast(element, TW_I64, dtype));
    }
}

/* Turns an initializer of the main graph into an input, whose elements are not known in advance. */
void tw_mutate_storage(tw_draft *draft)
{
    Onnx__GraphProto *graph = draft->model->graph;
    if (graph->n_initializer == 0)
        return;
    Onnx__TensorProto **slot = &graph->initializer[tw_draw_index(draft, graph->n_initializer)];
    const Onnx__TensorProto *stored = *slot;
    *slot = graph->initializer[--graph->n_initializer];

    Onnx__TypeProto__Tensor *type = tw_draft_create(draft, &onnx__type_proto__tensor__descriptor);
    type->has_elem_type = true;
    type->elem_type = stored->data_type;
    type->shape = tw_draft_create(draft, &onnx__tensor_shape_proto__descriptor);
    for (size_t axis = 0; axis < stored->n_dims; axis++) {
        Onnx__TensorShapeProto__Dimension *size =
            tw_draft_create(draft, &onnx__tensor_shape_proto__dimension__descriptor);
        size->has_dim_value = true;
        size->dim_value = stored->dims[axis];
        TW_DRAFT_APPEND(draft, type->shape, dim, size);
    }
    Onnx__ValueInfoProto *input = tw_draft_create(draft, &onnx__value_info_proto__descriptor);
    input->name = stored->name;
    input->type = tw_draft_create(draft, &onnx__type_proto__descriptor);
    input->type->tensor_type = type;
    TW_DRAFT_APPEND(draft, graph, input, input);
}
