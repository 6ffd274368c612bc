/* Text as JSON. */
#ifndef TW_BASE_JSON_H
#define TW_BASE_JSON_H

#include <jansson.h>

#include "core/base/context.h"

/* Names and paths need not be valid UTF-8; bytes that are not become the four characters \xNN.
 * NULL text gives JSON's null. Returns NULL when memory runs out. */
json_t *tw_json_text(tw_context *context, const char *text);

#endif
