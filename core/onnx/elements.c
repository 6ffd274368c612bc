#include "core/onnx/elements.h"

#include <inttypes.h>

#include "core/base/scalar.h"
#include "core/onnx/storage.h"

/* One of a tensor's lists of numbers. */
typedef struct number_list {
    const char *field;
    tw_dtype dtype;
    const void *items;
    size_t count;
} number_list;

static tw_dtype supported_dtype(int32_t number)
{
    return tw_dtype_size((tw_dtype)number) > 0 ? (tw_dtype)number : TW_NO_DTYPE;
}

static tw_status check_rank(size_t rank)
{
    if (rank > TW_MAX_RANK)
        return tw_fail(TW_UNSUPPORTED,
                       "it has %zu axes, and at most %d are supported; merge some before exporting",
                       rank, TW_MAX_RANK);
    return NULL;
}

static tw_status invalid_shape(tw_shape shape)
{
    return tw_fail(TW_INVALID_MODEL, "its shape %s is negative or too large",
                   tw_shape_format(shape).text);
}

static number_list list_for(const Onnx__TensorProto *proto, tw_dtype dtype)
{
    switch (dtype) {
    case TW_F32:
        return (number_list){"float_data", TW_F32, proto->float_data, proto->n_float_data};
    case TW_F64:
        return (number_list){"double_data", TW_F64, proto->double_data, proto->n_double_data};
    case TW_I64:
        return (number_list){"int64_data", TW_I64, proto->int64_data, proto->n_int64_data};
    case TW_U32:
    case TW_U64:
        return (number_list){"uint64_data", TW_U64, proto->uint64_data, proto->n_uint64_data};
    default:
        return (number_list){"int32_data", TW_I32, proto->int32_data, proto->n_int32_data};
    }
}

static tw_status out_of_range(size_t index, int64_t value, tw_dtype dtype)
{
    return tw_fail(TW_INVALID_MODEL, "its element %zu is %" PRId64 ", which no %s can be", index,
                   value, tw_dtype_name(dtype));
}

static tw_status narrow_list(number_list list, tw_arena *arena, tw_tensor *tensor)
{
    /* 16-bit floats are listed as their bits. */
    tw_dtype stored = tw_dtype_is_float(tensor->dtype) ? TW_U16 : tensor->dtype;
    void *elements = tw_arena_allocate(arena, list.count, tw_dtype_size(stored));
    if (!elements)
        return tw_out_of_memory();

    for (size_t i = 0; i < list.count; i++) {
        tw_scalar value = tw_scalar_load(list.dtype, list.items, (int64_t)i);
        if (tw_scalar_narrow(stored, value).integer != value.integer)
            return out_of_range(i, value.integer, tensor->dtype);
        tw_scalar_store(stored, elements, (int64_t)i, value);
    }
    tensor->data = elements;
    return NULL;
}

static tw_status decode_list(number_list list, tw_arena *arena, tw_tensor *tensor)
{
    int64_t count = tw_shape_count(tensor->shape);
    if (list.count != (size_t)count)
        return tw_fail(TW_INVALID_MODEL,
                       "it has %zu elements in %s, expected %" PRId64 " for %s %s", list.count,
                       list.field, count, tw_dtype_name(tensor->dtype),
                       tw_shape_format(tensor->shape).text);
    if (list.dtype != tensor->dtype)
        return narrow_list(list, arena, tensor);
    tensor->data = list.items;
    return NULL;
}

static tw_status decode_bytes(ProtobufCBinaryData bytes, tw_tensor *tensor)
{
    size_t size = tw_shape_bytes(tensor->shape, tensor->dtype);
    if (bytes.len != size)
        return tw_fail(TW_INVALID_MODEL, "it has %zu bytes of data, expected %zu for %s %s",
                       bytes.len, size, tw_dtype_name(tensor->dtype),
                       tw_shape_format(tensor->shape).text);
    tensor->data = bytes.data;
    return NULL;
}

static tw_status check_bools(const tw_tensor *tensor)
{
    const unsigned char *elements = tensor->data;
    size_t count = tensor->dtype == TW_BOOL ? (size_t)tw_shape_count(tensor->shape) : 0;
    for (size_t i = 0; i < count; i++)
        if (elements[i] > 1)
            return out_of_range(i, elements[i], TW_BOOL);
    return NULL;
}

static tw_status decode_elements(const tw_model *model, const Onnx__TensorProto *proto,
                                 tw_arena *arena, tw_tensor *tensor)
{
    bool supported = tensor->dtype != TW_NO_DTYPE;
    bool external = tw_tensor_is_external(proto);
    ProtobufCBinaryData bytes = proto->raw_data;
    if (external && !model)
        return tw_fail(TW_INVALID_MODEL,
                       "its data is in another file, which only a model's may be");
    if (external) {
        size_t size = supported ? tw_shape_bytes(tensor->shape, tensor->dtype) : SIZE_MAX;
        TW_TRY(tw_storage_find_data(model->storage, proto, size, &bytes));
    }
    if (!supported)
        return NULL;

    if (external || proto->has_raw_data)
        TW_TRY(decode_bytes(bytes, tensor));
    else
        TW_TRY(decode_list(list_for(proto, tensor->dtype), arena, tensor));

    /* Only descriptions go without data, so an empty tensor needs an address too. */
    static const max_align_t nothing;
    if (!tensor->data)
        tensor->data = &nothing;
    return NULL;
}

static tw_status decode(const tw_model *model, const Onnx__TensorProto *proto, tw_arena *arena,
                        tw_tensor *out_tensor)
{
    *out_tensor = (tw_tensor){.name = proto->name, .dtype = supported_dtype(proto->data_type)};
    if (proto->data_type <= 0)
        return tw_fail(TW_INVALID_MODEL, "it has no element type");

    TW_TRY(check_rank(proto->n_dims));
    out_tensor->shape.rank = (int)proto->n_dims;
    for (size_t axis = 0; axis < proto->n_dims; axis++)
        out_tensor->shape.dims[axis] = proto->dims[axis];
    if (!tw_shape_is_valid(out_tensor->shape))
        return invalid_shape(out_tensor->shape);
    return decode_elements(model, proto, arena, out_tensor);
}

tw_status tw_decode_tensor(const tw_model *model, const Onnx__TensorProto *proto, tw_arena *arena,
                           tw_tensor *out_tensor)
{
    TW_TRY(decode(model, proto, arena, out_tensor));
    return check_bools(out_tensor);
}

size_t tw_decoding_bytes(const Onnx__TensorProto *proto)
{
    tw_dtype dtype = supported_dtype(proto->data_type);
    number_list list = list_for(proto, dtype);
    return list.dtype == dtype ? 0 : list.count * tw_dtype_size(dtype);
}

tw_status tw_model_read_tensor(const tw_model *model, const Onnx__TensorProto *proto,
                               tw_arena *arena, tw_tensor *out_tensor)
{
    tw_dtype dtype;
    tw_status status = tw_onnx_dtype(proto->data_type, &dtype);
    /* Loading has checked a model's elements, which each call of a function reads again. */
    if (!status)
        status = model ? decode(model, proto, arena, out_tensor)
                       : tw_decode_tensor(NULL, proto, arena, out_tensor);
    return proto->name[0] != '\0' ? tw_annotate(status, "tensor '%s'", proto->name) : status;
}

tw_status tw_decode_description(const Onnx__ValueInfoProto *proto, tw_tensor *out_description)
{
    *out_description = (tw_tensor){.name = proto->name, .shape.rank = TW_FREE};
    const Onnx__TypeProto__Tensor *type = proto->type ? proto->type->tensor_type : NULL;
    if (!type)
        return NULL;
    out_description->dtype = supported_dtype(type->elem_type);
    if (!type->shape)
        return NULL;

    /* Some exporters write a free size as -1, which is TW_FREE already. */
    TW_TRY(check_rank(type->shape->n_dim));
    tw_shape shape = {.rank = (int)type->shape->n_dim};
    tw_shape smallest = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const Onnx__TensorShapeProto__Dimension *size = type->shape->dim[axis];
        shape.dims[axis] = size->has_dim_value ? size->dim_value : TW_FREE;
        smallest.dims[axis] = shape.dims[axis] == TW_FREE ? 1 : shape.dims[axis];
    }
    out_description->shape = shape;
    return tw_shape_is_valid(smallest) ? NULL : invalid_shape(shape);
}
