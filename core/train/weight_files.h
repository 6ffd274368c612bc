/* A trainer's weights, matched by name with the tensors of files. */
#ifndef TW_TRAIN_WEIGHT_FILES_H
#define TW_TRAIN_WEIGHT_FILES_H

#include "core/checkpoint/variable_file.h"
#include "core/train/trainer.h"

bool tw_weight_is_frozen(const tw_weight *weight);
/* The stored weight of this name, or NULL. */
tw_weight *tw_weights_find_stored(const tw_weights *weights, const char *name);

/* What a file of the trainer's weights says about its input. The caller releases it. NULL when
 * memory runs out. */
json_t *tw_weight_file_metadata(const tw_trainer *trainer);
/* Whether the file's weights expect an input that is standardised with statistics in it. */
bool tw_weight_file_standardizes(const tw_data_file *file);
/* Changes nothing unless the file fits. */
TW_MUST_USE tw_status tw_weight_file_load(tw_trainer *trainer, tw_data_file *file);

/* Fails if the weights are lost or partly loaded. */
TW_MUST_USE tw_status tw_trainer_require_whole_weights(const tw_trainer *trainer);
/* Fails while gradients or announcements await their update. */
TW_MUST_USE tw_status tw_trainer_require_between_updates(const tw_trainer *trainer);

#endif
