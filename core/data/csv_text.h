/* A cell's bytes as the text that its author saw. */
#ifndef TW_DATA_CSV_TEXT_H
#define TW_DATA_CSV_TEXT_H

#include <iconv.h>

#include "core/base/status.h"

enum {
    TW_CSV_TEXT_GROWTH = 3 /* a byte becomes at most this many */
};

/* Start one zeroed. */
typedef struct tw_csv_decoder {
    iconv_t windows_1252;
    bool has_tried, is_open;
} tw_csv_decoder;

void tw_csv_decoder_close(tw_csv_decoder *decoder);

/* Writes the cell in UTF-8, terminated, with plain spaces for no-break ones and none around it. A
 * cell that is not UTF-8 is taken as Windows-1252. Returns the length. */
size_t tw_csv_decode(tw_csv_decoder *decoder, const char *cell, size_t length, char *target);

#endif
