/* Which nodes make and read each tensor of a model's main graph. */
#ifndef TW_ONNX_USES_H
#define TW_ONNX_USES_H

#include "core/onnx/model.h"

#define TW_IN_SUBGRAPH SIZE_MAX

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

/* "" if the node leaves that operand out. */
const char *tw_onnx_input(const Onnx__NodeProto *node, size_t index);
const char *tw_onnx_output(const Onnx__NodeProto *node, size_t index);

#endif
