/* The device memory that a trainer needs, and its limit. */
#ifndef TW_TRAIN_MEMORY_H
#define TW_TRAIN_MEMORY_H

#include "core/train/trainer.h"

/* The most plans that one update runs: counting labels, a micro-batch, and the update itself. */
#define TW_MOST_PLANS_AHEAD 3

typedef struct tw_plans_ahead {
    const tw_plan *items[TW_MOST_PLANS_AHEAD];
    size_t count;
} tw_plans_ahead;

/* In bytes. Sums stop at INT64_MAX. */
typedef struct tw_memory_need {
    int64_t variables, constants, arenas, total;
} tw_memory_need;

/* Lists the plan of the latest request, and with accumulation plans the rest of its update too. */
TW_MUST_USE tw_status tw_plans_ahead_list(tw_trainer *trainer, const tw_planned_step *step,
                                          tw_plans_ahead *out_plans);
/* What the trainer will hold on a device once these plans have run. */
tw_memory_need tw_memory_need_on(const tw_trainer *trainer, const tw_plans_ahead *plans,
                                 size_t device);
/* TW_OUT_OF_MEMORY if the step of the latest request would exceed the memory-limit option. */
TW_MUST_USE tw_status tw_memory_check_limit(tw_trainer *trainer, const tw_planned_step *step);

#endif
