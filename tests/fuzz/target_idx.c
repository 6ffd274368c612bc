/* IDX files, plain or gzipped. Any bytes are tokens too, so each input is also read as those. */
#include "core/base/scalar.h"
#include "core/data/tokens.h"
#include "tests/fuzz/arrays.h"
#include "tests/fuzz/packing.h"

enum {
    VOCABULARY_SIZE = 1000,
    WINDOW_LENGTH = 3
};

static void read_windows(const tw_fuzz_input *input, const tw_array *file, tw_dtype dtype)
{
    tw_tokens tokens;
    if (tw_fuzz_consume(tw_tokens_open(file, dtype, &tokens)) != TW_OK)
        return;
    tw_tokens_warn_of_halves(input->context, &tokens);
    if (tw_fuzz_consume(tw_tokens_check_range(&tokens, VOCABULARY_SIZE, "words")) != TW_OK)
        return;
    int64_t count = (tokens.count - 1) / WINDOW_LENGTH;
    tw_array labels = tw_tokens_windows(&tokens, "label", 1, count, WINDOW_LENGTH);
    for (int64_t i = 0; i < tw_shape_count(labels.shape); i++)
        TW_FUZZ_CHECK(tw_load_integer(dtype, labels.elements.start, i) < VOCABULARY_SIZE);
}

static void read_tokens(const tw_fuzz_input *input, const char *path)
{
    tw_dataset *dataset;
    if (tw_fuzz_consume(tw_fuzz_open_data(input, NULL, path, &dataset)) != TW_OK)
        return;
    read_windows(input, tw_dataset_token_file(dataset), TW_U16);
    read_windows(input, tw_dataset_token_file(dataset), TW_U32);
    tw_dataset_destroy(dataset);
}

tw_status tw_fuzz_idx(const tw_fuzz_input *input)
{
    const char *path = tw_fuzz_write_file(input, "input.bin", input->bytes, input->size);
    read_tokens(input, path);

    tw_dataset *dataset;
    tw_status status = tw_fuzz_open_data(input, "x", path, &dataset);
    if (dataset)
        tw_fuzz_use_data(input, dataset);
    if (tw_idx_format.recognize(input->bytes, input->size) && tw_fuzz_is_one_in(input, 4))
        tw_fuzz_expect_same_data(input, dataset, "x", tw_fuzz_write_gzip(input));
    tw_dataset_destroy(dataset);
    return status;
}
