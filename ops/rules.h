/* What the ops' rules and builders share. A check that gives false has failed the graph. */
#ifndef TW_OPS_RULES_H
#define TW_OPS_RULES_H

#include "ops/describe.h"
#include "ops/descriptors.h"
#include "ops/ops.h"

/* ---- Checks of a node. A role, such as "the weights", names an input in the message. ---- */

/* Fails the graph with a message that begins with the op's name. Gives false. */
bool tw_reject(const tw_node *node, const char *format, ...) TW_PRINTF(2, 3);

bool tw_expect_signature(const tw_node *node, size_t input_count, size_t attributes_size);
bool tw_expect_float(const tw_node *node, size_t input, const char *role);
bool tw_expect_least_rank(const tw_node *node, size_t input, const char *role, int rank);
bool tw_expect_matrix(const tw_node *node, size_t input, const char *role); /* of floats */
bool tw_expect_tensor(const tw_node *node, size_t input, const char *role, tw_dtype dtype,
                      tw_shape shape);
bool tw_expect_dropout_ratio(const tw_node *node, double ratio);

/* ---- Checks of a builder's arguments, which also give false if the graph had failed. ---- */

bool tw_expect_axis(const tw_value *x, int64_t axis);
bool tw_expect_axes(const tw_value *x, tw_axes axes);
bool tw_expect_supported_rank(tw_graph *graph, int64_t rank);
bool tw_expect_valid_shape(tw_graph *graph, tw_shape shape);

/* ---- Shapes as attributes, where tw_shape's padding would not do ---- */

typedef struct tw_shape_attributes {
    int64_t rank;
    int64_t dims[TW_MAX_RANK];
} tw_shape_attributes;

/* Applies an op whose attributes are its output's shape. */
tw_value *tw_apply_with_shape(const tw_op *op, tw_value *x, tw_shape shape);
/* The shape rule's side of that. */
bool tw_expect_shape_attributes(const tw_node *node, tw_shape *out_shape);

/* ---- Callbacks, and parts of them ---- */

/* The shape rule of an op without attributes whose output is like its one input. */
void tw_infer_like_input(tw_node *node);

bool tw_overwrites_first_input(const tw_node *node, size_t input, size_t output);
bool tw_overwrites_second_input(const tw_node *node, size_t input, size_t output);

/* The gradient of the first output of an op whose others are statistics, which builders keep out
 * of the differentiated graph. Fails the graph if a gradient reached one of those. */
tw_value *tw_first_output_gradient(const tw_backward *backward);

/* ---- Small helpers ---- */

/* Whether x is a transpose that makes its source's rows into columns. */
bool tw_is_column_major(const tw_value *x);

static inline tw_value *tw_placeholder(tw_graph *graph)
{
    return &graph->placeholder;
}

/* The node that computes x, if it applies op; otherwise NULL. */
static inline const tw_node *tw_producer_if(const tw_value *x, const tw_op *op)
{
    return x->kind == TW_VALUE_COMPUTED && x->producer->op == op ? x->producer : NULL;
}

/* Of a node's two inputs, the one that is not this one. */
static inline tw_value *tw_other_input(const tw_node *node, const tw_value *input)
{
    return node->inputs[node->inputs[0] == input ? 1 : 0];
}

/* With size 1 on these axes. */
static inline tw_shape tw_shape_collapse(tw_shape shape, tw_axes axes)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes & tw_axis(axis))
            shape.dims[axis] = 1;
    return shape;
}

static inline tw_shape tw_shape_resize(tw_shape shape, int axis, int64_t size)
{
    shape.dims[axis] = size;
    return shape;
}

#endif
