#include "attention/problem.h"

#include "kernels.h"
#include "walk.h"

/* Counted from the first of attention's own inputs. */
enum {
    QUERIES,
    KEYS,
    VALUES,
    RANDOM_KEY,
    MASK,
};

/* In the units of tw_cpu_work_plan. */
enum {
    SOFTMAX_COST = 8,
    MULTIPLICATIONS_PER_UNIT = 8,
};

/* Up to this many keys, a tall block wastes much of its work above a causal diagonal. */
enum {
    FEW_KEYS = 512
};

bool tw_attention_supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count; i++) {
        if (tw_cpu_count(&node->inputs[i]) == 0)
            return tw_cpu_decline(out_reason, "input %zu of %s is empty", i, node->op);
    }
    return tw_cpu_supports_up_to_f32(device, node, out_reason);
}

/* It must not depend on the threads, since it decides the order of the gradient's sums. */
static int64_t choose_block_rows(const tw_attention_problem *problem, bool is_causal)
{
    if (problem->queries <= TW_ATTENTION_MAX_BLOCK_ROWS)
        return problem->queries;
    bool mask_varies =
        problem->has_mask && problem->mask.layout.strides[TW_ATTENTION_ROW_AXIS] != 0;
    bool may_have_diagonal = is_causal || mask_varies;
    return may_have_diagonal && problem->keys <= FEW_KEYS ? TW_ATTENTION_MAX_BLOCK_ROWS / 2
                                                          : TW_ATTENTION_MAX_BLOCK_ROWS;
}

tw_attention_problem tw_attention_problem_of(const tw_device *device, const tw_node_view *node,
                                             size_t first)
{
    const tw_attention_attributes *attributes = node->attributes;
    const int64_t *q = node->inputs[first + QUERIES].dims, *v = node->inputs[first + VALUES].dims;
    tw_attention_problem problem = {
        .vectors = tw_cpu_vectors_of(device),
        .products = tw_cpu_products_of(device),
        .loops = TW_CPU_TABLE_OF(device, tw_attention_loops),
        .q = tw_attention_operand_at(device, node, first + QUERIES),
        .k = tw_attention_operand_at(device, node, first + KEYS),
        .v = tw_attention_operand_at(device, node, first + VALUES),
        .has_mask = node->input_count > first + MASK,
        .random_key = first + RANDOM_KEY,
        .heads = q[TW_ATTENTION_BATCH_AXIS] * q[TW_ATTENTION_HEAD_AXIS],
        .groups = v[TW_ATTENTION_BATCH_AXIS] * v[TW_ATTENTION_HEAD_AXIS],
        .group_size = q[TW_ATTENTION_HEAD_AXIS] / v[TW_ATTENTION_HEAD_AXIS],
        .queries = q[TW_ATTENTION_ROW_AXIS],
        .keys = v[TW_ATTENTION_ROW_AXIS],
        .key_size = q[TW_ATTENTION_COLUMN_AXIS],
        .value_size = v[TW_ATTENTION_COLUMN_AXIS],
        .scale = (float)attributes->scale,
        .has_dropout = attributes->dropout.ratio != 0,
        .ratio = (float)attributes->dropout.ratio,
        .gain = (float)(1 / (1 - attributes->dropout.ratio)),
        .stream = attributes->dropout.stream,
    };
    if (problem.has_mask)
        problem.mask = tw_attention_operand_at(device, node, first + MASK);

    /* Offsets beyond these bounds hide the same keys, and could overflow. */
    int64_t offset = attributes->causal ? attributes->causal_offset : INT64_MAX;
    problem.causal_offset = tw_cpu_max(tw_cpu_min(offset, problem.keys), -problem.queries);

    problem.block_rows = choose_block_rows(&problem, attributes->causal);
    problem.blocks = tw_cpu_pieces(problem.queries, problem.block_rows);
    return problem;
}

tw_attention_block tw_attention_block_at(const tw_attention_problem *problem, int64_t head,
                                         int64_t index)
{
    int64_t begin = index * problem->block_rows;
    int64_t end = tw_cpu_min(begin + problem->block_rows, problem->queries);
    int64_t keys = tw_attention_visible_count(problem, end - 1, (tw_cpu_range){0, problem->keys});
    return (tw_attention_block){head, index, .queries = {begin, end}, .keys = {0, keys}};
}

int64_t tw_attention_cost(const tw_attention_problem *problem, int64_t scores)
{
    int64_t multiplications = problem->key_size + problem->value_size;
    return scores * (SOFTMAX_COST + multiplications / MULTIPLICATIONS_PER_UNIT);
}
