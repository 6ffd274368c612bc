/* Builds one ONNX model at a time, lowers it and runs it on the reference device. */
#ifndef TW_TESTS_LOWERING_FIXTURE_H
#define TW_TESTS_LOWERING_FIXTURE_H

#include "core/passes/lower.h"
#include "tests/support/graphs.h"
#include "tests/support/models.h"

#define TW_FIXTURE_CAPACITY 8

/* Expands to the arguments (const double *, size_t). */
#define TW_NUMBERS(...) (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)

typedef struct tw_lowering_fixture {
    Onnx__ModelProto *proto;
    tw_graph *graph;
    bool training;
    tw_value *inputs[TW_FIXTURE_CAPACITY];
    bool wanted[TW_FIXTURE_CAPACITY];

    /* Set by lowering. */
    tw_model *model;
    tw_value *outputs[TW_FIXTURE_CAPACITY];
} tw_lowering_fixture;

extern tw_lowering_fixture tw_fixture;

/* Adds a test case that clears the fixture after each test. */
TCase *tw_fixture_case(Suite *suite, const char *name);

/* Discards any earlier model. */
void tw_fixture_start(int opset);

/* Adds a model input that stands for value, which may be of any kind. Returns value. */
tw_value *tw_fixture_bind(const char *name, tw_value *value);
/* Adds an f64 input. NULL stands for 0, 1, 2, ... */
tw_value *tw_fixture_input(const char *name, tw_shape shape, const double *elements);
/* Adds an initializer that is a vector. */
void tw_fixture_vector(const char *name, tw_dtype dtype, const double *elements, size_t count);
Onnx__NodeProto *tw_fixture_node(const char *op, const char *inputs, const char *outputs);
/* Adds a wanted output. */
void tw_fixture_output(const char *name);

/* Loads the model and lowers it. Without outputs, it gets the one output "y". */
TW_MUST_USE tw_status tw_fixture_lower(void);
/* Runs the graph, and gives a value's elements. */
const tw_tensor *tw_fixture_evaluate(tw_value *value);
/* Asserts an output's shape and elements, after lowering the model if that has not been done. */
void tw_fixture_expect(size_t output, tw_shape shape, const double *elements, size_t count);

#endif
