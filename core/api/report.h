/* What the JSON reports share. */
#ifndef TW_API_REPORT_H
#define TW_API_REPORT_H

#include "core/base/json.h"

/* Appends item, which it consumes. If either is NULL, or memory runs out, *array becomes NULL. So
 * a failure anywhere reaches the root, since json_pack refuses NULL too. */
void tw_json_append(json_t **array, json_t *item);

/* Consumes root. NULL stands for having run out of memory. */
TW_MUST_USE tw_status tw_report_create(tw_context *context, json_t *root, tw_report **out_report);

#endif
