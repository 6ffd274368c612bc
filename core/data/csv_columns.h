/* Choosing the columns of a CSV file that are features, and the one that is the label. */
#ifndef TW_DATA_CSV_COLUMNS_H
#define TW_DATA_CSV_COLUMNS_H

#include "core/data/csv.h"
#include "core/data/csv_layout.h"

typedef struct tw_csv_columns {
    TW_VECTOR(size_t) features;
    size_t label; /* or TW_NO_COLUMN */
} tw_csv_columns;

/* The names by which the request knows columns, in arena. */
TW_MUST_USE tw_status tw_csv_columns_expect(const tw_csv_request *request, tw_arena *arena,
                                            tw_text_list *out_names);

/* Follows the request's options, or else what is known of the training data, or else the defaults.
 * The result lies in arena. Errors do not name the file. */
TW_MUST_USE tw_status tw_csv_columns_choose(const tw_csv_request *request,
                                            const tw_csv_layout *layout, tw_arena *arena,
                                            tw_csv_columns *out_columns);

#endif
