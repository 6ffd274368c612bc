#include "ops/onnx/tokens.h"

#include <inttypes.h>

static tw_value *reject_type(tw_lowering *lowering, size_t index, const char *expected)
{
    return tw_lowering_fail(lowering, "input '%s' has type %s; expected %s",
                            lowering->node->input[index],
                            tw_dtype_name(lowering->inputs[index]->dtype), expected);
}

bool tw_tokens_expect_floats(tw_lowering *lowering, size_t begin, size_t end)
{
    tw_dtype dtype = lowering->inputs[0]->dtype;
    if (!tw_dtype_is_float(dtype))
        reject_type(lowering, 0, "a float type");
    for (size_t i = begin; i < end; i++) {
        const tw_value *input = tw_lowering_optional_input(lowering, i);
        if (input && input->dtype != dtype)
            reject_type(lowering, i, tw_dtype_name(dtype));
    }
    return !tw_lowering_failed(lowering);
}

tw_value *tw_tokens_unpack_heads(tw_lowering *lowering, size_t index, const char *attribute)
{
    tw_value *x = lowering->inputs[index];
    const int64_t *dims = x->shape.dims;
    tw_attribute_require(lowering, attribute);
    int64_t heads = tw_attribute_integer(lowering, attribute, 1);
    if (heads < 1 || dims[2] % heads != 0)
        return tw_lowering_fail(lowering,
                                "attribute '%s' is %" PRId64 "; expected a divisor of %" PRId64
                                ", the last size of input '%s'",
                                attribute, heads, dims[2], lowering->node->input[index]);
    return tw_reshape(x, TW_SHAPE(dims[0], dims[1], heads, dims[2] / heads));
}

tw_value *tw_tokens_per_sequence(tw_lowering *lowering, size_t index, int64_t batch)
{
    tw_value *input = tw_lowering_input(lowering, index);
    if (tw_lowering_expect_shape(lowering, index, TW_SHAPE(batch)) &&
        !tw_dtype_is_integer(input->dtype))
        return reject_type(lowering, index, "integers");
    return tw_cast(input, TW_I64);
}

tw_value *tw_tokens_checked_counts(tw_lowering *lowering, size_t index, int64_t batch, int64_t most,
                                   const char *subject)
{
    tw_value *counts = tw_tokens_per_sequence(lowering, index, batch);
    tw_check_each(counts, tw_in_range(counts, 0, most + 1), subject,
                  tw_graph_format(lowering->graph, "0 to %" PRId64, most));
    return counts;
}
