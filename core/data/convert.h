/* Converting examples from an array's element type to the one that the model takes. */
#ifndef TW_DATA_CONVERT_H
#define TW_DATA_CONVERT_H

#include "core/data/normalization.h"

typedef struct tw_conversion tw_conversion;

struct tw_conversion {
    tw_dtype from, to;
    /* Converts one example of count elements. Only target has to be aligned. */
    void (*run)(const tw_conversion *conversion, const unsigned char *source, void *target,
                int64_t count);
    /* Where bytes are normalised: for each channel, the result for every byte. Otherwise NULL. */
    const void *tables;
    int64_t table_count;
};

typedef struct tw_conversion_request {
    tw_dtype from, to;
    bool is_label; /* see tw_feed */
    tw_normalization normalization;
    int64_t channel_count; /* an example is this many equal parts, one after another */
} tw_conversion_request;

/* Fails if the conversion is more likely a mistake than meant. Errors do not name the array. */
TW_MUST_USE tw_status tw_conversion_choose(tw_arena *arena, const tw_conversion_request *request,
                                           tw_conversion *out_conversion);

/* Whether some integers of the old type do not fit the new one. */
bool tw_conversion_narrows(const tw_conversion *conversion);
/* Fails, naming the example, if any of its count integers does not fit the new type. */
TW_MUST_USE tw_status tw_conversion_check_range(const tw_conversion *conversion, const void *source,
                                                int64_t count, int64_t example);

#endif
