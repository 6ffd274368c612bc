/* Models and checks that the suites of this folder share. */
#ifndef TW_TESTS_SAMPLES_H
#define TW_TESTS_SAMPLES_H

#include "tests/support/models.h"

/* The elements of "w" below: enough for it to be mapped, or moved to a data file. */
#define TW_SAMPLE_WEIGHTS 1500

/* Has the input "x" and the output "y", and nothing between them yet. */
Onnx__ModelProto *tw_sample_frame(int opset);
/* y = x * w + b, where w holds 0, 1, 2 and so on, and the scalar b is 7. */
Onnx__ModelProto *tw_sample_affine(void);
/* Small, but with a subgraph, a function, a constant, training modes and an unknown field. */
Onnx__ModelProto *tw_sample_varied(void);

/* Makes the tensor refer to external data instead of its own. offset and length may be NULL. */
void tw_sample_refer(Onnx__TensorProto *tensor, const char *location, const char *offset,
                     const char *length);
/* Writes the affine model to the test's folder with w in a data file, and returns its path. */
const char *tw_sample_external(const char *name, const char *data_name);

/* The caller destroys it. */
tw_model *tw_sample_load(const char *path);
/* Asserts that the model's w holds first, first + 1 and so on. */
void tw_sample_assert_weights(const tw_model *model, float first);
/* Asserts that loading from memory fails with this code and text. */
void tw_sample_assert_refused(const Onnx__ModelProto *proto, tw_code code, const char *text);

/* Such as "Relu(x)->a, Neg(a)->y". */
const char *tw_sample_format_nodes(Onnx__NodeProto *const *nodes, size_t count);

#endif
