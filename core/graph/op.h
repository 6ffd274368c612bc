/* What an op is. One descriptor in ops/ defines each; no stage switches over ops. */
#ifndef TW_GRAPH_OP_H
#define TW_GRAPH_OP_H

#include "core/base/text.h"
#include "core/graph/layout.h"

typedef struct tw_graph tw_graph;
typedef struct tw_node tw_node;
typedef struct tw_value tw_value;

typedef enum tw_op_level {
    TW_PRIMITIVE,  /* a kernel that has an evaluator */
    TW_COMPOSITE,  /* a kernel that has a decomposition */
    TW_VIEW,       /* outputs are its one input under other strides; no provider sees it */
    TW_ASSEMBLY,   /* its inputs are copied, in order, into regions of its one output */
    TW_COLLECTIVE, /* it moves data between ranks, so it is never folded, merged or repeated */
} tw_op_level;

/* What a gradient rule is given. It builds ordinary nodes in the node's graph. */
typedef struct tw_backward {
    const tw_node *node;
    /* For each output, or NULL where nothing flows back. At least one is set. */
    tw_value *const *output_gradients;
    /* For each input, whether its gradient is needed. Only floats are wanted. */
    const bool *wanted;
    /* For the rule to fill, with each input's type and shape. NULL stands for zero. */
    tw_value **input_gradients;
} tw_backward;

/* What an evaluator is given. It must take any strides. */
typedef struct tw_evaluation {
    const tw_node_view *node;
    void *const *operands; /* the inputs, then the outputs */
    void *scratch;
} tw_evaluation;

static inline tw_strided tw_evaluation_input(const tw_evaluation *evaluation, size_t index)
{
    return (tw_strided){&evaluation->node->inputs[index], evaluation->operands[index]};
}

static inline tw_strided tw_evaluation_output(const tw_evaluation *evaluation, size_t index)
{
    const tw_node_view *node = evaluation->node;
    return (tw_strided){&node->outputs[index], evaluation->operands[node->input_count + index]};
}

/* What an op does with f32 operands under mixed precision. */
typedef enum tw_precision_use {
    TW_USES_F32,       /* low inputs are widened for it */
    TW_USES_LOW_TYPE,  /* its inputs are narrowed for it */
    TW_FOLLOWS_INPUTS, /* it is low where its inputs already are, like every view and assembly */
    TW_WIDENS_LOADS,   /* an elementwise program, which reads either type and computes in f32 */
} tw_precision_use;

#define TW_INPUT_BIT(input) ((uint32_t)1 << (input))

/* Zeroed, it keeps a kernel in f32, which is always safe. */
typedef struct tw_precision_policy {
    tw_precision_use use;
    uint32_t f32_inputs;                    /* statistics and masks, which are never narrowed */
    bool (*needs_f32)(const tw_node *node); /* picks out exceptions to use; may be NULL */
} tw_precision_policy;

typedef struct tw_op {
    const char *name; /* for kernels, the TW_OP_ name */
    tw_op_level level;

    /* Checks the inputs and attributes. Declares each output with tw_node_add_output, or reports
     * the mismatch with tw_graph_fail. */
    void (*infer)(tw_node *node);

    /* NULL if the op has no float input or output, or if backward_only or stops_gradient is set. */
    void (*gradient)(const tw_backward *backward);
    bool backward_only;  /* appears only in gradients and updates, which are not differentiated */
    bool stops_gradient; /* its outputs count as constants */

    /* Whether an output may replace an input, as provider_ops.h says. The planner checks that
     * their strides and element sizes agree. NULL means never. */
    bool (*may_overwrite)(const tw_node *node, size_t input, size_t output);

    tw_precision_policy precision;

    /* Primitives. Evaluators accumulate in double, favour clarity, and allow may_overwrite. */
    void (*evaluate)(const tw_evaluation *evaluation);
    size_t (*scratch_bytes)(const tw_node_view *node); /* NULL means none */
    /* The evaluator's steps beyond one for each element of each operand. NULL means none. */
    double (*inner_operations)(const tw_node_view *node);

    /* Composites. Builds the node's outputs from simpler ops, in the accumulation type. inputs
     * stand for the node's own and may belong to another graph, which is the one to build in. */
    void (*decompose)(const tw_node *node, tw_value *const *inputs, tw_value **outputs);

    /* Views. Finds an output within the input. False if these strides cannot express it, which
     * dense ones always can. */
    bool (*view)(const tw_node *node, size_t output, const tw_layout *input, tw_region *out_region);

    /* Assemblies. Finds the part of the output that an input fills. */
    tw_region (*destination)(const tw_node *node, size_t input, const tw_layout *output);

    /* Appends the attributes, on one line, for people to read. NULL if shapes say it all. */
    void (*describe)(const tw_node *node, tw_text *text);
} tw_op;

#endif
