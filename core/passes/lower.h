/* From ONNX nodes to primitives and composites, for one set of input shapes. No later stage knows
 * about ONNX ops or opsets. */
#ifndef TW_PASSES_LOWER_H
#define TW_PASSES_LOWER_H

#include "core/graph/graph.h"
#include "core/graph/peers.h"
#include "core/onnx/model.h"

typedef struct tw_unsupported_node {
    const char *name;   /* the node's, or else its first output's */
    const char *op;     /* with its domain, unless that is the default */
    const char *reason; /* starts with the calls and subgraphs that the node lies in, if any */
} tw_unsupported_node;

typedef TW_VECTOR(tw_unsupported_node) tw_unsupported_nodes;

/* Functions can multiply one unsupported node into a million. */
#define TW_MOST_REFUSAL_BYTES ((size_t)1 << 20)

/* A list that is being collected. Start one as {.arena = arena}. It borrows from the model. */
typedef struct tw_refusals {
    tw_arena *arena;
    tw_unsupported_nodes nodes;
    size_t bytes; /* of their text; the search for more ends at TW_MOST_REFUSAL_BYTES */
} tw_refusals;

/* Returns the value that a named tensor is to have, given the one that its node made of inputs. */
typedef tw_value *(*tw_lower_filter)(const void *data, const char *name, tw_value *const *inputs,
                                     tw_value *value);

typedef struct tw_lower_request {
    const tw_model *model;
    /* If set, dropout and batch norm are each in the mode that the file gives them, and batch norm
     * assigns its running statistics where they are variables. Otherwise all are in evaluation
     * mode. */
    bool training;
    /* For each of model->inputs. NULL for one that the wanted outputs do not need. */
    tw_value *const *inputs;
    /* For each of model->initializers, a variable or a constant. NULL if its type is unsupported.
     */
    tw_value *const *initializers;
    tw_value *random_key;  /* an i64 scalar that differs from step to step */
    const tw_peers *peers; /* NULL is this rank alone */
    /* For each of model->outputs. Nodes that no wanted output needs are passed over. */
    const bool *wanted_outputs;
    tw_refusals *refusals; /* an empty list to take the unsupported nodes, or NULL */
    /* Optional. Sees each tensor that a node of the main graph makes. */
    tw_lower_filter filter;
    const void *filter_data;
} tw_lower_request;

/* Builds in graph, and sets the wanted entries of out_outputs. An error names the node. If nodes
 * turn out to be unsupported for these types or shapes, the error names all that were reached. */
TW_MUST_USE tw_status tw_lower(const tw_lower_request *request, tw_graph *graph,
                               tw_value **out_outputs);

/* Lists, in arena, every node that cannot be lowered whatever the shapes are, in subgraphs and in
 * each call of a function too. */
TW_MUST_USE tw_status tw_find_unsupported(const tw_model *model, tw_arena *arena,
                                          tw_unsupported_nodes *out_nodes);
/* Fails with one TW_UNSUPPORTED error that names all of those nodes. */
TW_MUST_USE tw_status tw_require_supported(const tw_model *model);

typedef enum tw_operand_role {
    TW_OPERAND_DATA,      /* may be a parameter */
    TW_OPERAND_SETTING,   /* configures the op, like a dropout ratio or the scales of Resize */
    TW_OPERAND_STATISTIC, /* a running statistic, which training updates without a gradient */
} tw_operand_role;

/* What the whole model does with each name of its main graph. */
typedef struct tw_operand_roles {
    tw_map symbols;
    const unsigned *by_symbol;
} tw_operand_roles;

/* Follows values through Identity, and into functions and subgraphs. Borrows model. The result lies
 * in arena, which should be a temporary one, since its size follows the model's. */
TW_MUST_USE tw_status tw_find_operand_roles(const tw_model *model, tw_arena *arena,
                                            tw_operand_roles *out_roles);
/* A name may have several roles, or none. */
bool tw_is_used_as(const tw_operand_roles *roles, const char *name, tw_operand_role role);

#endif
