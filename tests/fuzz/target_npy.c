/* .npy files, plain or gzipped, and .npz archives. */
#include "core/base/tensor.h"
#include "core/data/data_file.h"
#include "tests/fuzz/arrays.h"
#include "tests/fuzz/packing.h"

/* What a .npy file gives must not depend on its container. */
static void compare_packed(const tw_fuzz_input *input, const tw_dataset *dataset)
{
    tw_fuzz_expect_same_data(input, dataset, "x", tw_fuzz_write_gzip(input));
    tw_fuzz_expect_same_data(input, dataset, NULL, tw_fuzz_write_zip(input, "x.npy", false));
    tw_fuzz_expect_same_data(input, dataset, NULL, tw_fuzz_write_zip(input, "x.npy", true));
}

static void compare_saved(const tw_fuzz_input *input, const tw_dataset *dataset)
{
    const tw_array *array = tw_dataset_at(dataset, 0);
    tw_tensor tensor = {array->name, array->dtype, array->shape, array->elements.start};
    const char *path = tw_fuzz_path(input, "saved.npy");
    tw_fuzz_expect_ok(tw_tensor_save(input->context, &tensor, path));
    tw_fuzz_expect_same_data(input, dataset, array->name, path);
}

tw_status tw_fuzz_npy(const tw_fuzz_input *input)
{
    const char *name = tw_npz_format.recognize(input->bytes, input->size) ? NULL : "x";
    const char *path = tw_fuzz_write_file(input, "input", input->bytes, input->size);
    tw_dataset *dataset;
    tw_status status = tw_fuzz_open_data(input, name, path, &dataset);
    if (dataset)
        tw_fuzz_use_data(input, dataset);
    if (dataset && name)
        compare_saved(input, dataset);
    if (tw_npy_format.recognize(input->bytes, input->size) && tw_fuzz_is_one_in(input, 8))
        compare_packed(input, dataset);
    tw_dataset_destroy(dataset);
    return status;
}
