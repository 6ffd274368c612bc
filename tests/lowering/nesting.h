/* Shorthand for the functions and subgraphs of the fixture's model. Names are separated by spaces.
 */
#ifndef TW_TESTS_LOWERING_NESTING_H
#define TW_TESTS_LOWERING_NESTING_H

#include "tests/lowering/fixture.h"

/* Adds a subgraph whose inputs and outputs have no declared types. */
Onnx__GraphProto *tw_nested_graph(Onnx__NodeProto *node, const char *attribute, const char *inputs,
                                  const char *outputs);
/* Adds a Constant node that gives a scalar. */
void tw_nested_scalar(Onnx__GraphProto *graph, const char *name, tw_dtype dtype, double value);
/* Adds a node that calls a function made by tw_test_function. */
Onnx__NodeProto *tw_nested_call(Onnx__GraphProto *graph, const char *function, const char *inputs,
                                const char *outputs);

/* Lowers the model, and gives the gradient of the sum of its first output for one of its inputs. */
tw_value *tw_nested_gradient(size_t input);
/* Lowers the model again with each allocation failing in turn. It has no initializers. */
void tw_nested_sweep_allocations(tw_code outcome);

#endif
