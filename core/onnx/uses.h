/* Which nodes make and read each tensor of a model's main graph. */
#ifndef TW_ONNX_USES_H
#define TW_ONNX_USES_H

#include "core/onnx/model.h"

#define TW_IN_SUBGRAPH SIZE_MAX

enum tw_layer_input {
    TW_LAYER_WEIGHT = 1,
    TW_LAYER_BIAS = 2,
};

typedef struct tw_use {
    const Onnx__NodeProto *node;
    size_t node_index; /* in the main graph, or TW_IN_SUBGRAPH */
    size_t input;
} tw_use;

typedef struct tw_usage {
    const Onnx__NodeProto *producer; /* NULL for an input or initializer */
    size_t producer_index;
    TW_VECTOR(tw_use) uses; /* those in the main graph come first, in its order */
    bool is_output;
} tw_usage;

typedef struct tw_uses {
    tw_map by_name; /* to tw_usage */
} tw_uses;

TW_MUST_USE tw_status tw_uses_index(const tw_model *model, tw_arena *arena, tw_uses *out_uses);

/* Empty for a name that the main graph does not define. */
const tw_usage *tw_uses_of(const tw_uses *uses, const char *name);
bool tw_uses_defines(const tw_uses *uses, const char *name);

/* The tensor that name is a copy of through Identity nodes, or else name itself. */
const char *tw_uses_origin(const tw_uses *uses, const char *name);

/* Whether the node needs nothing of the tensor but its shape or type. */
bool tw_use_reads_only_shape(tw_use use);
/* Whether the node takes an input, a weight and perhaps a bias, in this order. */
bool tw_onnx_node_is_layer(const Onnx__NodeProto *node);
/* Whether the node's output is its first input, at most in another type. */
bool tw_onnx_node_keeps_values(const Onnx__NodeProto *node);

/* "" if the node leaves that operand out. */
const char *tw_onnx_input(const Onnx__NodeProto *node, size_t index);
const char *tw_onnx_output(const Onnx__NodeProto *node, size_t index);

#endif
