/* What the targets that go on to train share. */
#ifndef TW_TESTS_FUZZ_TRAINING_H
#define TW_TESTS_FUZZ_TRAINING_H

#include "tests/fuzz/fuzz.h"

/* Options for the reference device and cross-entropy, which the caller destroys. */
tw_options *tw_fuzz_create_options(const tw_fuzz_input *input);

/* Fits to the data file at path, and stops after the first update or skip. */
TW_MUST_USE tw_status tw_fuzz_fit_briefly(const tw_fuzz_input *input, tw_trainer *trainer,
                                          const char *path);

#endif
