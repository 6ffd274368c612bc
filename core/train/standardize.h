/* Standardising a model's input, with nodes that are part of the model. Their mean and deviation
 * are statistics, which carry TW_STANDARDIZATION_KEY. */
#ifndef TW_TRAIN_STANDARDIZE_H
#define TW_TRAIN_STANDARDIZE_H

#include "core/train/trainer.h"

bool tw_model_standardizes(const tw_model *model);

/* Before the parameters are chosen: if the trainer's model does not standardise yet, replaces it by
 * one that does, with a mean of 0 and a deviation of 1. */
TW_MUST_USE tw_status tw_standardize_model(tw_trainer *trainer);

/* Sets the statistics of those nodes from the training data, unless they have been measured or
 * loaded. */
TW_MUST_USE tw_status tw_standardize_measure(tw_trainer *trainer, tw_loader *training);

#endif
