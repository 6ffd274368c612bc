/* Finding a data set's arrays. They last as long as the data set. */
#ifndef TW_DATA_DATASET_H
#define TW_DATA_DATASET_H

#include "core/data/array.h"

/* Takes a reference, which tw_dataset_destroy gives back. */
tw_dataset *tw_dataset_retain(const tw_dataset *dataset);

struct tw_data_file;

/* A data set without arrays, and its one file, to which the caller adds them. They may borrow from
 * base, which it keeps alive. */
TW_MUST_USE tw_status tw_dataset_derive(tw_context *context, const tw_dataset *base,
                                        tw_dataset **out_dataset, struct tw_data_file **out_file);

/* Both return NULL where there is no such array. Arrays are numbered in the order of adding. */
const tw_array *tw_dataset_at(const tw_dataset *dataset, size_t index);
const tw_array *tw_dataset_find(const tw_dataset *dataset, const char *name);

/* The one CSV file, which has no arrays until a loader reads it; or NULL. */
const struct tw_data_file *tw_dataset_csv(const tw_dataset *dataset);

/* Whether path leads to one of the data set's sources. Both may be NULL. */
bool tw_dataset_has_source(const tw_dataset *dataset, const char *path);

#endif
