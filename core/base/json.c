#include "core/base/json.h"

#include <string.h>

#include "core/base/utf8.h"

json_t *tw_json_text(tw_context *context, const char *text)
{
    if (!text)
        return json_null();
    if (tw_utf8_is_valid(text, strlen(text)))
        return json_string(text);

    tw_arena arena = {.context = context};
    tw_text escaped = {.arena = &arena};
    tw_text_append_escaped(&escaped, text, TW_ESCAPE_INVALID);
    json_t *string = escaped.failed ? NULL : json_string(tw_text_get(&escaped));
    tw_arena_release(&arena);
    return string;
}
