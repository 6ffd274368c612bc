/* Turning a token file into the arrays that a language model and its loss take. */
#ifndef TW_TRAIN_TOKEN_DATA_H
#define TW_TRAIN_TOKEN_DATA_H

#include "core/data/tokens.h"
#include "core/train/trainer.h"

/* For a data set that has a token file. Gives one that has in its place the file's windows, their
 * labels and the inputs that the model needs beside them, and keeps data alive. Checks the
 * tokens against the model's embedding, and says in a notice what was done. */
TW_MUST_USE tw_status tw_token_data_create(const tw_trainer *trainer, const tw_dataset *data,
                                           tw_dataset **out_windows);
/* Checks the tokens against the classes of a loss that gets them as labels. */
TW_MUST_USE tw_status tw_token_data_check_classes(const tw_trainer *trainer, const tw_dataset *data,
                                                  int64_t class_count);

#endif
