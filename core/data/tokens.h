/* Flat token files: little-endian unsigned integers, one after another, without a header. */
#ifndef TW_DATA_TOKENS_H
#define TW_DATA_TOKENS_H

#include "core/data/data_file.h"
#include "core/data/dataset.h"

/* Lasts as long as its data set. */
typedef struct tw_tokens {
    const char *path;
    tw_dtype dtype; /* TW_U16 or TW_U32 */
    int64_t count;
    const unsigned char *start;
} tw_tokens;

/* Any bytes can be tokens, so it is the name that marks such a file. */
bool tw_is_token_path(const char *path);
/* Adds the one array of a mapped token file. */
TW_MUST_USE tw_status tw_tokens_read(tw_data_file *file);
/* The bytes of the data set's token file, or NULL if it has none. */
const tw_array *tw_dataset_token_file(const tw_dataset *dataset);

/* Fails unless the file holds a whole number of tokens. */
TW_MUST_USE tw_status tw_tokens_open(const tw_array *file, tw_dtype dtype, tw_tokens *out_tokens);
/* Warns if u16 tokens look like the halves of u32 ones, which no range check would notice. */
void tw_tokens_warn_of_halves(tw_context *context, const tw_tokens *tokens);
/* Reads the whole file, and fails unless every token is below limit. limit_name says what that
 * counts, as in "the model's classes". */
TW_MUST_USE tw_status tw_tokens_check_range(const tw_tokens *tokens, int64_t limit,
                                            const char *limit_name);

/* An array in the mapped file: count windows that follow one another, from token first on. */
tw_array tw_tokens_windows(const tw_tokens *tokens, const char *name, int64_t first, int64_t count,
                           int64_t length);

#endif
