#include "core/data/tokens.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define EXTENSION ".bin"
#define ARRAY_NAME "(tokens)"

enum {
    /* How many numbers at a file's start show whether it holds wider ones. */
    FEWEST_SAMPLED = 16,
    MOST_SAMPLED = 4096,
};

bool tw_is_token_path(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, EXTENSION) == 0;
}

/* The tokens' type is a trainer's option, so the data set holds plain bytes. */
tw_status tw_tokens_read(tw_data_file *file)
{
    tw_array *array;
    TW_TRY(tw_data_file_add_array(file, ARRAY_NAME, &array));
    array->dtype = TW_U8;
    array->shape = TW_SHAPE((int64_t)file->mapping.size);
    array->elements.start = file->mapping.bytes;
    array->is_token_file = true;
    return NULL;
}

const tw_array *tw_dataset_token_file(const tw_dataset *dataset)
{
    const tw_array *array = tw_dataset_find(dataset, ARRAY_NAME);
    return array && array->is_token_file ? array : NULL;
}

/* A mapping starts on a page, so its tokens are aligned. */
static uint32_t token_at(const tw_tokens *tokens, int64_t position)
{
    const void *start = tokens->start;
    return tokens->dtype == TW_U16 ? ((const uint16_t *)start)[position]
                                   : ((const uint32_t *)start)[position];
}

/* The upper half of a u32 token is below 4 for vocabularies of up to 262,144 tokens, and mostly 0.
 */
static bool looks_like_halves(const tw_tokens *tokens)
{
    const uint32_t upper_half_limit = 4;
    if (tokens->dtype != TW_U16 || tokens->count < FEWEST_SAMPLED || tokens->count % 2 != 0)
        return false;
    bool has_larger = false;
    for (int64_t i = 0; i < tokens->count && i < MOST_SAMPLED; i += 2) {
        if (token_at(tokens, i + 1) >= upper_half_limit)
            return false;
        has_larger |= token_at(tokens, i) >= upper_half_limit;
    }
    return has_larger;
}

tw_status tw_tokens_open(const tw_array *file, tw_dtype dtype, tw_tokens *out_tokens)
{
    int64_t bytes = file->shape.dims[0];
    int64_t token_bytes = dtype == TW_U16 ? sizeof(uint16_t) : sizeof(uint32_t);
    if (bytes % token_bytes != 0)
        return tw_fail(TW_INVALID_DATA,
                       "%s: found %" PRId64 " bytes, expected a multiple of %" PRId64
                       " for %s tokens; the file is cut short, or --token-type is wrong",
                       file->path, bytes, token_bytes, tw_dtype_name(dtype));

    *out_tokens = (tw_tokens){file->path, dtype, bytes / token_bytes, file->elements.start};
    return NULL;
}

void tw_tokens_warn_of_halves(tw_context *context, const tw_tokens *tokens)
{
    if (looks_like_halves(tokens))
        tw_log(context, TW_LOG_WARNING,
               "%s: every second u16 token is 0 or close to it, so the file probably needs "
               "--token-type u32",
               tokens->path);
}

tw_status tw_tokens_check_range(const tw_tokens *tokens, int64_t limit, const char *limit_name)
{
    for (int64_t i = 0; i < tokens->count; i++)
        if (token_at(tokens, i) >= limit)
            return tw_fail(TW_INVALID_DATA,
                           "%s: token %" PRId64 " is %" PRIu32 ", expected 0 to %" PRId64
                           " for %s; check that --token-type is %s, and that the tokenizer is "
                           "the model's",
                           tokens->path, i, token_at(tokens, i), limit - 1, limit_name,
                           tokens->dtype == TW_U16 ? "really u16 and not u32"
                                                   : "really u32 and not u16");
    return NULL;
}

tw_array tw_tokens_windows(const tw_tokens *tokens, const char *name, int64_t first, int64_t count,
                           int64_t length)
{
    return (tw_array){
        .name = name,
        .path = tokens->path,
        .dtype = tokens->dtype,
        .shape = TW_SHAPE(count, length),
        .elements.start = tokens->start + (size_t)first * tw_dtype_size(tokens->dtype),
    };
}
