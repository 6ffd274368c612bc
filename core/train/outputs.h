/* The files that tw_trainer_fit writes. */
#ifndef TW_TRAIN_OUTPUTS_H
#define TW_TRAIN_OUTPUTS_H

#include "core/train/trainer.h"

/* Fails if one cannot be written, or would replace another or a file that training reads. A model
 * or weights may replace their own source. test_data may be NULL. */
TW_MUST_USE tw_status tw_check_outputs(const tw_trainer *trainer, const tw_dataset *train_data,
                                       const tw_dataset *test_data);

#endif
