/* A model's local functions: finding the one that a node calls, and how large a call will be. */
#ifndef TW_PASSES_LOWER_FUNCTIONS_H
#define TW_PASSES_LOWER_FUNCTIONS_H

#include "core/onnx/model.h"

typedef struct tw_function {
    const Onnx__FunctionProto *proto;
    uint64_t key;             /* a hash of the domain, name and overload */
    struct tw_function *next; /* with the same key */
    bool is_counted;
    double node_count;
} tw_function;

typedef struct tw_functions {
    tw_map by_key;
} tw_functions;

/* Borrows model. The result lies in arena. */
TW_MUST_USE tw_status tw_functions_index(const tw_model *model, tw_arena *arena,
                                         tw_functions *out_functions);

/* NULL if no function has the node's domain, op and overload. */
tw_function *tw_functions_find(const tw_functions *functions, const Onnx__NodeProto *node);

/* At least how many nodes a call expands to, in a time that is linear in the file's size. It leaves
 * out subgraphs that callers pass in, recursion, and whatever lies more than levels deep. */
double tw_function_least_nodes(const tw_functions *functions, tw_function *function, int levels);

#endif
