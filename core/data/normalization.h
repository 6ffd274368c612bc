/* The normalize option: "MEAN,STD", or such a pair for each channel, joined by ':'. */
#ifndef TW_DATA_NORMALIZATION_H
#define TW_DATA_NORMALIZATION_H

#include "core/base/arena.h"

typedef struct tw_channel_statistics {
    double mean, deviation;
} tw_channel_statistics;

typedef struct tw_normalization {
    const tw_channel_statistics *pairs;
    int64_t pair_count;
} tw_normalization;

/* NULL gives the default, "0,1". */
TW_MUST_USE tw_status tw_normalization_parse(tw_arena *arena, const char *text,
                                             tw_normalization *out_normalization);

#endif
