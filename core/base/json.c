#include "core/base/json.h"

#include <string.h>

json_t *tw_json_text(tw_context *context, const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;

    size_t length = strlen(text);
    char *ascii = tw_allocate(context, length + 1, 1);
    if (!ascii)
        return NULL;
    for (size_t i = 0; i < length; i++)
        ascii[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
    string = json_string(ascii);
    tw_free(context, ascii);
    return string;
}
