/* Batches of a data set for a trainer's steps. */
#ifndef TW_TRAIN_FEEDER_H
#define TW_TRAIN_FEEDER_H

#include "core/data/loader.h"
#include "core/train/trainer.h"

typedef struct tw_feeder {
    tw_trainer *trainer;
    tw_step_kind kind;
    tw_loader *loader;
    int64_t example_count;
    int64_t batch_size;
    bool batch_is_fixed;
    int64_t *order; /* the examples' numbers; at least batch_size of them, for the caller to set */
} tw_feeder;

/* For training or evaluation. Finds what is wrong with the data before any of it is used: plans a
 * whole batch and the short last one, and checks the range of all labels. Close the feeder even
 * after a failure. */
TW_MUST_USE tw_status tw_feeder_open(tw_feeder *feeder, tw_trainer *trainer, tw_step_kind kind,
                                     const tw_dataset *data);
/* Accepts a zeroed struct. */
void tw_feeder_close(tw_feeder *feeder);

/* Measures each example of an evaluation's feeder once. */
TW_MUST_USE tw_status tw_feeder_evaluate(tw_feeder *feeder, tw_metrics *out_metrics);

#endif
