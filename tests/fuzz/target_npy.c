/* .npy files, plain or gzipped, and .npz archives. */
#include "core/base/map.h"
#include "core/base/tensor.h"
#include "core/data/data_file.h"
#include "tests/fuzz/arrays.h"
#include "tests/fuzz/packing.h"

enum {
    PACKINGS = 8 /* those beyond the three that exist leave an input alone, which is faster */
};

/* What a .npy file gives must not depend on its container. */
static void compare_packed(const tw_fuzz_input *input, const tw_dataset *dataset)
{
    uint64_t packing = tw_hash(input->bytes, input->size) % PACKINGS;
    if (packing == 0)
        tw_fuzz_expect_same_data(input, dataset, "x", tw_fuzz_write_gzip(input));
    else if (packing <= 2)
        tw_fuzz_expect_same_data(input, dataset, NULL,
                                 tw_fuzz_write_zip(input, "x.npy", packing == 2));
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
    if (tw_npy_format.recognize(input->bytes, input->size))
        compare_packed(input, dataset);
    tw_dataset_destroy(dataset);
    return status;
}
