#include "core/onnx/wire.h"

#include <string.h>

#include "onnx.pb-c.h"

/* A message whose end has not been reached. */
typedef struct level {
    tw_wire_field field;
    const ProtobufCMessageDescriptor *descriptor;
    const unsigned char *next;
    uint64_t seen; /* a bit for each of the descriptor's fields */
} level;

typedef struct record {
    uint64_t number;
    const unsigned char *size_varint; /* NULL unless it came with a length */
    const unsigned char *bytes;
    size_t size;
} record;

static size_t remaining(const level *message)
{
    return (size_t)(message->field.bytes + message->field.size - message->next);
}

static bool read_varint(level *message, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64 && remaining(message) > 0; shift += 7) {
        unsigned char byte = *message->next++;
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* False if the bytes are no field, or if it runs past the end of its message. */
static bool read_record(level *message, record *out_record)
{
    uint64_t key;
    if (!read_varint(message, &key) || key > UINT32_MAX || key >> 3 == 0)
        return false;
    *out_record = (record){.number = key >> 3};

    uint64_t value;
    uint64_t size;
    switch (key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return read_varint(message, &value);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = sizeof(uint32_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = sizeof(uint64_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        out_record->size_varint = message->next;
        if (!read_varint(message, &size))
            return false;
        break;
    default:
        return false;
    }
    if (size > remaining(message))
        return false;
    out_record->bytes = message->next;
    out_record->size = size;
    message->next += size;
    return true;
}

/* Protocol Buffers would merge the two, which no exporter relies on and protobuf-c does with loss.
 */
static bool is_repetition(level *message, const ProtobufCFieldDescriptor *declared)
{
    uint64_t bit = UINT64_C(1) << (declared - message->descriptor->fields);
    bool seen = message->seen & bit;
    message->seen |= bit;
    return seen && declared->label != PROTOBUF_C_LABEL_REPEATED;
}

/* protobuf-c would cut the text there, and so rename something. Free text may lose its end. */
static bool is_name_with_nul(const ProtobufCFieldDescriptor *declared, const record *found)
{
    return declared->type == PROTOBUF_C_TYPE_STRING && memchr(found->bytes, '\0', found->size) &&
           strcmp(declared->name, "value") != 0;
}

/* The text of a message's first field of this name, which is empty if there is none. */
static record find_text(level message, const char *name)
{
    uint32_t number = protobuf_c_message_descriptor_get_field_by_name(message.descriptor, name)->id;
    message.next = message.field.bytes;
    for (record found; read_record(&message, &found);)
        if (found.number == number && found.size_varint)
            return found;
    return (record){.bytes = message.next};
}

static int printable_size(record text)
{
    const size_t most = 1000;
    return (int)(text.size < most ? text.size : most);
}

/* Only subgraphs nest without an end, so one of the levels is a node. Names the outermost. */
static tw_status refuse_nesting(const level *levels)
{
    tw_status status =
        tw_fail(TW_UNSUPPORTED,
                "its parts are nested more than %d deep, which is the limit; nest fewer subgraphs",
                TW_DEEPEST_NESTING);
    const level *node = levels;
    while (node->descriptor != &onnx__node_proto__descriptor)
        node++;
    record op = find_text(*node, "op_type");
    record label = find_text(*node, "name");
    if (label.size == 0)
        label = find_text(*node, "output");
    return tw_annotate(status, "%.*s '%.*s'", printable_size(op), (const char *)op.bytes,
                       printable_size(label), (const char *)label.bytes);
}

static tw_status scan(tw_wire_field root, const ProtobufCMessageDescriptor *descriptor,
                      tw_wire_visitor visit, void *user_data)
{
    level levels[TW_DEEPEST_NESTING];
    levels[0] = (level){root, descriptor, root.bytes, 0};

    for (size_t depth = 1; depth > 0;) {
        level *message = &levels[depth - 1];
        if (remaining(message) == 0) {
            depth--;
            continue;
        }

        size_t offset = (size_t)(message->next - root.bytes);
        record found;
        if (!read_record(message, &found))
            return tw_fail(TW_INVALID_MODEL, "the field at byte %zu of %zu is cut off or damaged",
                           offset, root.size);
        const ProtobufCFieldDescriptor *declared =
            protobuf_c_message_descriptor_get_field(message->descriptor, (unsigned)found.number);
        if (!declared || !found.size_varint)
            continue;
        if (is_repetition(message, declared))
            return tw_fail(TW_INVALID_MODEL, "it has a second '%s' at byte %zu", declared->name,
                           offset);
        if (is_name_with_nul(declared, &found))
            return tw_fail(TW_INVALID_MODEL,
                           "the %s at byte %zu has a NUL character after '%.80s'; rename it",
                           declared->name, offset, (const char *)found.bytes);

        tw_wire_field field = {&message->field, declared->name, found.bytes, found.size,
                               found.size_varint};
        if (visit)
            visit(user_data, &field);
        if (declared->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        if (depth == TW_DEEPEST_NESTING)
            return refuse_nesting(levels);
        levels[depth++] = (level){field, declared->descriptor, found.bytes, 0};
    }
    return NULL;
}

tw_status tw_wire_scan(const unsigned char *bytes, size_t size, tw_wire_visitor visit,
                       void *user_data)
{
    tw_wire_field root = {NULL, "model", bytes, size, NULL};
    return scan(root, &onnx__model_proto__descriptor, visit, user_data);
}

tw_status tw_wire_scan_tensor(const unsigned char *bytes, size_t size, tw_wire_visitor visit,
                              void *user_data)
{
    tw_wire_field root = {NULL, "tensor", bytes, size, NULL};
    return scan(root, &onnx__tensor_proto__descriptor, visit, user_data);
}

bool tw_wire_field_is(const tw_wire_field *field, const char *name)
{
    return field && strcmp(field->name, name) == 0;
}

static bool begins_as_text(const unsigned char *bytes, size_t size)
{
    const size_t sample = 256;
    for (size_t i = 0; i < size && i < sample; i++) {
        bool spacing = bytes[i] == '\t' || bytes[i] == '\n' || bytes[i] == '\r';
        if (!spacing && (bytes[i] < ' ' || bytes[i] > '~'))
            return false;
    }
    return true;
}

const char *tw_wire_recognize(const unsigned char *bytes, size_t size)
{
    static const struct {
        size_t offset;
        const char *signature;
        const char *meaning;
    } formats[] = {
        {0, "version https://git-lfs", "it is a Git LFS pointer; fetch the file with git lfs pull"},
        {0, "PK\3\4",
         "it is a zip archive, such as a PyTorch checkpoint or an .npz file; export a model with "
         "torch.onnx.export"},
        {0, "\x80\2", "it is a Python pickle; export a model with torch.onnx.export"},
        {0, "\x80\4", "it is a Python pickle; export a model with torch.onnx.export"},
        {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
        {0, "\x93NUMPY", "it is a NumPy array"},
        {0, "\x89HDF", "it is an HDF5 file; convert it to ONNX first"},
        {0, "<", "it is HTML or XML, perhaps a web page that was saved in its place"},
        {4, "ORTM", "it is in ONNX Runtime's own format; use the .onnx file that it was made from"},
        {8, "{\"", "it is a safetensors file, which holds weights but no graph"},
    };

    if (size == 0)
        return "it is empty";
    for (size_t i = 0; i < TW_COUNT_OF(formats); i++) {
        size_t length = strlen(formats[i].signature);
        if (size >= formats[i].offset + length &&
            memcmp(bytes + formats[i].offset, formats[i].signature, length) == 0)
            return formats[i].meaning;
    }
    return begins_as_text(bytes, size) ? "it is text, expected ONNX's binary format" : NULL;
}
