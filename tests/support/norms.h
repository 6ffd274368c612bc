/* The four norms behind one call, for tests that loop over them. */
#ifndef TW_TESTS_NORMS_H
#define TW_TESTS_NORMS_H

#include "ops/ops.h"

typedef enum tw_test_norm {
    TW_TEST_BATCH_NORM,
    TW_TEST_GROUP_NORM,
    TW_TEST_LAYER_NORM,
    TW_TEST_RMS_NORM,
    TW_TEST_NORM_COUNT,
} tw_test_norm;

/* The shape of the scale and the bias. */
static inline tw_shape tw_test_norm_parameter(tw_test_norm norm, tw_shape x)
{
    return TW_SHAPE(x.dims[norm < TW_TEST_LAYER_NORM ? 1 : x.rank - 1]);
}

/* inputs are x, the scale and the bias. Group norm makes two groups of an even number of channels,
 * and otherwise a group of each. RMS norm ignores the bias and gives y alone. */
static inline tw_normalized tw_test_normalize(tw_test_norm norm, tw_value *const *inputs)
{
    const double epsilon = 0.05;
    int64_t channels = inputs[1]->shape.dims[0];
    switch (norm) {
    case TW_TEST_BATCH_NORM:
        return tw_batch_norm(inputs[0], inputs[1], inputs[2], epsilon);
    case TW_TEST_GROUP_NORM:
        return tw_group_norm(inputs[0], inputs[1], inputs[2], channels % 2 ? channels : 2, epsilon);
    case TW_TEST_LAYER_NORM:
        return tw_layer_norm(inputs[0], inputs[1], inputs[2], epsilon);
    default:
        return (tw_normalized){.y = tw_rms_norm(inputs[0], inputs[1], epsilon)};
    }
}

#endif
