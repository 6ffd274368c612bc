/* A CSV file as an array of features and one of labels. Unlike the other formats, it can be read
 * only once the model and the options are known. docs/csv.md has the rules. */
#ifndef TW_DATA_CSV_H
#define TW_DATA_CSV_H

#include "core/base/file.h"
#include "core/base/tensor.h"
#include "core/data/array.h"
#include "core/data/csv_schema.h"

typedef struct tw_csv_request {
    const char *path;
    const tw_mapping *file;
    const char *feature_columns, *label_column; /* the options' text, or NULL */
    tw_csv_schema known;

    /* Descriptions of what is to be filled. label is NULL if none is needed. */
    const tw_tensor *features, *label;
    bool label_is_class; /* and so may be text */
} tw_csv_request;

typedef struct tw_csv_table {
    tw_array features, label;
    tw_csv_schema schema;
    bool numbered_classes; /* itself, since none were known */
} tw_csv_table;

/* Text has no signature, so the extension decides. */
bool tw_csv_has_extension(const char *path);

/* The table borrows from the request, and lies in arena except for its elements. Errors name the
 * file. */
TW_MUST_USE tw_status tw_csv_read(const tw_csv_request *request, tw_arena *arena,
                                  tw_csv_table *out_table);
/* Gives back the elements. Accepts NULL. */
void tw_csv_table_release(tw_context *context, tw_csv_table *table);

#endif
