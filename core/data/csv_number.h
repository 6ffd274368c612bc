/* Numbers in a CSV file's cells, with a decimal point or comma, whatever the locale. */
#ifndef TW_DATA_CSV_NUMBER_H
#define TW_DATA_CSV_NUMBER_H

#include <locale.h>

#include "core/base/status.h"

enum {
    TW_CSV_NUMBER_BYTES = 512 /* holds the largest double, written without an exponent */
};

/* What the numbers so far say of their file. Set the first field and zero the rest. */
typedef struct tw_csv_numbers {
    locale_t plain; /* the C locale */
    char mark;      /* '.', ',' or 0 until a number has had one */
    bool mark_is_certain;
    int64_t first_line; /* of the first number with the mark */
    char first_text[TW_CSV_NUMBER_BYTES];
} tw_csv_numbers;

bool tw_csv_is_number(const char *cell);
/* Whether the cell is empty, or says as much, like "NA". */
bool tw_csv_is_missing(const char *cell);

/* Fails unless the cell is a number with the same decimal mark as those before it. Errors do not
 * say where the cell is. */
TW_MUST_USE tw_status tw_csv_number_read(tw_csv_numbers *numbers, const char *cell, int64_t line,
                                         double *out_number);
/* After the last number: fails if the mark may just as well separate thousands. */
TW_MUST_USE tw_status tw_csv_numbers_check(const tw_csv_numbers *numbers, char delimiter);

#endif
