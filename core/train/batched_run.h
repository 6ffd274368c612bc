/* Forward passes over data that is too large for one. */
#ifndef TW_TRAIN_BATCHED_RUN_H
#define TW_TRAIN_BATCHED_RUN_H

#include "core/train/trainer.h"

/* Runs the loader's examples in batches of run-batch-size, and joins each output along axis 0. The
 * elements are spooled, and last until the next such run or tw_batched_run_release. */
TW_MUST_USE tw_status tw_batched_run(tw_trainer *trainer, tw_loader *loader,
                                     const tw_batch **out_outputs);
void tw_batched_run_release(tw_trainer *trainer);

#endif
