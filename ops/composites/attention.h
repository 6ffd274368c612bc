/* The steps of attention's decomposition, for variants that the composite cannot express. Operands
 * are as for TW_OP_ATTENTION, and their shapes must have been checked. */
#ifndef TW_OPS_COMPOSITES_ATTENTION_H
#define TW_OPS_COMPOSITES_ATTENTION_H

#include "ops/ops.h"

/* [B, H, Sq, Sk], before any mask. */
tw_value *tw_attention_scores(tw_value *q, tw_value *k, double scale);
/* Makes a score -infinity where its key is more than offset past its query. */
tw_value *tw_attention_hide_future(tw_value *scores, int64_t offset);
/* False where a score is -infinity. */
tw_value *tw_attention_is_visible(tw_value *scores);
/* [B, H, Sq, 1]: false for the rows that are masked entirely. */
tw_value *tw_attention_live_rows(tw_value *scores);
/* rows [B, H, Sq, N] times shared [B, G, N, M], where G divides H. */
tw_value *tw_attention_product(tw_value *rows, tw_value *shared);

#endif
