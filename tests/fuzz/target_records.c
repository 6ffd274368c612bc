/* Folders of .pb records. An input that does not start with a plausible size is one feature. It
 * gets its own size and its sample's put before it, so that mutations can change those. */
#include <string.h>

#include "tests/fuzz/arrays.h"

static bool starts_with_size(const tw_fuzz_input *input)
{
    return input->size < sizeof(uint32_t) || (input->bytes[2] == 0 && input->bytes[3] == 0);
}

static tw_fuzz_input as_sample(tw_fuzz_input feature)
{
    const uint32_t sizes[] = {(uint32_t)(feature.size + sizeof *sizes), (uint32_t)feature.size};
    unsigned char *sample = tw_arena_allocate(feature.arena, sizeof sizes + feature.size, 1);
    TW_FUZZ_CHECK(sample);
    memcpy(sample, sizes, sizeof sizes);
    memcpy(sample + sizeof sizes, feature.bytes, feature.size);
    return (tw_fuzz_input){feature.context, feature.arena, sample, sizeof sizes + feature.size};
}

tw_status tw_fuzz_records(const tw_fuzz_input *input)
{
    tw_fuzz_input file = starts_with_size(input) ? *input : as_sample(*input);
    tw_fuzz_write_file(input, "records/first.pb", file.bytes, file.size);
    tw_fuzz_write_file(input, "records/second.pb", file.bytes, file.size);
    tw_dataset *dataset;
    TW_TRY(tw_fuzz_open_data(input, NULL, tw_fuzz_path(input, "records"), &dataset));
    tw_fuzz_use_data(input, dataset);
    tw_dataset_destroy(dataset);
    return NULL;
}
