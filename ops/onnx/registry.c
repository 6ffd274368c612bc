#include "ops/onnx/registry.h"

const tw_onnx_op *const tw_onnx_families[] = {
    tw_onnx_activation_ops, tw_onnx_constant_ops,  tw_onnx_elementwise_ops,   tw_onnx_indexing_ops,
    tw_onnx_linear_ops,     tw_onnx_loss_ops,      tw_onnx_normalization_ops, tw_onnx_pooling_ops,
    tw_onnx_random_ops,     tw_onnx_reduction_ops, tw_onnx_shape_ops,         NULL,
};

static const char dynamic_size[] = "the size of its output depends on the data";
static const char optionals[] = "optional values are not supported";
static const char quantization[] = "quantised ops cannot be trained; export the float model";
static const char signals[] = "signal processing is not supported; apply it to the data first";
static const char strings[] = "strings are not supported; turn them into numbers first";
static const char out_of_scope[] = "this op is outside Trainwright's scope";

static const struct {
    const char *name, *reason;
} refusals[] = {
    {"Compress", dynamic_size},
    {"ImageDecoder", dynamic_size},
    {"NonMaxSuppression", dynamic_size},
    {"NonZero", dynamic_size},
    {"Unique", dynamic_size},
    {"Optional", optionals},
    {"OptionalGetElement", optionals},
    {"OptionalHasElement", optionals},
    {"ConvInteger", quantization},
    {"DequantizeLinear", quantization},
    {"DynamicQuantizeLinear", quantization},
    {"MatMulInteger", quantization},
    {"QLinearConv", quantization},
    {"QLinearMatMul", quantization},
    {"QuantizeLinear", quantization},
    {"DFT", signals},
    {"MelWeightMatrix", signals},
    {"STFT", signals},
    {"RegexFullMatch", strings},
    {"StringConcat", strings},
    {"StringNormalizer", strings},
    {"StringSplit", strings},
    {"DeformConv", out_of_scope},
    {"Det", out_of_scope},
    {"RoiAlign", out_of_scope},
    {"SequenceMap", out_of_scope},
};

const tw_onnx_op *tw_onnx_op_find(const Onnx__NodeProto *node)
{
    for (const tw_onnx_op *const *family = tw_onnx_families; *family; family++)
        for (const tw_onnx_op *op = *family; op->name; op++)
            /* The first letter rules out most ops without a call. */
            if (op->name[0] == node->op_type[0] && tw_onnx_node_is(node, op->name))
                return op;
    return NULL;
}

const char *tw_onnx_refusal(const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < TW_COUNT_OF(refusals); i++)
        if (tw_onnx_node_is(node, refusals[i].name))
            return refusals[i].reason;
    return NULL;
}
