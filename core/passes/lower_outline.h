/* A model's nodes as lowering sees them, whatever the shapes: each call of a local function is
 * replaced by the function's nodes, and each name by a number. */
#ifndef TW_PASSES_LOWER_OUTLINE_H
#define TW_PASSES_LOWER_OUTLINE_H

#include "ops/onnx/lowering.h"

/* Calls and subgraphs within one another. This bounds all recursion in lowering. */
#define TW_DEEPEST_SCOPE 100
/* Over all calls, since a small file can ask for exponentially many. */
#define TW_MOST_INLINED_NODES 1000000
/* Of those nodes' names, operands and attributes, since one node can have any number. */
#define TW_MOST_INLINED_BYTES ((size_t)512 << 20)

/* Stands for one definition of a name. A function's inputs and outputs are its caller's symbols. */
typedef size_t tw_symbol;

#define TW_LEFT_OUT ((tw_symbol)0)

typedef struct tw_symbols {
    tw_symbol *items;
    size_t count;
} tw_symbols;

/* A call, or a node that has subgraphs, seen from the nodes within it. */
typedef struct tw_enclosure {
    const Onnx__NodeProto *node;
    const struct tw_enclosure *outer;
} tw_enclosure;

typedef struct tw_statement tw_statement;

/* The main graph or a subgraph. */
typedef struct tw_outline_block {
    const Onnx__GraphProto *proto;
    const char *attribute; /* that holds the subgraph */
    tw_symbols inputs;     /* without those that have initializers */
    tw_symbols initializers;
    tw_symbols outputs;
    TW_VECTOR(const tw_statement *) statements;
} tw_outline_block;

/* A node that is no call. */
struct tw_statement {
    size_t id;                   /* its position among the outline's statements */
    const Onnx__NodeProto *node; /* with its caller's attributes in place of references to them */
    const tw_onnx_op *op;        /* NULL if there is no lowering */
    int64_t opset;
    const tw_enclosure *enclosure; /* NULL for the main graph's own nodes */
    size_t main_node; /* the index of the main graph's node that it is, or lies within */
    uint64_t random_stream;
    tw_symbols inputs, outputs;
    TW_VECTOR(const tw_outline_block *) subgraphs;
};

typedef struct tw_outline {
    const tw_model *model;
    tw_outline_block main;
    tw_map main_symbols; /* from each name of the main graph to its tw_symbol */
    /* Those of all blocks. Each follows all that it reads, and those of its own subgraphs. */
    TW_VECTOR(const tw_statement *) statements;
    size_t symbol_count;
} tw_outline;

/* Borrows model. The result lies in arena. */
TW_MUST_USE tw_status tw_outline_build(const tw_model *model, tw_arena *arena,
                                       tw_outline *out_outline);

/* Whether each output of the statement is the same output of one of its subgraphs. */
bool tw_statement_branches(const tw_statement *statement);

#define TW_OPERAND_BIT(role) (1U << (role))

/* For each symbol, the bit of each tw_operand_role that it is used in. NULL when memory runs out.
 */
const unsigned *tw_outline_roles(const tw_outline *outline, tw_arena *arena);

#endif
