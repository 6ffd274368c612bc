/* The patterns. Each is tried at every live node, its anchor, and replaces what it recognises. */
#ifndef TW_PATTERNS_CATALOG_H
#define TW_PATTERNS_CATALOG_H

#include "core/patterns/match.h"

void tw_match_attention(tw_matcher *matcher, const tw_node *anchor);
void tw_match_gelu(tw_matcher *matcher, const tw_node *anchor);
void tw_match_layer_norm(tw_matcher *matcher, const tw_node *anchor);
void tw_match_rms_norm(tw_matcher *matcher, const tw_node *anchor);
void tw_match_batch_norm_relu(tw_matcher *matcher, const tw_node *anchor);
void tw_match_cross_entropy(tw_matcher *matcher, const tw_node *anchor);
void tw_match_linear_cross_entropy(tw_matcher *matcher, const tw_node *anchor);

void tw_match_unit_factor(tw_matcher *matcher, const tw_node *anchor);
void tw_match_slices(tw_matcher *matcher, const tw_node *anchor);
void tw_match_rearrangement(tw_matcher *matcher, const tw_node *anchor);

#endif
