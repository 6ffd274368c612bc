#include "core/onnx/edit.h"

#include <string.h>

#include "core/onnx/index.h"

/* Before this version of the format, every initializer must be declared as an input too. */
enum {
    FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
};

tw_status tw_edit_begin(tw_model *source, tw_edit *out_edit)
{
    tw_edit edit = {.draft = tw_model_derive(source)};
    if (!edit.draft)
        return tw_out_of_memory();
    tw_status status = tw_parts_copy(source->proto, &edit.draft->arena, &edit.parts);
    if (status) {
        tw_model_destroy(edit.draft);
        return status;
    }
    edit.draft->proto = (Onnx__ModelProto *)edit.parts.items[0].message;
    edit.graph = edit.draft->proto->graph;
    edit.initializer_capacity = edit.graph->n_initializer;
    edit.input_capacity = edit.graph->n_input;
    *out_edit = edit;
    return NULL;
}

static void close_gaps(Onnx__GraphProto *graph)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_node; i++)
        if (graph->node[i])
            graph->node[kept++] = graph->node[i];
    graph->n_node = kept;
}

tw_status tw_edit_finish(tw_edit *edit, tw_status status, tw_model **model)
{
    if (!status && edit->failed)
        status = tw_out_of_memory();
    if (!status && edit->changed) {
        close_gaps(edit->graph);
        status = tw_model_index(edit->draft);
    }
    if (status || !edit->changed) {
        tw_model_destroy(edit->draft);
        return status;
    }
    tw_model_destroy(*model);
    *model = edit->draft;
    return NULL;
}

/* ---- Memory. Whatever takes any is part of a change. ---- */

static void *note(tw_edit *edit, void *memory)
{
    edit->changed = true;
    edit->failed |= memory == NULL;
    return memory;
}

static void *copy(tw_edit *edit, const void *source, size_t bytes)
{
    return note(edit, tw_arena_copy(&edit->draft->arena, source, bytes));
}

static void *allocate(tw_edit *edit, size_t count, size_t item_size)
{
    return note(edit, tw_arena_allocate(&edit->draft->arena, count, item_size));
}

static char *copy_text(tw_edit *edit, const char *text)
{
    return text ? copy(edit, text, strlen(text) + 1) : NULL;
}

/* Makes room for one more in a list of messages. False if the edit has failed. */
static bool grow(tw_edit *edit, void *list_address, size_t *capacity, size_t count)
{
    edit->failed |=
        !tw_arena_reserve(&edit->draft->arena, list_address, capacity, count + 1, sizeof(void *));
    return !edit->failed;
}

/* ---- Names ---- */

/* Each name leads to the last number that has been tried after it. */
static void take_name(tw_edit *edit, const char *name)
{
    size_t *number = tw_arena_allocate(&edit->draft->arena, 1, sizeof *number);
    edit->failed |= !number || !tw_map_put_name(&edit->names, &edit->draft->arena, name, number);
}

static void list_names(tw_edit *edit)
{
    for (size_t i = 0; i < edit->parts.count; i++) {
        const Onnx__NodeProto *node = tw_part_node(edit->parts.items[i]);
        const Onnx__GraphProto *graph = tw_part_graph(edit->parts.items[i]);
        for (size_t j = 0; node && j < node->n_output; j++)
            take_name(edit, node->output[j]);
        for (size_t j = 0; graph && j < graph->n_input; j++)
            take_name(edit, graph->input[j]->name);
        for (size_t j = 0; graph && j < graph->n_initializer; j++)
            take_name(edit, graph->initializer[j]->name);
    }
}

const char *tw_edit_new_name(tw_edit *edit, const char *name)
{
    if (edit->names.count == 0)
        list_names(edit);
    const char *unique = note(edit, copy_text(edit, name));
    size_t *number = unique ? tw_map_find_name(&edit->names, unique) : NULL;
    while (number && unique && tw_map_find_name(&edit->names, unique))
        unique = note(edit, tw_arena_format(&edit->draft->arena, "%s_%zu", name, ++*number));
    if (unique)
        take_name(edit, unique);
    return unique;
}

/* ---- Declarations ---- */

void tw_edit_declare_shape(tw_edit *edit, Onnx__ValueInfoProto *declaration, tw_shape shape)
{
    const Onnx__TypeProto__Tensor *type = declaration->type ? declaration->type->tensor_type : NULL;
    if (!type || !type->shape || type->shape->n_dim != (size_t)shape.rank)
        return;
    for (int axis = 0; axis < shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *size = type->shape->dim[axis];
        size->has_dim_value = shape.dims[axis] != TW_FREE;
        size->dim_value = shape.dims[axis];
        if (size->has_dim_value)
            size->dim_param = onnx__tensor_shape_proto__dimension__dim_param__default_value;
    }
    edit->changed = true;
}

/* Leaves the sizes open, since the initializer gives them. */
static void declare_as_input(tw_edit *edit, const Onnx__TensorProto *tensor)
{
    struct declaration {
        Onnx__ValueInfoProto info;
        Onnx__TypeProto type;
        Onnx__TypeProto__Tensor tensor;
        Onnx__TensorShapeProto shape;
        Onnx__TensorShapeProto__Dimension size, *sizes[TW_MAX_RANK];
    } *made = allocate(edit, 1, sizeof *made);
    Onnx__GraphProto *graph = edit->graph;
    if (!grow(edit, &graph->input, &edit->input_capacity, graph->n_input))
        return;

    onnx__value_info_proto__init(&made->info);
    onnx__type_proto__init(&made->type);
    onnx__type_proto__tensor__init(&made->tensor);
    onnx__tensor_shape_proto__init(&made->shape);
    onnx__tensor_shape_proto__dimension__init(&made->size);
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        made->sizes[axis] = &made->size;
    made->shape.dim = made->sizes;
    made->shape.n_dim = tensor->n_dims;
    made->tensor.shape = &made->shape;
    made->tensor.has_elem_type = true;
    made->tensor.elem_type = tensor->data_type;
    made->type.tensor_type = &made->tensor;
    made->info.type = &made->type;
    made->info.name = tensor->name;
    graph->input[graph->n_input++] = &made->info;
}

static void redeclare(tw_edit *edit, Onnx__ValueInfoProto **declarations, size_t count,
                      const char *name, tw_shape shape)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(declarations[i]->name, name) == 0)
            tw_edit_declare_shape(edit, declarations[i], shape);
}

/* ---- Tensors ---- */

/* Without a name. Borrows the data. */
static Onnx__TensorProto describe(tw_edit *edit, const tw_tensor *tensor)
{
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.has_data_type = true;
    proto.data_type = (int32_t)tensor->dtype;
    proto.n_dims = (size_t)tensor->shape.rank;
    proto.dims = copy(edit, tensor->shape.dims, proto.n_dims * sizeof *proto.dims);
    proto.has_raw_data = true;
    proto.raw_data.len = tw_shape_bytes(tensor->shape, tensor->dtype);
    proto.raw_data.data = (uint8_t *)tensor->data;
    return proto;
}

Onnx__TensorProto *tw_edit_share_tensor(tw_edit *edit, const Onnx__TensorProto *source,
                                        const char *name)
{
    Onnx__GraphProto *graph = edit->graph;
    Onnx__TensorProto *tensor = copy(edit, source, sizeof *source);
    char *own_name = note(edit, copy_text(edit, name));
    if (!grow(edit, &graph->initializer, &edit->initializer_capacity, graph->n_initializer))
        return NULL;
    tensor->name = own_name;
    tensor->n_metadata_props = 0;
    graph->initializer[graph->n_initializer++] = tensor;
    if (edit->draft->proto->ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS)
        declare_as_input(edit, tensor);
    return tensor;
}

Onnx__TensorProto *tw_edit_add_tensor(tw_edit *edit, const tw_tensor *tensor)
{
    Onnx__TensorProto proto = describe(edit, tensor);
    proto.raw_data.data = copy(edit, tensor->data, proto.raw_data.len);
    return tw_edit_share_tensor(edit, &proto, tensor->name);
}

static void set_metadata(tw_edit *edit, Onnx__StringStringEntryProto ***entries, size_t *count,
                         const char *key, const char *value)
{
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = copy_text(edit, key);
    entry.value = note(edit, copy_text(edit, value));
    Onnx__StringStringEntryProto *added = copy(edit, &entry, sizeof entry);
    if (edit->failed)
        return;
    for (size_t i = 0; i < *count; i++) {
        if (strcmp((*entries)[i]->key, key) == 0) {
            (*entries)[i] = added;
            return;
        }
    }
    size_t capacity = *count;
    if (grow(edit, entries, &capacity, *count))
        (*entries)[(*count)++] = added;
}

void tw_edit_add_metadata(tw_edit *edit, Onnx__TensorProto *tensor, const char *key,
                          const char *value)
{
    if (tensor)
        set_metadata(edit, &tensor->metadata_props, &tensor->n_metadata_props, key, value);
}

void tw_edit_set_model_metadata(tw_edit *edit, const char *key, const char *value)
{
    Onnx__ModelProto *model = edit->draft->proto;
    set_metadata(edit, &model->metadata_props, &model->n_metadata_props, key, value);
}

void *tw_edit_resize_initializer(tw_edit *edit, size_t index, tw_shape shape)
{
    Onnx__GraphProto *graph = edit->graph;
    Onnx__TensorProto *tensor = graph->initializer[index];
    tw_dtype dtype = (tw_dtype)tensor->data_type;
    void *elements = allocate(edit, tw_shape_bytes(shape, dtype), 1);

    Onnx__TensorProto resized =
        describe(edit, &(tw_tensor){.dtype = dtype, .shape = shape, .data = elements});
    resized.base = tensor->base;
    resized.name = tensor->name;
    resized.metadata_props = tensor->metadata_props;
    resized.n_metadata_props = tensor->n_metadata_props;
    *tensor = resized;
    redeclare(edit, graph->input, graph->n_input, tensor->name, shape);
    redeclare(edit, graph->value_info, graph->n_value_info, tensor->name, shape);
    return elements;
}

/* ---- Nodes ---- */

static void set_input(tw_edit *edit, Onnx__NodeProto *node, size_t index, const char *name)
{
    char **inputs = copy(edit, node->input, node->n_input * sizeof *inputs);
    char *own_name = note(edit, copy_text(edit, name));
    if (edit->failed)
        return;
    inputs[index] = own_name;
    node->input = inputs;
}

void tw_edit_set_input(tw_edit *edit, tw_use use, const char *name)
{
    set_input(edit, edit->graph->node[use.node_index], use.input, name);
}

static bool defines(const Onnx__GraphProto *graph, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < graph->n_input; i++)
        found |= strcmp(graph->input[i]->name, name) == 0;
    for (size_t i = 0; i < graph->n_initializer; i++)
        found |= strcmp(graph->initializer[i]->name, name) == 0;
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            found |= strcmp(graph->node[i]->output[j], name) == 0;
    return found;
}

/* For each part, whether name means something else there than in the main graph: a function has
 * names of its own, and a subgraph may hide one. NULL if the edit has failed. */
static const bool *find_other_meanings(tw_edit *edit, const char *name)
{
    bool *differs = allocate(edit, edit->parts.count, sizeof *differs);
    for (size_t i = 1; differs && i < edit->parts.count; i++) {
        tw_part part = edit->parts.items[i];
        const Onnx__GraphProto *graph = tw_part_graph(part);
        differs[i] = differs[part.parent] || tw_part_function(part) ||
                     (graph && graph != edit->graph && defines(graph, name));
    }
    return differs;
}

void tw_edit_redirect(tw_edit *edit, const char *name, const char *new_name)
{
    const bool *differs = find_other_meanings(edit, name);
    for (size_t i = 0; differs && i < edit->parts.count; i++) {
        Onnx__NodeProto *node = tw_part_node(edit->parts.items[i]);
        for (size_t j = 0; node && !differs[i] && j < node->n_input; j++)
            if (strcmp(node->input[j], name) == 0)
                set_input(edit, node, j, new_name);
    }
}

void tw_edit_prepend_node(tw_edit *edit, const char *op_type, const char *first, const char *second,
                          const char *output)
{
    char *inputs[] = {copy_text(edit, first), copy_text(edit, second)};
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    node.op_type = copy_text(edit, op_type);
    node.name = copy_text(edit, output);
    node.input = copy(edit, inputs, sizeof inputs);
    node.n_input = TW_COUNT_OF(inputs);
    node.output = copy(edit, &node.name, sizeof node.name);
    node.n_output = 1;
    Onnx__NodeProto *added = copy(edit, &node, sizeof node);

    Onnx__GraphProto *graph = edit->graph;
    size_t capacity = graph->n_node;
    if (!grow(edit, &graph->node, &capacity, graph->n_node))
        return;
    for (size_t i = graph->n_node++; i > 0; i--)
        graph->node[i] = graph->node[i - 1];
    graph->node[0] = added;
}

void tw_edit_remove_node(tw_edit *edit, size_t index)
{
    edit->graph->node[index] = NULL;
    edit->changed = true;
}

void tw_edit_set_constant(tw_edit *edit, size_t node_index, const tw_tensor *value)
{
    Onnx__TensorProto tensor = describe(edit, value);
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.name = "value";
    attribute.has_type = true;
    attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR;
    attribute.t = copy(edit, &tensor, sizeof tensor);

    Onnx__NodeProto *node = edit->graph->node[node_index];
    if (attribute.t && node->attribute[0]->t)
        attribute.t->name = node->attribute[0]->t->name;
    *node->attribute[0] = attribute;
}
