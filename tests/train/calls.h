/* Calls of the public API that assert their success. */
#ifndef TW_TESTS_TRAIN_CALLS_H
#define TW_TESTS_TRAIN_CALLS_H

#include "tests/support/models.h"

/* settings holds names and values in turn, and ends with NULL. The caller destroys the trainer. */
tw_trainer *tw_test_trainer(const Onnx__ModelProto *proto, const char *const *settings);
#define TW_TEST_TRAINER(proto, ...) tw_test_trainer(proto, (const char *[]){__VA_ARGS__, NULL})

/* The caller destroys it. */
tw_batch *tw_test_batch(void);
void tw_test_put(tw_batch *batch, const char *name, tw_dtype dtype, tw_shape shape,
                 const void *data);

/* Asserts that count doubles agree to rounding. */
void tw_test_assert_doubles(const double *actual, const double *expected, size_t count);

#endif
