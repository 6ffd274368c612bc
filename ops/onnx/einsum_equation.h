/* Reading an Einsum node's equation, and checking it against the node's inputs. */
#ifndef TW_OPS_ONNX_EINSUM_EQUATION_H
#define TW_OPS_ONNX_EINSUM_EQUATION_H

#include "ops/onnx/lowering.h"

/* A label is a number. The axes that ellipses stand for come first, aligned at the last of them;
 * then A to Z and a to z. This is also the order of an implicit output. */
#define TW_EINSUM_LABEL_COUNT (TW_MAX_RANK + 2 * 26)

/* The label of each axis of a tensor. */
typedef struct tw_einsum_term {
    int rank;
    int labels[TW_MAX_RANK];
} tw_einsum_term;

typedef struct tw_einsum_equation {
    tw_einsum_term *inputs; /* one for each of the node's; they last as long as the graph */
    tw_einsum_term output;  /* whose labels differ, and are all in the inputs */
    /* Each axis has the size of its label, or else 1 and is broadcast. */
    int64_t sizes[TW_EINSUM_LABEL_COUNT];
} tw_einsum_equation;

/* The node's inputs must all be present. Returns false if the graph has failed. */
bool tw_einsum_read_equation(tw_lowering *lowering, tw_einsum_equation *out_equation);

#endif
