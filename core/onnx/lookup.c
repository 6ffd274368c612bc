/* Small questions about parsed ONNX messages. */
#include <inttypes.h>
#include <string.h>

#include "core/onnx/model.h"

tw_status tw_onnx_dtype(int64_t number, tw_dtype *out_dtype)
{
    *out_dtype = TW_NO_DTYPE;
    if (number <= 0 || number > INT32_MAX)
        return tw_fail(TW_INVALID_MODEL, "%" PRId64 " is no element type", number);
    if (tw_dtype_size((tw_dtype)number) > 0) {
        *out_dtype = (tw_dtype)number;
        return NULL;
    }

    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(
        &onnx__tensor_proto__data_type__descriptor, (int)number);
    if (known)
        return tw_fail(TW_UNSUPPORTED, "the element type %s is not supported", known->name);
    return tw_fail(TW_UNSUPPORTED, "the element type number %" PRId64 " is not supported", number);
}

const Onnx__AttributeProto *tw_onnx_attribute(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(node->attribute[i]->name, name) == 0)
            return node->attribute[i];
    return NULL;
}

bool tw_onnx_domain_is_default(const char *domain)
{
    return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

int64_t tw_onnx_default_opset(Onnx__OperatorSetIdProto *const *imports, size_t count)
{
    int64_t newest = 0;
    for (size_t i = 0; i < count; i++)
        if (tw_onnx_domain_is_default(imports[i]->domain) && imports[i]->version > newest)
            newest = imports[i]->version;
    return newest;
}

bool tw_onnx_node_is(const Onnx__NodeProto *node, const char *op_type)
{
    return tw_onnx_domain_is_default(node->domain) && strcmp(node->op_type, op_type) == 0;
}

const char *tw_onnx_node_label(const Onnx__NodeProto *node)
{
    return node->name[0] != '\0' || node->n_output == 0 ? node->name : node->output[0];
}

const char *tw_onnx_metadata(Onnx__StringStringEntryProto *const *entries, size_t count,
                             const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i]->key, key) == 0)
            return entries[i]->value;
    return NULL;
}
