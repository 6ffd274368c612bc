#include "batches.h"

#include <inttypes.h>
#include <stdlib.h>

#include "errors.h"

tw_dataset *load_records(tw_context *context, const char *folder)
{
    tw_dataset *data;
    check(tw_dataset_create(context, &data));
    check(tw_dataset_add(data, folder));
    check(tw_dataset_rename(data, "input_ids", "input1"));
    check(tw_dataset_rename(data, "segment_ids", "input2"));
    check(tw_dataset_rename(data, "input_mask", "input3"));
    check(tw_dataset_rename(data, "next_sentence_label", "next_sentence_labels"));
    return data;
}

/* With zeros, every token would be masked out and every label ignored. */
static void make_constant(batch_source *source, tw_context *context, const bert_flags *flags)
{
    const int64_t tokens[] = {source->batch_size, flags->max_seq_length};
    const int64_t predictions[] = {source->batch_size, flags->max_predictions_per_seq};
    int64_t longest = tokens[1] > predictions[1] ? tokens[1] : predictions[1];
    if (longest > INT64_MAX / source->batch_size)
        fail(EXIT_BAD_INPUT, "a batch of %" PRId64 " by %" PRId64 " tokens is too large",
             source->batch_size, longest);

    size_t count = (size_t)(source->batch_size * longest);
    int64_t *ones = allocate(count, sizeof *ones);
    for (size_t i = 0; i < count; i++)
        ones[i] = 1;
    source->ones = ones;

    check(tw_batch_create(context, &source->constant));
    check(tw_batch_set(source->constant, "input1", TW_I64, 2, tokens, ones));
    check(tw_batch_set(source->constant, "input2", TW_I64, 2, tokens, ones));
    check(tw_batch_set(source->constant, "input3", TW_I64, 2, tokens, ones));
    check(tw_batch_set(source->constant, "masked_lm_positions", TW_I64, 2, predictions, ones));
    check(tw_batch_set(source->constant, "masked_lm_ids", TW_I64, 2, predictions, ones));
    check(tw_batch_set(source->constant, "next_sentence_labels", TW_I64, 1, tokens, ones));
}

batch_source open_batches(tw_context *context, const tw_trainer *trainer, const bert_flags *flags)
{
    batch_source source = {.batch_size = flags->train_batch_size};
    if (flags->mode == MODE_PERF) {
        make_constant(&source, context, flags);
        return source;
    }
    tw_dataset *data = load_records(context, flags->train_data_dir);
    check(tw_trainer_create_loader(trainer, data, &source.loader));
    tw_dataset_destroy(data);
    source.samples = allocate((size_t)source.batch_size, sizeof *source.samples);
    return source;
}

void close_batches(batch_source *source)
{
    tw_loader_destroy(source->loader);
    free(source->samples);
    tw_batch_destroy(source->constant);
    free(source->ones);
}

const tw_batch *next_batch(batch_source *source)
{
    if (source->constant)
        return source->constant;
    for (int64_t i = 0; i < source->batch_size; i++) {
        source->samples[i] = source->next_sample;
        source->next_sample = (source->next_sample + 1) % tw_loader_example_count(source->loader);
    }
    const tw_batch *batch;
    check(tw_loader_gather(source->loader, source->samples, source->batch_size, &batch));
    return batch;
}
