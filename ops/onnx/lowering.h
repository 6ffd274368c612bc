/* How an ONNX op becomes primitives and composites.
 *
 * To add an op, write a function that builds its result with ops/ops.h, and describe it in the
 * table at the end of its family's file. registry.c lists the tables.
 *
 *     static tw_value *lower_swish(tw_lowering *lowering)
 *     {
 *         tw_value *x = lowering->inputs[0];
 *         double alpha = tw_attribute_real(lowering, "alpha", 1);
 *         return tw_multiply(x, tw_unary(TW_EW_SIGMOID, tw_scale(x, alpha)));
 *     }
 *
 *     {"Swish", 24, {1, 1}, .lower = lower_swish, .widens = true},
 *
 * Errors follow core/graph/graph.h, and the node's name is put before them. The functions here
 * fail the graph and then return something harmless: the placeholder, the fallback, axis 0 or an
 * empty list. So a lowering checks tw_lowering_failed only before it indexes or divides by what it
 * has read. What is valid ONNX but cannot be lowered is TW_UNSUPPORTED, which lets the driver carry
 * on and name all such nodes at once. */
#ifndef TW_OPS_ONNX_LOWERING_H
#define TW_OPS_ONNX_LOWERING_H

#include "core/graph/peers.h"
#include "core/onnx/model.h"
#include "ops/ops.h"

typedef struct tw_lowering tw_lowering;
typedef struct tw_onnx_sequence tw_onnx_sequence; /* see sequences.h */
typedef struct tw_control tw_control;             /* see subgraphs.h */

/* ---- Describing an op ---- */

#define TW_VARIADIC SIZE_MAX
/* With TW_INPUT_BIT, for the masks of inputs below. */
#define TW_INPUTS_FROM(index) (UINT32_MAX << (index))

/* Covers all of an op's versions. A family's table ends with a zeroed entry. */
typedef struct tw_onnx_op {
    const char *name;
    int first_opset;
    struct {
        size_t required, most; /* over all opsets; the required ones come first */
    } inputs;

    /* Returns the first output, and gives any others to tw_lowering_set_output. May return NULL
     * after a failure, or if that output is not wanted. */
    tw_value *(*lower)(tw_lowering *lowering);
    int variant; /* for a function that serves several ops, such as an opcode */
    /* For ops that take several steps over real numbers: the first input arrives as tw_as_real
     * makes it, and the first output is cast back. */
    bool widens;

    uint32_t settings;   /* the inputs that configure the op, and so are never parameters */
    uint32_t statistics; /* the inputs that training updates without a gradient */
    uint32_t sequences;  /* the inputs that may be sequences; the last bit is for all later too */

    /* Optional. Fails, with the reason as its message, if the node cannot be lowered whatever its
     * inputs are. Malformed attributes are left for the lowering to report. */
    tw_status (*check)(const Onnx__NodeProto *node);
} tw_onnx_op;

/* ---- The node that is being lowered ---- */

struct tw_lowering {
    tw_graph *graph;
    const tw_model *model;
    const Onnx__NodeProto *node;
    const tw_onnx_op *op;
    int opset;
    bool training;         /* if false, every node is in evaluation mode, whatever the file says */
    const tw_peers *peers; /* a rank that is alone has no gather */

    tw_value *random_key;
    /* The node's own, whatever the shapes and the wanted outputs are. For a second stream, use
     * tw_hash_combine. */
    uint64_t random_stream;

    tw_value **inputs; /* NULL where left out, which the op's required ones never are */
    size_t input_count;
    tw_value **outputs;
    const bool *wanted; /* for each output, whether anything uses it */
    size_t output_count;

    /* Where one of these is set, the entry of inputs or outputs is NULL. */
    const tw_onnx_sequence **input_sequences, **output_sequences;
    tw_control *control;
};

/* For the driver: checks the inputs, lowers the node, and checks that each wanted output is set. */
void tw_lowering_run(tw_lowering *lowering);

/* Fails the graph with TW_INVALID_MODEL, and returns the placeholder. */
tw_value *tw_lowering_fail(tw_lowering *lowering, const char *format, ...) TW_PRINTF(2, 3);

static inline bool tw_lowering_failed(const tw_lowering *lowering)
{
    return tw_graph_failed(lowering->graph);
}

/* ---- Inputs and outputs. Indices may lie past the node's last. ---- */

/* Fails if the input is left out. */
tw_value *tw_lowering_input(tw_lowering *lowering, size_t index);
/* NULL if it is left out. */
tw_value *tw_lowering_optional_input(const tw_lowering *lowering, size_t index);

/* These fail and return false unless an input is as described. */
bool tw_lowering_expect_shape(tw_lowering *lowering, size_t index, tw_shape shape);
bool tw_lowering_expect_rank(tw_lowering *lowering, size_t index, int least, int most);

/* The one element of an input, of any shape, as a scalar. */
tw_value *tw_lowering_scalar(tw_lowering *lowering, size_t index);

bool tw_lowering_wants(const tw_lowering *lowering, size_t output);
/* Does nothing if the node has no such output. */
void tw_lowering_set_output(tw_lowering *lowering, size_t output, tw_value *value);

/* One of the two, for the ops that take either. */
typedef struct tw_operand {
    tw_value *tensor;
    const tw_onnx_sequence *sequence;
} tw_operand;

/* Fails if the input is left out. */
tw_operand tw_lowering_operand(tw_lowering *lowering, size_t index);
/* An op that sets its first output in this way returns lowering->outputs[0]. */
void tw_lowering_set_operand(tw_lowering *lowering, size_t output, tw_operand operand);

/* x[index] along an axis, for an index that is in range. The rows that a loop reads of one tensor
 * share one gradient, instead of each having one of the tensor's size. */
tw_value *tw_lowering_row(tw_lowering *lowering, tw_value *x, int axis, int64_t index);

/* A constant that borrows one of the model's tensors. */
tw_value *tw_stored_constant(tw_graph *graph, const tw_model *model,
                             const Onnx__TensorProto *proto);

/* Casts f16 and bf16 to f32, and integers to f64. */
tw_value *tw_as_real(tw_value *x);

/* ---- Attributes. One of the wrong type is an error. ---- */

/* The items last as long as the graph. */
typedef struct tw_integers {
    const int64_t *items;
    size_t count;
    bool present; /* tells an empty list from an absent one */
} tw_integers;

typedef struct tw_reals {
    const float *items;
    size_t count;
} tw_reals;

typedef struct tw_texts {
    const char *const *items;
    size_t count;
} tw_texts;

bool tw_attribute_is_set(const tw_lowering *lowering, const char *name);
/* Fails and returns false unless it is set. */
bool tw_attribute_require(tw_lowering *lowering, const char *name);

int64_t tw_attribute_integer(tw_lowering *lowering, const char *name, int64_t fallback);
bool tw_attribute_flag(tw_lowering *lowering, const char *name, bool fallback);
double tw_attribute_real(tw_lowering *lowering, const char *name, double fallback);
const char *tw_attribute_text(tw_lowering *lowering, const char *name, const char *fallback);
/* The position of a string among choices, which end with NULL. The first is the default. */
int tw_attribute_choice(tw_lowering *lowering, const char *name, const char *const *choices);
/* From 0 to rank - 1. The file's axis and the fallback may count from the end. */
int tw_attribute_axis(tw_lowering *lowering, const char *name, int64_t fallback, int rank);
tw_dtype tw_attribute_dtype(tw_lowering *lowering, const char *name, tw_dtype fallback);

/* These are empty, or NULL, if the attribute is not set. */
tw_integers tw_attribute_integers(tw_lowering *lowering, const char *name);
tw_reals tw_attribute_reals(tw_lowering *lowering, const char *name);
tw_texts tw_attribute_texts(tw_lowering *lowering, const char *name);
/* A constant that borrows the model's data, from a dense or a sparse tensor. */
tw_value *tw_attribute_tensor(tw_lowering *lowering, const char *name);
const Onnx__GraphProto *tw_attribute_graph(tw_lowering *lowering, const char *name);

/* ---- Inputs whose elements are needed now; see tw_value_resolve. name is ONNX's for them. ---- */

/* Empty if the input is left out. */
tw_integers tw_resolve_integers(tw_lowering *lowering, size_t index, const char *name);
/* For inputs of one element, which is cast. */
int64_t tw_resolve_integer(tw_lowering *lowering, size_t index, const char *name, int64_t fallback);
double tw_resolve_real(tw_lowering *lowering, size_t index, const char *name, double fallback);

/* Whether something that is an attribute before an opset, and an input from then on, is an input
 * here. Fails if the node has the other form. */
bool tw_moved_to_input(tw_lowering *lowering, const char *name, size_t index, int opset);
/* Reads such a list in either form. */
tw_integers tw_moved_integers(tw_lowering *lowering, const char *name, size_t index, int opset);

/* ---- Axes and shapes from the file's numbers ---- */

/* Takes an axis from -rank to rank - 1, and counts it from 0. */
int tw_lowering_axis(tw_lowering *lowering, int64_t axis, int rank);
/* The same for a list, in which no axis may repeat. */
tw_axes tw_lowering_axes(tw_lowering *lowering, tw_integers axes, int rank);
/* Fails as unsupported, and returns false, if a result would have too many axes. */
bool tw_lowering_allow_rank(tw_lowering *lowering, size_t rank);
/* A valid shape with these sizes. */
tw_shape tw_lowering_shape(tw_lowering *lowering, tw_integers sizes);
/* Such as "[2, -1]", for messages. */
const char *tw_lowering_format(tw_lowering *lowering, tw_integers list);

#endif
