#include "core/options/pairs.h"

#include <string.h>

tw_status tw_pairs_split(const char *text, tw_arena *arena, tw_pairs *out_pairs)
{
    *out_pairs = (tw_pairs){0};
    char *rest = tw_arena_copy_text(arena, text);
    if (!rest)
        return tw_out_of_memory();
    while (rest) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");
        if (!value || !*value)
            return tw_fail(TW_INVALID_ARGUMENT, "found '%s', expected KEY=VALUE", key);
        tw_pair pair = {key, value};
        if (!TW_APPEND(arena, out_pairs, pair))
            return tw_out_of_memory();
    }
    return NULL;
}
