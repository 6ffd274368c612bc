/* Chains of reshapes and transposes. A reshape that merges transposed axes costs a copy, which is
 * needless if the chain parts them again. */
#ifndef TW_PATTERNS_REARRANGEMENTS_H
#define TW_PATTERNS_REARRANGEMENTS_H

#include "core/patterns/matcher.h"

/* Builds the value as one reshape and then one transpose, if it ends a longer chain that amounts to
 * those. Otherwise gives the value itself. */
tw_value *tw_shorten_rearrangement(const tw_matcher *matcher, tw_value *value);

#endif
