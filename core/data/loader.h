/* Batches from a data set, converted to what a model takes. */
#ifndef TW_DATA_LOADER_H
#define TW_DATA_LOADER_H

#include "core/base/context.h"
#include "core/base/tensor.h"

/* One tensor that each batch must have. */
typedef struct tw_feed {
    /* The array of this name is converted to this type, and its examples reshaped to fit. */
    tw_tensor description;
    /* A label's bytes are plain numbers and are not normalised. An array of floats for an integer
     * label is passed on as it is, so that the loss can say what it expects. */
    bool is_label;
} tw_feed;

typedef struct tw_loader_config {
    const tw_feed *feeds;
    size_t feed_count;
    const char *normalize; /* the option's text, or NULL */
} tw_loader_config;

typedef struct tw_loader tw_loader;

/* Checks the text of the normalize option, which may be NULL. */
TW_MUST_USE tw_status tw_normalization_check(const char *text);

/* Matches arrays to feeds. Axis 0 of each counts examples, whatever size the description gives it.
 * Fails, naming the file and the array, if one is missing, does not fit, or differs from the others
 * in length, if an integer is out of its feed's range, or if there are no examples. Unused arrays
 * get a notice. Borrows context and dataset. */
TW_MUST_USE tw_status tw_loader_create(tw_context *context, const tw_dataset *dataset,
                                       const tw_loader_config *config, tw_loader **out_loader);
/* The same, but each array is one whole tensor, which tw_loader_whole returns. */
TW_MUST_USE tw_status tw_loader_create_whole(tw_context *context, const tw_dataset *dataset,
                                             const tw_loader_config *config,
                                             tw_loader **out_loader);
void tw_loader_destroy(tw_loader *loader);

int64_t tw_loader_example_count(const tw_loader *loader);
/* The file that a feed's array came from, for messages. */
const char *tw_loader_source(const tw_loader *loader, size_t feed);

/* The numbered examples, with tensors in the order of the feeds. The batch belongs to the loader
 * and lasts until its next call; its data is aligned to 64 bytes. Allocates only when count is the
 * largest so far for a feed. */
TW_MUST_USE tw_status tw_loader_gather(tw_loader *loader, const int64_t *examples, int64_t count,
                                       const tw_batch **out_batch);
TW_MUST_USE tw_status tw_loader_whole(tw_loader *loader, const tw_batch **out_batch);

/* One feed of the numbered examples, as tw_loader_gather would give it and with its lifetime. */
TW_MUST_USE tw_status tw_loader_gather_feed(tw_loader *loader, size_t feed, const int64_t *examples,
                                            int64_t count, const tw_tensor **out_tensor);

#endif
