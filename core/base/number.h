/* Numbers in text, read the same way in every locale. The text must hold nothing else. */
#ifndef TW_BASE_NUMBER_H
#define TW_BASE_NUMBER_H

#include "core/base/status.h"

TW_MUST_USE tw_status tw_parse_integer(const char *text, int64_t *out_integer);
/* Refuses NaN and the infinities. */
TW_MUST_USE tw_status tw_parse_real(const char *text, double *out_real);

#endif
