/* Attention, as dropout(softmax(q * transpose(k), scaled and masked)) * v, where nothing between
 * the two products has another use. The anchor is the first product. */
#include <math.h>

#include "core/patterns/attention_mask.h"
#include "core/patterns/catalog.h"
#include "core/patterns/rearrangements.h"

/* What comes after the softmax. */
typedef struct weighting {
    bool is_guarded;        /* NaN probabilities become 0 */
    const tw_node *dropout; /* or NULL */
    const tw_node *product;
} weighting;

/* ---- Recognising ---- */

/* A softmax between two plain matrices is a gate over few classes rather than an attention. */
static bool is_softmax_of_stack(const tw_node *node)
{
    return tw_applies(node, &tw_op_softmax) && node->outputs[0]->shape.rank > 2 &&
           !((const tw_softmax_attributes *)node->attributes)->logarithm;
}

/* The value of select(p != p, 0, p), if that is all that uses p. Otherwise NULL. */
static tw_value *after_nan_guard(const tw_matcher *matcher, const tw_value *p)
{
    if (tw_use_count(matcher, p) != 3 || !tw_first_use(matcher, p))
        return NULL;
    const tw_node *equal = tw_first_use(matcher, p)->node;
    if (!tw_computes(equal, TW_EW_EQUAL) || equal->inputs[0] != equal->inputs[1])
        return NULL;
    const tw_node *is_nan = tw_sole_user(matcher, equal->outputs[0]);
    if (!tw_computes(is_nan, TW_EW_NOT))
        return NULL;
    const tw_node *select = tw_sole_user(matcher, is_nan->outputs[0]);
    bool is_guard = tw_computes(select, TW_EW_SELECT) && tw_is_exactly(select->inputs[1], 0) &&
                    select->inputs[2] == p;
    return is_guard ? select->outputs[0] : NULL;
}

static bool follow_probabilities(const tw_matcher *matcher, tw_value *p, weighting *out_found)
{
    tw_value *guarded = after_nan_guard(matcher, p);
    *out_found = (weighting){.is_guarded = guarded != NULL};
    if (guarded)
        p = guarded;
    for (;;) {
        const tw_node *user = tw_sole_user(matcher, p);
        if (tw_applies(user, &tw_op_matmul)) {
            out_found->product = user;
            return user->inputs[0] == p;
        }
        if (tw_applies(user, &tw_op_dropout) && !out_found->dropout)
            out_found->dropout = user;
        else if (!tw_keeps_matrices(user) && !tw_changes_precision(user))
            return false;
        p = user->outputs[0];
    }
}

/* ---- Building ---- */

/* [B, H], from the step at which the scores have the most axes, since masks are shaped for it. */
static tw_shape batch_and_heads(const tw_score_chain *chain)
{
    tw_shape fullest = chain->scores[0]->shape;
    for (size_t i = 1; i < chain->length; i++)
        if (chain->scores[i]->shape.rank > fullest.rank)
            fullest = chain->scores[i]->shape;
    int heads = fullest.rank - 3;
    return TW_SHAPE(tw_shape_count_between(fullest, 0, heads), fullest.dims[heads]);
}

/* Moves a constant factor of the operand, if it has one, into scale. */
static tw_value *unscaled(const tw_matcher *matcher, tw_value *operand, double *scale)
{
    double factor;
    tw_value *x = tw_scaled_input(operand->producer, &factor);
    if (!x || tw_use_count(matcher, operand) != 1 || !(factor > 0) || !isfinite(factor))
        return operand;
    *scale *= factor;
    return x;
}

static tw_value *as_heads(tw_value *stack, tw_shape leading)
{
    if (tw_graph_failed(stack->graph))
        return stack;
    const int64_t *matrix = &stack->shape.dims[stack->shape.rank - 2];
    return tw_reshape(stack, TW_SHAPE(leading.dims[0], leading.dims[1], matrix[0], matrix[1]));
}

/* The [B, G, 1, S, D] of heads [B, H, S, D] that repeat each of those in turn, or NULL. */
static tw_value *groups_of(const tw_value *heads)
{
    const tw_node *reshape = tw_producer_if(heads, &tw_op_reshape);
    if (!reshape || reshape->inputs[0]->shape.rank != 5)
        return NULL;
    tw_value *repeated = reshape->inputs[0];
    const int64_t *dims = heads->shape.dims;
    tw_shape expected = TW_SHAPE(dims[0], repeated->shape.dims[1], 1, dims[2], dims[3]);
    tw_value *groups = tw_before_broadcasts(repeated);
    bool is_grouped = tw_shape_equal(groups->shape, expected) &&
                      tw_shape_equal(tw_shape_resize(repeated->shape, 2, 1), expected);
    return is_grouped ? groups : NULL;
}

static void share_repeated_heads(tw_attention_inputs *inputs)
{
    tw_value *k = groups_of(inputs->k);
    tw_value *v = groups_of(inputs->v);
    if (k && v && k->shape.dims[1] == v->shape.dims[1]) {
        inputs->k = tw_squeeze(k, 2);
        inputs->v = tw_squeeze(v, 2);
    }
}

static tw_value *build(const tw_matcher *matcher, const tw_score_chain *chain,
                       const weighting *found)
{
    tw_attention_attributes attributes = {.scale = 1};
    const tw_node *product = chain->scores[0]->producer;
    tw_value *q = unscaled(matcher, product->inputs[0], &attributes.scale);
    tw_value *columns = unscaled(matcher, product->inputs[1], &attributes.scale);
    int last = columns->shape.rank - 1;
    tw_value *k = tw_swap_axes(tw_shorten_rearrangement(matcher, columns), last - 1, last);

    tw_shape leading = batch_and_heads(chain);
    tw_attention_inputs inputs = {0};
    inputs.q = as_heads(q, leading);
    inputs.k = as_heads(k, leading);
    inputs.v = as_heads(found->product->inputs[1], leading);
    if (tw_graph_failed(q->graph))
        return tw_placeholder(q->graph);
    share_repeated_heads(&inputs);
    tw_build_mask(chain, found->is_guarded, &inputs, &attributes);
    if (found->dropout) {
        inputs.key = found->dropout->inputs[1];
        attributes.dropout = *(const tw_dropout_attributes *)found->dropout->attributes;
    }
    return tw_attention(&inputs, attributes);
}

void tw_match_attention(tw_matcher *matcher, const tw_node *anchor)
{
    tw_score_chain chain;
    if (anchor->op != &tw_op_matmul || !tw_has_floats(anchor->inputs[0]) ||
        !tw_follow_scores(matcher, anchor->outputs[0], &chain))
        return;
    const tw_node *softmax = tw_sole_user(matcher, chain.scores[chain.length - 1]);
    weighting found;
    if (!is_softmax_of_stack(softmax) ||
        !follow_probabilities(matcher, softmax->outputs[0], &found))
        return;
    const tw_value *v = found.product->inputs[1];
    if (!tw_has_floats(v) || v->dtype != anchor->outputs[0]->dtype)
        return;
    tw_value *y = found.product->outputs[0];
    tw_replace(matcher, y, tw_reshape(build(matcher, &chain, &found), y->shape));
}
