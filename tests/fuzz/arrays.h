/* What the targets for files of arrays do with a file. */
#ifndef TW_TESTS_FUZZ_ARRAYS_H
#define TW_TESTS_FUZZ_ARRAYS_H

#include "core/data/dataset.h"
#include "tests/fuzz/fuzz.h"

/* Opens a file or folder as a data set, under name unless that is NULL. An error must name path. */
TW_MUST_USE tw_status tw_fuzz_open_data(const tw_fuzz_input *input, const char *name,
                                        const char *path, tw_dataset **out_dataset);

/* Reads every element of the arrays, and then fits, converts and batches them. */
void tw_fuzz_use_data(const tw_fuzz_input *input, const tw_dataset *dataset);

/* Checks that path gives the same arrays as dataset has, or fails if dataset is NULL. */
void tw_fuzz_expect_same_data(const tw_fuzz_input *input, const tw_dataset *dataset,
                              const char *name, const char *path);

#endif
