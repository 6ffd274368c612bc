#include "core/onnx/parts.h"

typedef struct listing {
    tw_arena *arena;
    tw_parts *parts;
    bool copying;
} listing;

/* Like add_field, gives false when memory runs out. */
static bool add_message(const listing *list, size_t parent, ProtobufCMessage **slot)
{
    if (list->copying)
        *slot = tw_arena_copy(list->arena, *slot, (*slot)->descriptor->sizeof_message);
    return *slot && TW_APPEND(list->arena, list->parts, (tw_part){*slot, parent});
}

static bool add_field(const listing *list, size_t parent, const ProtobufCFieldDescriptor *field)
{
    char *message = (char *)list->parts->items[parent].message;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        ProtobufCMessage **slot = (ProtobufCMessage **)(message + field->offset);
        return !*slot || add_message(list, parent, slot);
    }

    size_t count = *(size_t *)(message + field->quantifier_offset);
    ProtobufCMessage ***slots = (ProtobufCMessage ***)(message + field->offset);
    if (list->copying && count > 0)
        *slots = tw_arena_copy(list->arena, *slots, count * sizeof(ProtobufCMessage *));
    for (size_t i = 0; i < count; i++)
        if (!*slots || !add_message(list, parent, &(*slots)[i]))
            return false;
    return true;
}

static tw_status add_model(const listing *list, ProtobufCMessage *model)
{
    *list->parts = (tw_parts){0};
    if (!add_message(list, 0, &model))
        return tw_out_of_memory();

    for (size_t parent = 0; parent < list->parts->count; parent++) {
        const ProtobufCMessageDescriptor *kind = list->parts->items[parent].message->descriptor;
        for (size_t i = 0; i < kind->n_fields; i++)
            if (kind->fields[i].type == PROTOBUF_C_TYPE_MESSAGE &&
                !add_field(list, parent, &kind->fields[i]))
                return tw_out_of_memory();
    }
    return NULL;
}

tw_status tw_parts_list(Onnx__ModelProto *model, tw_arena *arena, tw_parts *out_parts)
{
    return add_model(&(listing){arena, out_parts, .copying = false}, &model->base);
}

tw_status tw_parts_copy(const Onnx__ModelProto *model, tw_arena *arena, tw_parts *out_parts)
{
    return add_model(&(listing){arena, out_parts, .copying = true},
                     (ProtobufCMessage *)&model->base);
}

static void *message_of_kind(tw_part part, const ProtobufCMessageDescriptor *kind)
{
    return part.message->descriptor == kind ? part.message : NULL;
}

Onnx__GraphProto *tw_part_graph(tw_part part)
{
    return message_of_kind(part, &onnx__graph_proto__descriptor);
}

Onnx__FunctionProto *tw_part_function(tw_part part)
{
    return message_of_kind(part, &onnx__function_proto__descriptor);
}

Onnx__NodeProto *tw_part_node(tw_part part)
{
    return message_of_kind(part, &onnx__node_proto__descriptor);
}

Onnx__TensorProto *tw_part_tensor(tw_part part)
{
    return message_of_kind(part, &onnx__tensor_proto__descriptor);
}

Onnx__NodeProto *tw_parts_owner(const tw_parts *parts, tw_part part)
{
    tw_part attribute = parts->items[part.parent];
    return tw_part_node(parts->items[attribute.parent]);
}
