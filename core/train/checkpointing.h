/* The training loop's checkpoints. Without the checkpoint-dir option, there are none. */
#ifndef TW_TRAIN_CHECKPOINTING_H
#define TW_TRAIN_CHECKPOINTING_H

#include "core/checkpoint/series.h"
#include "core/train/trainer.h"

/* Before the data is bound: opens the series, and if it is to be resumed takes its CSV schema.
 * Close it even after a failure. */
TW_MUST_USE tw_status tw_checkpointing_open(tw_trainer *trainer, tw_series *series);
/* Once the data is bound: resumes if the options say so. */
TW_MUST_USE tw_status tw_checkpointing_start(tw_trainer *trainer, tw_series *series);

/* Whether the latest update is one of those that checkpoint-every asks for. */
bool tw_checkpointing_is_due(const tw_trainer *trainer);
/* Needs checkpoint-dir. Saves the latest update, unless the series has it already. */
TW_MUST_USE tw_status tw_checkpointing_save(tw_trainer *trainer, tw_series *series);

#endif
