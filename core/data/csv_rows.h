/* The rows of a CSV file, one at a time, as text. Errors name the line but not the file. */
#ifndef TW_DATA_CSV_ROWS_H
#define TW_DATA_CSV_ROWS_H

#include <csv.h>

#include "core/base/arena.h"
#include "core/base/file.h"
#include "core/data/csv_text.h"

typedef struct tw_csv_rows {
    /* The latest row. */
    size_t count;  /* of its cells; 0 after the last row */
    size_t extent; /* the same without empty cells at its end */
    int64_t line;  /* where it starts, from 1 */

    tw_arena arena;
    const tw_mapping *file;
    size_t position, evicted;
    int64_t next_line;
    struct csv_parser parser;
    tw_csv_decoder decoder;
    TW_VECTOR(char) text;
    TW_VECTOR(size_t) starts; /* of each cell in text */
    bool row_ended, failed;
} tw_csv_rows;

/* Borrows file. Only strict rows fail on misplaced quotes. */
void tw_csv_rows_open(tw_csv_rows *rows, tw_context *context, const tw_mapping *file,
                      char delimiter, bool is_strict);
void tw_csv_rows_close(tw_csv_rows *rows);

/* Moves on to the next row that has something in it. */
TW_MUST_USE tw_status tw_csv_rows_next(tw_csv_rows *rows);

/* In UTF-8 and without surrounding spaces; "" past the row's end. Lasts until the next row. */
const char *tw_csv_cell(const tw_csv_rows *rows, size_t column);

#endif
