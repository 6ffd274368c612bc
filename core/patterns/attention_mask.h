/* What a model does to attention scores before their softmax, as one scale and one mask. */
#ifndef TW_PATTERNS_ATTENTION_MASK_H
#define TW_PATTERNS_ATTENTION_MASK_H

#include "core/patterns/match.h"

/* The scores after each step, from the product of q and k to the input of the softmax. */
typedef struct tw_score_chain {
    size_t length;
    tw_value *scores[TW_LONGEST_CHAIN];
} tw_score_chain;

/* Whether the node only regroups the leading axes of a stack of matrices. */
bool tw_keeps_matrices(const tw_node *node);

/* Follows the product for as long as it has a sole user that scales, masks, casts or regroups it.
 * False if no scale and mask would mean the same. */
bool tw_follow_scores(const tw_matcher *matcher, tw_value *product, tw_score_chain *out_chain);

/* Sets the mask of inputs, whose q is [B, H, Sq, D] and may be changed, and the scale and causality
 * of attributes. A row that -infinity hides entirely gives NaN, unless it is guarded. */
void tw_build_mask(const tw_score_chain *chain, bool is_guarded, tw_attention_inputs *inputs,
                   tw_attention_attributes *attributes);

#endif
