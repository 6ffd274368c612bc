/* The micro-batches to train on. */
#ifndef BERT_BATCHES_H
#define BERT_BATCHES_H

#include <trainwright/trainwright.h>

#include "flags.h"

/* A folder of records, under the names that the model and its losses use. */
tw_dataset *load_records(tw_context *context, const char *folder);

typedef struct batch_source {
    int64_t batch_size;

    /* In train mode, the samples in order and over again. */
    tw_loader *loader;
    int64_t *samples;
    int64_t next_sample;

    /* In perf mode, one batch of ones. */
    tw_batch *constant;
    int64_t *ones;
} batch_source;

batch_source open_batches(tw_context *context, const tw_trainer *trainer, const bert_flags *flags);
void close_batches(batch_source *source);

/* The batch lasts until the next call. */
const tw_batch *next_batch(batch_source *source);

#endif
