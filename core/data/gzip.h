/* Reading gzip data, of one member or several. */
#ifndef TW_DATA_GZIP_H
#define TW_DATA_GZIP_H

#include "core/data/reader.h"

bool tw_gzip_recognize(const unsigned char *bytes, size_t size);

/* Borrows bytes. Close the reader unless this fails. */
TW_MUST_USE tw_status tw_gzip_open(tw_context *context, const unsigned char *bytes, size_t size,
                                   tw_reader *out_reader);
void tw_gzip_close(tw_reader *reader);

#endif
