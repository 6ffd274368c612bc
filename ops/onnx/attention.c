/* Attention, and TensorScatter, which updates a cache of its keys or values. */
#include "ops/composites/attention.h"

#include <inttypes.h>
#include <math.h>

#include "ops/onnx/registry.h"
#include "ops/onnx/tokens.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    PAST_KEYS,
    PAST_VALUES,
    KEY_COUNTS,
};

enum {
    PRESENT_KEYS = 1,
    PRESENT_VALUES,
    SCORES,
};

enum {
    BATCH_AXIS,
    HEAD_AXIS,
    LENGTH_AXIS,
    LAST_AXIS,
};

/* The values of qk_matmul_output_mode. */
enum {
    RAW_SCORES,
    MASKED_SCORES,
    CAPPED_SCORES,
    PROBABILITIES,
    STAGE_COUNT,
};

static tw_value *by_head(tw_lowering *lowering, size_t index, const char *attribute)
{
    int rank = lowering->inputs[QUERIES]->shape.rank;
    if (!tw_lowering_expect_rank(lowering, index, rank, rank) || rank == 4)
        return lowering->inputs[index];
    return tw_swap_axes(tw_tokens_unpack_heads(lowering, index, attribute), HEAD_AXIS, LENGTH_AXIS);
}

static tw_value *join_heads(tw_value *y)
{
    const int64_t *dims = y->shape.dims;
    tw_shape shape =
        TW_SHAPE(dims[BATCH_AXIS], dims[LENGTH_AXIS], dims[HEAD_AXIS] * dims[LAST_AXIS]);
    return tw_reshape(tw_swap_axes(y, HEAD_AXIS, LENGTH_AXIS), shape);
}

/* Puts the past before the keys and values, and returns its length. */
static int64_t recall_past(tw_lowering *lowering, tw_attention_inputs *inputs)
{
    if (!tw_lowering_optional_input(lowering, PAST_KEYS) &&
        !tw_lowering_optional_input(lowering, PAST_VALUES))
        return 0;
    if (!tw_lowering_expect_rank(lowering, PAST_KEYS, 4, 4))
        return 0;
    int64_t length = lowering->inputs[PAST_KEYS]->shape.dims[LENGTH_AXIS];
    tw_value **presents[] = {&inputs->k, &inputs->v};
    for (size_t i = 0; i < TW_COUNT_OF(presents); i++) {
        tw_value *parts[] = {tw_lowering_input(lowering, PAST_KEYS + i), *presents[i]};
        tw_shape shape = parts[1]->shape;
        shape.dims[LENGTH_AXIS] = length;
        tw_lowering_expect_shape(lowering, PAST_KEYS + i, shape);
        *presents[i] = tw_concat(parts, TW_COUNT_OF(parts), LENGTH_AXIS);
    }
    return length;
}

/* The composite's softmax is in f32 at least, so a lower softmax_precision changes nothing. */
static tw_dtype working_type(tw_lowering *lowering)
{
    tw_dtype queries = lowering->inputs[QUERIES]->dtype;
    tw_dtype values = lowering->inputs[VALUES]->dtype;
    tw_dtype softmax = tw_attribute_dtype(lowering, "softmax_precision", queries);
    if (!tw_dtype_is_float(values) || !tw_dtype_is_float(softmax))
        tw_lowering_fail(lowering, "the values are %s and the softmax is in %s; expected floats",
                         tw_dtype_name(values), tw_dtype_name(softmax));
    if (queries == TW_F64 || values == TW_F64 || softmax == TW_F64)
        return TW_F64;
    return queries == values ? queries : TW_F32;
}

/* To add to the scores: mask where visible holds, and -infinity elsewhere. mask may be NULL. */
static tw_value *restricted(tw_value *mask, tw_value *visible, const tw_value *k)
{
    return tw_select(visible, mask ? mask : tw_like(k, 0), tw_like(k, -INFINITY));
}

/* Additive, and as long as the keys. NULL if there is none. */
static tw_value *given_mask(tw_lowering *lowering, const tw_value *k)
{
    tw_value *mask = tw_lowering_optional_input(lowering, MASK);
    if (!mask)
        return NULL;
    mask = mask->dtype == TW_BOOL ? restricted(NULL, mask, k) : tw_cast(mask, k->dtype);
    int last = mask->shape.rank - 1;
    if (last < 0 || mask->shape.dims[last] >= k->shape.dims[LENGTH_AXIS])
        return mask;
    const int64_t before[TW_MAX_RANK] = {0};
    int64_t after[TW_MAX_RANK] = {0};
    after[last] = k->shape.dims[LENGTH_AXIS] - mask->shape.dims[last];
    return tw_pad(mask, tw_like(k, -INFINITY), before, after);
}

/* With the keys past each sequence's count hidden too. */
static tw_value *whole_mask(tw_lowering *lowering, const tw_value *k)
{
    tw_value *mask = given_mask(lowering, k);
    if (!tw_lowering_optional_input(lowering, KEY_COUNTS))
        return mask;
    int64_t length = k->shape.dims[LENGTH_AXIS];
    tw_value *counts = tw_tokens_checked_counts(lowering, KEY_COUNTS, k->shape.dims[BATCH_AXIS],
                                                length, "nonpad_kv_seqlen");
    tw_value *positions = tw_iota(lowering->graph, length);
    return restricted(mask, tw_less(positions, tw_along_axis(counts, BATCH_AXIS, 4)), k);
}

/* For a node that caps its scores or shows them. */
static tw_value *spell_out(tw_lowering *lowering, const tw_attention_inputs *inputs,
                           const tw_attention_attributes *attributes, double cap)
{
    int64_t shown = tw_attribute_integer(lowering, "qk_matmul_output_mode", RAW_SCORES);
    if (shown < 0 || shown >= STAGE_COUNT)
        return tw_lowering_fail(
            lowering, "attribute 'qk_matmul_output_mode' is %" PRId64 "; expected 0 to 3", shown);

    tw_value *stages[STAGE_COUNT];
    tw_value *scores =
        tw_attention_scores(tw_widen(inputs->q), tw_widen(inputs->k), attributes->scale);
    stages[RAW_SCORES] = scores;
    if (inputs->mask)
        scores = tw_add(scores, tw_widen(inputs->mask));
    if (attributes->causal)
        scores = tw_attention_hide_future(scores, attributes->causal_offset);
    stages[MASKED_SCORES] = stages[CAPPED_SCORES] = scores;
    if (cap > 0) {
        stages[CAPPED_SCORES] = tw_scale(tw_unary(TW_EW_TANH, tw_scale(scores, 1 / cap)), cap);
        /* The cap makes -infinity finite, but a hidden key must stay hidden. */
        scores = tw_select(tw_attention_is_visible(scores), stages[CAPPED_SCORES], scores);
    }

    /* The inner mask keeps NaN out of the gradient. */
    tw_value *live = tw_attention_live_rows(scores);
    stages[PROBABILITIES] = tw_mask(live, tw_softmax(tw_mask(live, scores), LAST_AXIS));
    tw_lowering_set_output(lowering, SCORES,
                           tw_cast(stages[shown], lowering->inputs[QUERIES]->dtype));
    return tw_attention_product(stages[PROBABILITIES], tw_widen(inputs->v));
}

static tw_value *lower_attention(tw_lowering *lowering)
{
    if (!tw_lowering_expect_rank(lowering, QUERIES, 3, 4) ||
        !tw_tokens_expect_floats(lowering, KEYS, KEYS + 1))
        return NULL;
    tw_attention_inputs inputs = {0};
    inputs.q = by_head(lowering, QUERIES, "q_num_heads");
    inputs.k = by_head(lowering, KEYS, "kv_num_heads");
    inputs.v = by_head(lowering, VALUES, "kv_num_heads");
    int64_t past_length = recall_past(lowering, &inputs);
    tw_lowering_set_output(lowering, PRESENT_KEYS, inputs.k);
    tw_lowering_set_output(lowering, PRESENT_VALUES, inputs.v);

    tw_dtype dtype = working_type(lowering);
    inputs.q = tw_cast(inputs.q, dtype);
    inputs.k = tw_cast(inputs.k, dtype);
    inputs.v = tw_cast(inputs.v, dtype);
    inputs.mask = whole_mask(lowering, inputs.k);

    double head_size = (double)inputs.q->shape.dims[LAST_AXIS];
    tw_attention_attributes attributes = {
        .scale = tw_attribute_real(lowering, "scale", 1 / sqrt(head_size)),
        .causal = tw_attribute_flag(lowering, "is_causal", false),
    };
    attributes.causal_offset = attributes.causal ? past_length : 0;
    /* Even where the composite is then dead code, its shape rule checks the operands. */
    tw_value *y = tw_attention(&inputs, attributes);
    double cap = tw_attribute_real(lowering, "softcap", 0);
    if (cap > 0 || tw_lowering_wants(lowering, SCORES))
        y = spell_out(lowering, &inputs, &attributes, cap);

    const tw_value *queries = lowering->inputs[QUERIES];
    y = tw_cast(y, queries->dtype);
    return queries->shape.rank == 3 ? join_heads(y) : y;
}

/* ---- TensorScatter ---- */

enum {
    CACHE,
    UPDATE,
    WRITE_INDICES,
};

/* From 0 to size - 1, for negative integers too. */
static tw_value *wrapped(tw_value *x, int64_t size)
{
    tw_value *modulus = tw_integer(x->graph, TW_I64, size);
    tw_value *positive = tw_add(tw_binary(TW_EW_REMAINDER, x, modulus), modulus);
    return tw_binary(TW_EW_REMAINDER, positive, modulus);
}

/* Where along the cache's axis each element of the update goes. */
static tw_value *write_positions(tw_lowering *lowering, int axis, bool is_circular)
{
    tw_shape shape = lowering->inputs[UPDATE]->shape;
    int64_t batch = shape.dims[BATCH_AXIS];
    int64_t capacity = lowering->inputs[CACHE]->shape.dims[axis];
    tw_value *starts =
        is_circular ? wrapped(tw_tokens_per_sequence(lowering, WRITE_INDICES, batch), capacity)
                    : tw_tokens_checked_counts(lowering, WRITE_INDICES, batch,
                                               capacity - shape.dims[axis], "write index");
    tw_value *steps = tw_along_axis(tw_iota(lowering->graph, shape.dims[axis]), axis, shape.rank);
    tw_value *positions = tw_add(tw_along_axis(starts, BATCH_AXIS, shape.rank), steps);
    return tw_broadcast(is_circular ? wrapped(positions, capacity) : positions, shape);
}

static tw_value *lower_tensor_scatter(tw_lowering *lowering)
{
    static const char *const modes[] = {"linear", "circular", NULL};
    bool is_circular = tw_attribute_choice(lowering, "mode", modes) == 1;
    tw_value *cache = lowering->inputs[CACHE];
    tw_value *update = lowering->inputs[UPDATE];
    int axis = tw_attribute_axis(lowering, "axis", -2, cache->shape.rank);
    if (axis == BATCH_AXIS)
        return tw_lowering_fail(lowering, "attribute 'axis' names the batch's axis; expected a "
                                          "later one");
    tw_shape shape = cache->shape;
    if (update->shape.rank == shape.rank && update->shape.dims[axis] < shape.dims[axis])
        shape.dims[axis] = update->shape.dims[axis];
    if (!tw_lowering_expect_shape(lowering, UPDATE, shape))
        return NULL;

    if (tw_lowering_optional_input(lowering, WRITE_INDICES))
        return tw_scatter(TW_COMBINE_REPLACE, cache, write_positions(lowering, axis, is_circular),
                          update, axis);
    tw_box front = tw_box_whole(shape);
    return tw_insert(cache, update, &front);
}

const tw_onnx_op tw_onnx_attention_ops[] = {
    {"Attention", 23, {3, 7}, .lower = lower_attention},
    {"TensorScatter", 24, {2, 3}, .lower = lower_tensor_scatter},
    {0},
};
