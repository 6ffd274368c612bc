/* The device memory that a trainer needs, and its limit. */
#ifndef TW_TRAIN_MEMORY_H
#define TW_TRAIN_MEMORY_H

#include "core/train/trainer.h"

/* In bytes. Sums stop at INT64_MAX. */
typedef struct tw_memory_need {
    int64_t variables, constants, arenas, total;
} tw_memory_need;

/* Notes that the step of the latest request is going to run. With accumulation, plans the rest of
 * its update and notes that too. */
TW_MUST_USE tw_status tw_memory_expect(tw_trainer *trainer, tw_planned_step *step);
/* What the trainer will hold on a device once the expected steps have run. */
tw_memory_need tw_memory_need_on(const tw_trainer *trainer, size_t device);
/* Expects the step, and gives TW_OUT_OF_MEMORY if the need then exceeds the memory-limit option.
 * After that no step is expected, so that smaller ones can still run. */
TW_MUST_USE tw_status tw_memory_check_limit(tw_trainer *trainer, tw_planned_step *step);

#endif
