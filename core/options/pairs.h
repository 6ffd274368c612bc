/* Option values of the form KEY=VALUE,KEY=VALUE. */
#ifndef TW_OPTIONS_PAIRS_H
#define TW_OPTIONS_PAIRS_H

#include "core/base/arena.h"
#include "core/base/status.h"

typedef struct tw_pair {
    const char *key, *value;
} tw_pair;

typedef TW_VECTOR(tw_pair) tw_pairs;

/* The pairs lie in arena, in their order. A value is not empty, and may hold further = signs. */
TW_MUST_USE tw_status tw_pairs_split(const char *text, tw_arena *arena, tw_pairs *out_pairs);

#endif
