/* What attention and its gradient have in common: the inputs, and how they are cut up.
 *
 * Both take a block of one head's queries at a time, against all the keys that the block can see.
 * With whole rows of scores at hand, softmax and its gradient need no running corrections, and
 * scratch still grows only linearly with the length. */
#ifndef TW_CPU_ATTENTION_PROBLEM_H
#define TW_CPU_ATTENTION_PROBLEM_H

#include "attention/matrix.h"
#include "products/products.h"
#include "vector/vectors.h"

/* Products take the keys in tiles of this many, which stay in the first-level cache. */
#define TW_ATTENTION_TILE TW_CPU_PRODUCT_COLUMNS
#define TW_ATTENTION_MAX_BLOCK_ROWS 64
/* The numbers that log_sum holds for each query. */
#define TW_ATTENTION_LOG_SUM_TERMS 2

typedef struct tw_attention_problem {
    const tw_cpu_vectors *vectors;
    const tw_cpu_products *products;
    const tw_attention_loops *loops;

    tw_attention_operand q, k, v, mask;
    bool has_mask;
    size_t random_key; /* the index of that input */

    int64_t heads;      /* B * H */
    int64_t groups;     /* B * G */
    int64_t group_size; /* how many heads share their keys and values */
    int64_t queries, keys, key_size, value_size;
    int64_t block_rows, blocks; /* of a head's queries */

    float scale;
    int64_t causal_offset; /* without causality, so large that it hides nothing */

    bool has_dropout;
    float ratio, gain;
    uint64_t stream;
} tw_attention_problem;

/* Some queries of one head, and the keys that they are scored against, which start a strip. */
typedef struct tw_attention_block {
    int64_t head, index;
    tw_cpu_range queries, keys;
} tw_attention_block;

/* Takes f32, f16 and bf16 with any strides, unless an operand is empty. */
bool tw_attention_supports(tw_device *device, const tw_node_view *node, tw_message *out_reason);

/* Attention's own inputs start at first. */
tw_attention_problem tw_attention_problem_of(const tw_device *device, const tw_node_view *node,
                                             size_t first);

/* A block with all the keys that causality leaves it. */
tw_attention_block tw_attention_block_at(const tw_attention_problem *problem, int64_t head,
                                         int64_t index);

/* The cost of so many scores in the forward pass, in the units of tw_cpu_work_plan. */
int64_t tw_attention_cost(const tw_attention_problem *problem, int64_t scores);

static inline int64_t tw_attention_length(tw_cpu_range range)
{
    return range.end - range.begin;
}

/* count, rounded up to whole strips. */
static inline int64_t tw_attention_padded(int64_t count)
{
    return tw_cpu_pieces(count, TW_ATTENTION_STRIP) * TW_ATTENTION_STRIP;
}

/* How many of the keys, from their first, causality leaves to a query. */
static inline int64_t tw_attention_visible_count(const tw_attention_problem *problem, int64_t query,
                                                 tw_cpu_range keys)
{
    return tw_cpu_max(tw_cpu_min(query + problem->causal_offset + 1, keys.end) - keys.begin, 0);
}

/* Orders count items as first, last, second and so on. Where causality makes their costs rise or
 * fall, consecutive tasks then add up to about equal shares. */
static inline int64_t tw_attention_zigzag(int64_t position, int64_t count)
{
    return position % 2 == 0 ? position / 2 : count - 1 - position / 2;
}

#endif
