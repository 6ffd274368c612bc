/* How the training data's table was read, so that later ones are read the same way. A saved model
 * keeps it in its metadata, as JSON. */
#ifndef TW_DATA_CSV_SCHEMA_H
#define TW_DATA_CSV_SCHEMA_H

#include "core/base/text.h"

#define TW_CSV_SCHEMA_KEY "trainwright.csv"

/* Zeroed while nothing is known. */
typedef struct tw_csv_schema {
    tw_text_list features; /* the columns' names, in the input's order */
    const char *label;     /* NULL if there was none */
    tw_text_list classes;  /* in the order of their numbers; empty unless the labels were text */
} tw_csv_schema;

/* The results lie in arena. */
TW_MUST_USE tw_status tw_csv_schema_parse(const char *json, tw_arena *arena,
                                          tw_csv_schema *out_schema);
TW_MUST_USE tw_status tw_csv_schema_format(const tw_csv_schema *schema, tw_arena *arena,
                                           const char **out_json);

#endif
