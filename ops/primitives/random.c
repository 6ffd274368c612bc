/* Uniform random numbers, each of which depends only on the key, the stream and its position. */
#include "ops/primitives/philox.h"
#include "ops/rules.h"

static void infer_random(tw_node *node)
{
    const tw_random_attributes *attributes = node->attributes;
    if (tw_expect_signature(node, 1, sizeof *attributes) &&
        tw_expect_tensor(node, 0, "the key", TW_I64, TW_SCALAR_SHAPE))
        tw_node_add_output(node, TW_F32, TW_SHAPE(attributes->count));
}

static void evaluate_random(const tw_evaluation *evaluation)
{
    const tw_random_attributes *attributes = evaluation->node->attributes;
    uint64_t key = (uint64_t)tw_load_integer(TW_I64, tw_evaluation_input(evaluation, 0).data, 0);
    tw_strided y = tw_evaluation_output(evaluation, 0);

    tw_philox_block block = {0};
    for (int64_t position = 0; position < attributes->count; position++) {
        if (position % TW_PHILOX_WORDS == 0)
            block = tw_philox(key, (uint64_t)position / TW_PHILOX_WORDS, attributes->stream);
        uint32_t top_bits = block.words[position % TW_PHILOX_WORDS] >> 8;
        tw_strided_store(y, &position, (tw_scalar){.real = top_bits * 0x1p-24});
    }
}

const tw_op tw_op_random = {
    .name = TW_OP_RANDOM,
    .level = TW_PRIMITIVE,
    .infer = infer_random,
    .evaluate = evaluate_random,
    .describe = tw_describe_random,
};

tw_value *tw_random(tw_value *key, uint64_t stream, tw_shape shape)
{
    if (!tw_expect_valid_shape(key->graph, shape))
        return tw_placeholder(key->graph);
    tw_random_attributes attributes = {.count = tw_shape_count(shape), .stream = stream};
    tw_value *flat =
        tw_graph_apply_one(key->graph, &tw_op_random, &key, 1, &attributes, sizeof attributes);
    return tw_reshape(flat, shape);
}
