/* What a trainer remembers of its training data's CSV file: the columns and the classes. */
#ifndef TW_TRAIN_CSV_DATA_H
#define TW_TRAIN_CSV_DATA_H

#include "core/train/feeder.h"

/* As JSON, or NULL if there is none. */
const char *tw_csv_data_schema(const tw_trainer *trainer);
/* Makes a copy of json the trainer's schema. NULL changes nothing. */
TW_MUST_USE tw_status tw_csv_data_adopt(tw_trainer *trainer, const char *json);

/* Borrows from the trainer. */
tw_csv_options tw_csv_data_options(const tw_trainer *trainer);

/* Makes later files, and the saved model, follow the training data. */
TW_MUST_USE tw_status tw_csv_data_remember(const tw_feeder *training);

/* Fails if the file numbered more classes than the model has, or if test data numbered fewer, which
 * may have shifted them. */
TW_MUST_USE tw_status tw_csv_data_check_classes(const tw_feeder *feeder, int64_t class_count);

#endif
