/* What a checkpoint's manifest says about a trainer: its model, counters and settings. */
#ifndef TW_TRAIN_TRAINING_RECORD_H
#define TW_TRAIN_TRAINING_RECORD_H

#include <jansson.h>

#include "core/train/trainer.h"

/* The caller releases the record. */
TW_MUST_USE tw_status tw_training_record_create(const tw_trainer *trainer, json_t **out_record);

/* Fails for another model's or another optimizer's record, and warns of each changed setting that
 * alters the result. Gives the counters to go on with. path names the checkpoint. */
TW_MUST_USE tw_status tw_training_record_accept(const tw_trainer *trainer, json_t *record,
                                                const char *path, tw_counters *out_counters);

/* Belongs to the record. NULL if it has none. */
const char *tw_training_record_csv_schema(const json_t *record);

#endif
