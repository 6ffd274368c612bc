#include "tests/fuzz/training.h"

#include "tests/fuzz/arrays.h"

tw_options *tw_fuzz_create_options(const tw_fuzz_input *input)
{
    tw_options *options;
    tw_fuzz_expect_ok(tw_options_create(input->context, &options));
    tw_fuzz_expect_ok(tw_options_set(options, "device", "reference"));
    tw_fuzz_expect_ok(tw_options_set(options, "loss", "cross-entropy"));
    return options;
}

static bool stop(void *user_data, const tw_progress *progress)
{
    (void)user_data;
    (void)progress;
    return false;
}

tw_status tw_fuzz_fit_briefly(const tw_fuzz_input *input, tw_trainer *trainer, const char *path)
{
    tw_dataset *data;
    tw_fuzz_expect_ok(tw_fuzz_open_data(input, NULL, path, &data));
    tw_status status = tw_trainer_fit(trainer, data, NULL, stop, NULL);
    tw_dataset_destroy(data);
    if (tw_status_code(status) != TW_CANCELLED)
        return status;
    tw_status_destroy(status);
    return NULL;
}
