/* Which of a loader's feeds a data set's CSV file fills. */
#ifndef TW_DATA_CSV_FEEDS_H
#define TW_DATA_CSV_FEEDS_H

#include "core/data/csv.h"
#include "core/data/loader.h"

/* Reads the data set's CSV file for the feeds that have no array. Gives NULL if it has none. The
 * table lies in arena, and needs tw_csv_table_release. */
TW_MUST_USE tw_status tw_csv_feeds_read(tw_arena *arena, const tw_dataset *dataset,
                                        const tw_loader_config *config, tw_csv_table **out_table);

/* The array of this name in the table, which may be NULL, or else in the data set; or NULL. */
const tw_array *tw_csv_feeds_find(const tw_csv_table *table, const tw_dataset *dataset,
                                  const char *name);

/* Whether an input of the model, by its name, takes labels for a loss in the model. */
bool tw_is_label_name(const char *name);

#endif
