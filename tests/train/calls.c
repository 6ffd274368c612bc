#include "tests/train/calls.h"

tw_trainer *tw_test_trainer(const Onnx__ModelProto *proto, const char *const *settings)
{
    tw_model *model = tw_test_model_load(proto);
    tw_options *options;
    tw_trainer *trainer;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    for (; *settings; settings += 2)
        TW_ASSERT_OK(tw_options_set(options, settings[0], settings[1]));
    TW_ASSERT_OK(tw_trainer_create(model, options, &trainer));
    tw_options_destroy(options);
    tw_model_destroy(model);
    return trainer;
}

tw_batch *tw_test_batch(void)
{
    tw_batch *batch;
    TW_ASSERT_OK(tw_batch_create(tw_test_context(), &batch));
    return batch;
}

void tw_test_put(tw_batch *batch, const char *name, tw_dtype dtype, tw_shape shape,
                 const void *data)
{
    TW_ASSERT_OK(tw_batch_set(batch, name, dtype, shape.rank, shape.dims, data));
}

void tw_test_assert_doubles(const double *actual, const double *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ck_assert_double_eq_tol(actual[i], expected[i], 1e-12);
}
