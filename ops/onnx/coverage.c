#include "ops/onnx/coverage.h"

#include <string.h>

static const char dynamic_size[] =
    "the size of its output depends on the data; keep a fixed size and a mask, as Where does";
static const char optionals[] = "optional values are not supported; export with plain tensors";
static const char quantization[] = "quantised ops cannot be trained; export the float model";
static const char signals[] = "signal processing is not supported; apply it to the data first";
static const char strings[] = "text processing is not supported; apply it to the data first";

const tw_refused_op tw_refused_ops[] = {
    {"Compress", dynamic_size},
    {"ConvInteger", quantization},
    {"DFT", signals},
    {"DeformConv", "deformable convolution is not supported; compose it of GridSample and Conv"},
    {"DequantizeLinear", quantization},
    {"Det", "determinants are not supported; write a small one out as products"},
    {"DynamicQuantizeLinear", quantization},
    {"ImageDecoder", "images are not decoded; store them as arrays first"},
    {"MatMulInteger", quantization},
    {"MelWeightMatrix", signals},
    {"NonMaxSuppression", dynamic_size},
    {"NonZero", dynamic_size},
    {"Optional", optionals},
    {"OptionalGetElement", optionals},
    {"OptionalHasElement", optionals},
    {"QLinearConv", quantization},
    {"QLinearMatMul", quantization},
    {"QuantizeLinear", quantization},
    {"RegexFullMatch", strings},
    {"RoiAlign", "aligning regions is not supported; sample them with GridSample"},
    {"STFT", signals},
    {"StringConcat", strings},
    {"StringNormalizer", strings},
    {"StringSplit", strings},
    {"TfIdfVectorizer", strings},
    {"Unique", dynamic_size},
    {0},
};

/* The lists below hold names of ops, with a space after each. */

/* For each opset up to the oldest, the ops that last changed then, in more than their types. */
static const char *const changed_ops[TW_OLDEST_OPSET + 1] = {
    [2] = "GlobalLpPool LpPool Pad Split ",
    [4] = "Concat ",
    [5] = "Reshape ",
    [6] = "Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Neg "
          "Reciprocal Relu Selu Sigmoid Sqrt Tanh Tile ",
    [7] = "Add And AveragePool Div Dropout Equal GRU Gemm Greater LSTM Less Mul Or PRelu Pow RNN "
          "Sub Xor ",
    [8] = "Max MaxPool Mean Min Sum ",
    [9] = "BatchNormalization Scan Upsample ",
};

static const char ops_without_gradient[] =
    /* Their results are not floats. */
    "And ArgMax ArgMin BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Equal Greater "
    "GreaterOrEqual IsInf IsNaN Less LessOrEqual Multinomial Not Or SequenceLength Shape Size Xor "
    /* They make values from a description, or draw them. */
    "Bernoulli BlackmanWindow Constant ConstantOfShape EyeLike HammingWindow HannWindow "
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range SequenceEmpty "
    /* Their results move in jumps. */
    "BitCast Ceil Floor Hardmax Round Sign ";

static bool is_listed(const char *name, const char *list)
{
    size_t length = strlen(name);
    for (; *list; list = strchr(list, ' ') + 1)
        if (strncmp(list, name, length) == 0 && list[length] == ' ')
            return true;
    return false;
}

const char *tw_onnx_refusal(const Onnx__NodeProto *node)
{
    for (const tw_refused_op *op = tw_refused_ops; op->name; op++)
        if (tw_onnx_node_is(node, op->name))
            return op->reason;
    return NULL;
}

int tw_onnx_op_oldest_opset(const tw_onnx_op *op)
{
    for (int opset = TW_OLDEST_OPSET; opset > op->first_opset; opset--)
        if (changed_ops[opset] && is_listed(op->name, changed_ops[opset]))
            return opset;
    return op->first_opset;
}

tw_status tw_onnx_op_check_opset(const tw_onnx_op *op, int opset)
{
    if (opset < op->first_opset)
        return tw_fail(TW_UNSUPPORTED, "the op exists from opset %d on, but the model has opset %d",
                       op->first_opset, opset);
    if (opset < TW_OLDEST_OPSET && opset < tw_onnx_op_oldest_opset(op))
        return tw_fail(TW_UNSUPPORTED,
                       "the op has changed since the model's opset %d; convert the model to opset "
                       "%d or later with onnx.version_converter",
                       opset, TW_OLDEST_OPSET);
    return NULL;
}

bool tw_onnx_op_has_gradient(const tw_onnx_op *op)
{
    return !is_listed(op->name, ops_without_gradient);
}
