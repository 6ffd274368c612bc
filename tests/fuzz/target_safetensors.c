/* Safetensors files. An input that starts with { is a header and then the tensors, as two parts. It
 * gets the header's length put before it, so that mutations can change that. */
#include <string.h>

#include "core/data/safetensors.h"
#include "tests/fuzz/arrays.h"
#include "tests/fuzz/packing.h"

static void append(tw_fuzz_input *file, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    unsigned char *longer = tw_arena_allocate(file->arena, file->size + size, 1);
    TW_FUZZ_CHECK(longer);
    if (file->size > 0)
        memcpy(longer, file->bytes, file->size);
    memcpy(longer + file->size, bytes, size);
    file->bytes = longer;
    file->size += size;
}

static tw_fuzz_input with_length(tw_fuzz_input rest)
{
    tw_fuzz_input header = tw_fuzz_take_part(&rest);
    tw_fuzz_input file = {.context = rest.context, .arena = rest.arena};
    uint64_t length = header.size;
    append(&file, &length, sizeof length);
    append(&file, header.bytes, header.size);
    append(&file, rest.bytes, rest.size);
    return file;
}

/* Reads the file as one of weights, and writes its tensors anew. */
static const char *rewrite(const tw_fuzz_input *input, const char *path)
{
    tw_data_file *file;
    tw_fuzz_expect_ok(tw_safetensors_open(input->context, path, &file));
    size_t count = file->arrays.count;
    tw_tensor *tensors = tw_arena_allocate(input->arena, count, sizeof *tensors);
    TW_FUZZ_CHECK(tensors);
    for (size_t i = 0; i < count; i++) {
        const tw_array *array = file->arrays.items[i];
        tensors[i] = (tw_tensor){array->name, array->dtype, array->shape, array->elements.start};
    }

    const void *header;
    tw_fuzz_input copy = {.arena = input->arena};
    tw_fuzz_expect_ok(
        tw_safetensors_header(tensors, count, NULL, input->arena, &header, &copy.size));
    copy.bytes = header;
    for (size_t i = 0; i < count; i++)
        append(&copy, tensors[i].data, tw_shape_bytes(tensors[i].shape, tensors[i].dtype));
    tw_data_file_close(file);
    return tw_fuzz_write_file(input, "saved", copy.bytes, copy.size);
}

tw_status tw_fuzz_safetensors(const tw_fuzz_input *input)
{
    tw_fuzz_input file = input->size > 0 && input->bytes[0] == '{' ? with_length(*input) : *input;
    const char *path = tw_fuzz_write_file(input, "input", file.bytes, file.size);
    tw_dataset *dataset;
    tw_status status = tw_fuzz_open_data(input, NULL, path, &dataset);
    if (dataset)
        tw_fuzz_use_data(input, dataset);
    if (tw_safetensors_format.recognize(file.bytes, file.size)) {
        if (dataset)
            tw_fuzz_expect_same_data(input, dataset, NULL, rewrite(input, path));
        if (tw_fuzz_is_one_in(input, 8))
            tw_fuzz_expect_same_data(input, dataset, NULL, tw_fuzz_write_gzip(&file));
    }
    tw_dataset_destroy(dataset);
    return status;
}
