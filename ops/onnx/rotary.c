/* RotaryEmbedding: turns pairs of each head's features by angles that depend on the position. */
#include <inttypes.h>

#include "ops/onnx/registry.h"
#include "ops/onnx/tokens.h"

enum {
    INPUT,
    COSINES,
    SINES,
    POSITIONS,
};

#define FEATURE_AXIS 3

/* The heads stay where the input has them: before the tokens if it is 4-D, else after them. */
static int head_axis(const tw_lowering *lowering)
{
    return lowering->inputs[INPUT]->shape.rank == 4 ? 1 : 2;
}

/* Gives the cosine or sine for each pair of features, with an axis of size 1 for the heads. */
static tw_value *angle_table(tw_lowering *lowering, size_t index, tw_shape features)
{
    int64_t pairs = features.dims[FEATURE_AXIS] / 2;
    tw_value *table = lowering->inputs[index];
    tw_value *positions = tw_lowering_optional_input(lowering, POSITIONS);
    const int64_t *dims = table->shape.dims;
    tw_lowering_expect_shape(
        lowering, index, positions ? TW_SHAPE(dims[0], pairs) : TW_SHAPE(dims[0], dims[1], pairs));
    if (positions)
        table = tw_take(table, tw_checked_indices(positions, dims[0]), 0);

    int64_t length = features.dims[head_axis(lowering) == 1 ? 2 : 1];
    table = tw_broadcast(tw_widen(table), TW_SHAPE(features.dims[0], length, pairs));
    return tw_unsqueeze(table, head_axis(lowering));
}

/* A pair is two neighbours if interleaved, and otherwise one feature from each half. */
static tw_value *rotate(tw_lowering *lowering, tw_value *x)
{
    int member_axis = FEATURE_AXIS + tw_attribute_flag(lowering, "interleaved", false);
    tw_value *cosines = tw_unsqueeze(angle_table(lowering, COSINES, x->shape), member_axis);
    tw_value *sines = tw_unsqueeze(angle_table(lowering, SINES, x->shape), member_axis);

    const int64_t *dims = x->shape.dims;
    int64_t pairs = dims[FEATURE_AXIS] / 2;
    tw_shape paired = TW_SHAPE(dims[0], dims[1], dims[2], pairs, pairs);
    paired.dims[member_axis] = 2;
    tw_value *members[2];
    tw_split(tw_reshape(tw_widen(x), paired), member_axis, (int64_t[]){1, 1}, 2, members);

    tw_value *turned[2];
    turned[0] = tw_subtract(tw_multiply(cosines, members[0]), tw_multiply(sines, members[1]));
    turned[1] = tw_add(tw_multiply(sines, members[0]), tw_multiply(cosines, members[1]));
    return tw_cast(tw_reshape(tw_concat(turned, 2, member_axis), x->shape), x->dtype);
}

static tw_value *lower_rotary_embedding(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, INPUT, 3, 4) ||
        !tw_tokens_expect_floats(lowering, COSINES, SINES + 1))
        return NULL;
    tw_value *input = lowering->inputs[INPUT];
    tw_value *x =
        input->shape.rank == 3 ? tw_tokens_unpack_heads(lowering, INPUT, "num_heads") : input;

    int64_t size = x->shape.dims[FEATURE_AXIS];
    int64_t turning = tw_attribute_integer(lowering, "rotary_embedding_dim", 0);
    if (turning == 0)
        turning = size;
    if (turning < 0 || turning > size || turning % 2 != 0)
        return tw_lowering_fail(lowering,
                                "%" PRId64 " features of a head are to be rotated; expected an "
                                "even number from 0 to its size, %" PRId64,
                                turning, size);

    size_t part_count = turning < size ? 2 : 1;
    tw_value *parts[2];
    tw_split(x, FEATURE_AXIS, (int64_t[]){turning, size - turning}, part_count, parts);
    parts[0] = rotate(lowering, parts[0]);
    return tw_reshape(tw_concat(parts, part_count, FEATURE_AXIS), input->shape);
}

const tw_onnx_op tw_onnx_rotary_ops[] = {
    {"RotaryEmbedding", 23, {3, 4}, .lower = lower_rotary_embedding, .settings = TW_INPUTS_FROM(1)},
    {0},
};
