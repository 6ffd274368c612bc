/* Building small ONNX models. All that these functions return lasts until the end of the test.
 *
 *     Onnx__ModelProto *model = tw_test_model(17);
 *     tw_test_model_input(model->graph, "x", TW_F32, TW_SHAPE(TW_FREE, 2));
 *     tw_test_initializer(model->graph, "w", TW_F32, TW_SHAPE(1, 2), (double[]){3, 4});
 *     tw_test_set_int(tw_test_node(model->graph, "Gemm", "x w", "y"), "transB", 1);
 *     tw_test_model_output(model->graph, "y", TW_F32, TW_SHAPE(TW_FREE, 1));
 *     tw_model *loaded = tw_test_model_load(model);
 *
 * The messages are plain protobuf-c structs, which a test may also change by hand. */
#ifndef TW_TESTS_MODELS_H
#define TW_TESTS_MODELS_H

#include "core/onnx/model.h"
#include "tests/support/suite.h"

/* For an input or output whose rank is left open. */
#define TW_TEST_ANY_SHAPE ((tw_shape){.rank = TW_FREE})

/* With an empty graph. */
Onnx__ModelProto *tw_test_model(int opset);

/* Sizes may be TW_FREE. */
Onnx__ValueInfoProto *tw_test_model_input(Onnx__GraphProto *graph, const char *name, tw_dtype dtype,
                                          tw_shape shape);
Onnx__ValueInfoProto *tw_test_model_output(Onnx__GraphProto *graph, const char *name,
                                           tw_dtype dtype, tw_shape shape);

/* Holds these numbers, cast to dtype, as raw_data. NULL stands for zeros. */
Onnx__TensorProto *tw_test_initializer(Onnx__GraphProto *graph, const char *name, tw_dtype dtype,
                                       tw_shape shape, const double *elements);
/* Holds uniform numbers from low to high. */
Onnx__TensorProto *tw_test_random_initializer(Onnx__GraphProto *graph, const char *name,
                                              tw_test_random *random, tw_dtype dtype,
                                              tw_shape shape, double low, double high);

/* inputs and outputs are names separated by spaces, with "-" for one that is left out. The node has
 * no name, so messages call it by its first output. */
Onnx__NodeProto *tw_test_node(Onnx__GraphProto *graph, const char *op, const char *inputs,
                              const char *outputs);

/* These add an attribute. */
void tw_test_set_int(Onnx__NodeProto *node, const char *name, int64_t value);
void tw_test_set_ints(Onnx__NodeProto *node, const char *name, const int64_t *values, size_t count);
void tw_test_set_float(Onnx__NodeProto *node, const char *name, float value);
void tw_test_set_floats(Onnx__NodeProto *node, const char *name, const float *values, size_t count);
void tw_test_set_string(Onnx__NodeProto *node, const char *name, const char *value);
Onnx__TensorProto *tw_test_set_tensor(Onnx__NodeProto *node, const char *name, tw_dtype dtype,
                                      tw_shape shape, const double *elements);
/* Returns the subgraph, which is empty. */
Onnx__GraphProto *tw_test_set_graph(Onnx__NodeProto *node, const char *name);

#define TW_TEST_SET_INTS(node, name, ...)                  \
    tw_test_set_ints(node, name, (int64_t[]){__VA_ARGS__}, \
                     sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Adds a function of the domain "local" that has the nodes of body, which can be started as
 * ONNX__GRAPH_PROTO__INIT. A node with that domain and name as its op calls it. */
Onnx__FunctionProto *tw_test_function(Onnx__ModelProto *model, const char *name, const char *inputs,
                                      const char *outputs, const Onnx__GraphProto *body);

/* Appends to a list such as metadata_props or external_data, given with its count. */
void tw_test_add_entry(Onnx__StringStringEntryProto ***entries, size_t *count, const char *key,
                       const char *value);

ProtobufCBinaryData tw_test_model_bytes(const Onnx__ModelProto *model);
/* Writes it as tw_test_path(name), and returns that path. */
const char *tw_test_model_file(const Onnx__ModelProto *model, const char *name);

/* These load it from memory. The caller destroys the result. */
TW_MUST_USE tw_status tw_test_model_try_load(const Onnx__ModelProto *model, tw_model **out_model);
tw_model *tw_test_model_load(const Onnx__ModelProto *model);

#endif
