/* A trainer's weights, matched by name with the tensors of files. */
#ifndef TW_TRAIN_WEIGHT_FILES_H
#define TW_TRAIN_WEIGHT_FILES_H

#include "core/checkpoint/variable_file.h"
#include "core/train/trainer.h"

/* Whether its elements can change and are its own: it is neither constant nor tied. */
bool tw_weight_is_stored(const tw_weight *weight);
bool tw_weight_is_frozen(const tw_weight *weight);
/* The stored weight of this name, or NULL. */
tw_weight *tw_weights_find_stored(const tw_weights *weights, const char *name);

/* Fails while gradients or announcements await their update. */
TW_MUST_USE tw_status tw_trainer_require_between_updates(const tw_trainer *trainer);

#endif
