/* Text files in UTF-16 or UTF-32, as Windows programs save them. */
#ifndef TW_DATA_WIDE_TEXT_H
#define TW_DATA_WIDE_TEXT_H

#include "core/base/file.h"
#include "core/data/spool.h"

/* If *text starts with the byte-order mark of such an encoding, points it to a copy in UTF-8, which
 * keeps the mark and lies in *out_copy. Otherwise that is zeroed. The caller releases it. Errors
 * are TW_INVALID_DATA, and name the line but not the file. */
TW_MUST_USE tw_status tw_wide_text_decode(tw_context *context, tw_mapping *text,
                                          tw_bytes *out_copy);

#endif
