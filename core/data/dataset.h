/* Finding a data set's arrays. They last as long as the data set. */
#ifndef TW_DATA_DATASET_H
#define TW_DATA_DATASET_H

#include "core/data/array.h"

/* Both return NULL where there is no such array. Arrays are numbered in the order of adding. */
const tw_array *tw_dataset_at(const tw_dataset *dataset, size_t index);
const tw_array *tw_dataset_find(const tw_dataset *dataset, const char *name);

#endif
