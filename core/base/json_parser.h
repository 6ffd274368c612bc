/* Parsing JSON with jansson, in a way that survives running out of memory. */
#ifndef TW_BASE_JSON_PARSER_H
#define TW_BASE_JSON_PARSER_H

#include <jansson.h>

#include "core/base/status.h"

/* Like json_loadb with JSON_DECODE_ANY; flags cannot have JSON_DISABLE_EOF_CHECK. Fails only when
 * memory runs out. For text that is not JSON, *out_value is NULL and out_error says why. */
TW_MUST_USE tw_status tw_json_parse(const void *text, size_t size, size_t flags, json_t **out_value,
                                    json_error_t *out_error);

#endif
