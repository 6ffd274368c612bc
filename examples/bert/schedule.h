/* The learning rate, by the formulas of ONNX Runtime's C++ trainer. They differ from the library's
 * own schedules: they count micro-batches, and only Linear is continuous after the warm-up. */
#ifndef BERT_SCHEDULE_H
#define BERT_SCHEDULE_H

#include "flags.h"

/* micro_batch counts from 1. */
double scheduled_rate(const bert_flags *flags, int64_t micro_batch);

#endif
