/* The IR: nodes over values whose shapes are all known, in an order in which they can run.
 *
 * Building never returns a status. The first error sticks to the graph, and from then on every
 * builder does nothing and returns a placeholder, a harmless f32 scalar. So code that builds can be
 * written as plain expressions, and whoever started it calls tw_graph_take_status once. Code that
 * computes with the shapes of values that it has just built must check tw_graph_failed first. */
#ifndef TW_GRAPH_GRAPH_H
#define TW_GRAPH_GRAPH_H

#include "core/base/arena.h"
#include "core/graph/op.h"

/* Storage that outlives plans, such as a weight; see core/device/variable.h. */
typedef struct tw_variable tw_variable;

typedef enum tw_value_kind {
    TW_VALUE_COMPUTED, /* an output of a node */
    TW_VALUE_INPUT,    /* fed from the host at each step */
    TW_VALUE_CONSTANT,
    TW_VALUE_VARIABLE, /* what a variable holds when the step starts */
} tw_value_kind;

/* Whether a constant's elements are all equal; see tw_value_is_uniform. */
typedef enum tw_uniformity {
    TW_UNIFORMITY_UNKNOWN,
    TW_UNIFORM,
    TW_MIXED,
} tw_uniformity;

struct tw_value {
    tw_graph *graph;
    size_t id; /* its position in graph->values */
    tw_value_kind kind;
    tw_dtype dtype;
    tw_shape shape;
    const char *name; /* of an input or variable; otherwise NULL */

    tw_node *producer;    /* of a computed value */
    size_t position;      /* among its producer's outputs, or among the graph's inputs */
    const tw_value *base; /* of a view: see tw_value_behind_views */

    /* A constant's elements: dense, and perhaps unaligned. For an input, the elements in the batch
     * that is being planned, or NULL if only its shape is known. For a computed value, NULL unless
     * tw_value_resolve has needed it. */
    const void *data;
    /* Of a variable, and of a large constant that plans share. */
    tw_variable *variable;
    /* What a variable takes at the end of the step, or NULL if it stays. */
    tw_value *assigned;
    size_t assigned_at; /* the length of the graph's history just after that, or 0 */
    /* Set on an input whose elements decided a shape, so that the graph holds only for them. */
    bool specialized;
    tw_uniformity uniformity;

    /* Says how a loss was reduced, until the first pass: it is total / count, or with no count the
     * sum total. Both are NULL for other values. */
    struct {
        tw_value *total, *count;
    } tally;
};

typedef enum tw_segment {
    TW_FORWARD,
    TW_BACKWARD,
    TW_UPDATE,
    TW_SEGMENT_COUNT,
} tw_segment;

#define TW_NO_DEVICE (-1)

/* Where a node comes from and where it goes. New nodes copy the graph's current one. */
typedef struct tw_site {
    const char *origin; /* for users, such as "Conv 'conv1'"; outlives the graph; may be NULL */
    tw_segment segment;
    int device;         /* position in the list of devices, or TW_NO_DEVICE before partitioning */
    const char *reason; /* why it is not on the first device, or NULL; outlives the graph */

    size_t source; /* 1 + the index of the main graph's ONNX node that it is a part of, or 0 */
    int32_t stage; /* of a pipeline, in a graph that holds all stages */
    /* When a pipeline runs it, if it is in the forward and if it is in the backward segment. These
     * tell micro-batches apart, and are 0 outside pipelines. */
    int32_t turns[TW_UPDATE];
} tw_site;

/* Whether two sites are in one segment of one micro-batch. Passes join no other nodes. */
static inline bool tw_sites_coincide(const tw_site *a, const tw_site *b)
{
    return a->segment == b->segment && a->turns[TW_FORWARD] == b->turns[TW_FORWARD];
}

struct tw_node {
    tw_graph *graph;
    size_t id; /* its position in graph->nodes */
    const tw_op *op;
    tw_value **inputs;
    size_t input_count;
    tw_value **outputs;
    size_t output_count;
    const void *attributes;
    size_t attributes_size;
    tw_site site;
};

/* What the offender of a check holds when all is well. */
#define TW_NO_OFFENDER INT64_MIN

/* A test of the data that the step makes on its device. A failure gates the update, and becomes the
 * error "<origin>: <subject> <offender> is out of range; expected <expected>". */
typedef struct tw_check {
    tw_value *offender;                      /* an i64 scalar */
    const char *origin, *subject, *expected; /* these outlive the graph */
} tw_check;

/* An assignment, with the fields that the variable had before it. */
typedef struct tw_assignment {
    tw_value *variable;
    tw_value *replaced;
    size_t replaced_at;
} tw_assignment;

/* What building a graph has cost so far; see budget.h. */
typedef struct tw_budget {
    bool limits_bytes; /* while a model is lowered; later stages grow with what that made */
    bool is_spent;     /* a limit on a total has been passed, so there is no use in going on */
    size_t bytes;
    size_t compared_bytes; /* of large constants */
    double folding_operations, resolving_operations;
} tw_budget;

struct tw_graph {
    tw_arena arena;     /* constants' elements; builders may use it for their own arrays */
    tw_arena structure; /* nodes, values and the lists below */
    /* Text that must outlive this graph and every graph rewritten from it. Borrowed. */
    tw_arena *names;

    TW_VECTOR(tw_node *) nodes;
    TW_VECTOR(tw_value *) values;
    TW_VECTOR(tw_value *) inputs;
    TW_VECTOR(tw_value *) results;    /* what the host reads after the step */
    TW_VECTOR(tw_value *) assigned;   /* the variables that the step changes */
    TW_VECTOR(tw_assignment) history; /* of those, so that a branch can find its own */
    TW_VECTOR(tw_check) checks;
    TW_VECTOR(tw_value *) kept; /* what is computed even if nothing reads it */

    tw_site site;
    tw_budget budget;
    tw_status status;
    tw_value placeholder;
};

/* Borrows names, and allocates from its context. */
TW_MUST_USE tw_status tw_graph_create(tw_arena *names, tw_graph **out_graph);
void tw_graph_destroy(tw_graph *graph);

/* Frees all but what the graphs that are rewritten from this one borrow. It can then only be
 * destroyed. */
void tw_graph_shed_structure(tw_graph *graph);

/* ---- Errors ---- */

/* Records an error, prefixed with the current origin, unless there is one already. Returns the
 * placeholder. */
tw_value *tw_graph_fail(tw_graph *graph, tw_code code, const char *format, ...) TW_PRINTF(3, 4);
/* The same for an existing status, which it consumes. Success is ignored. */
tw_value *tw_graph_fail_with(tw_graph *graph, tw_status status);

static inline bool tw_graph_failed(const tw_graph *graph)
{
    return graph->status != NULL;
}

/* Hands over the error, if any. The graph can then be built on, but not from placeholders. */
TW_MUST_USE tw_status tw_graph_take_status(tw_graph *graph);

/* Zeroed memory that lasts as long as the graph. On failure, fails the graph and returns NULL. */
void *tw_graph_allocate(tw_graph *graph, size_t count, size_t item_size);
/* Text that lasts as long as graph->names. On failure, fails the graph and returns "". */
const char *tw_graph_format(tw_graph *graph, const char *format, ...) TW_PRINTF(2, 3);

/* ---- Leaves. Names and data are borrowed unless noted. ---- */

tw_value *tw_graph_input(tw_graph *graph, const char *name, tw_dtype dtype, tw_shape shape,
                         const void *data);
tw_value *tw_graph_variable(tw_graph *graph, const char *name, tw_dtype dtype, tw_shape shape,
                            tw_variable *variable);
/* Copies data. */
tw_value *tw_graph_constant(tw_graph *graph, tw_dtype dtype, tw_shape shape, const void *data);
/* data must last as long as the graph. */
tw_value *tw_graph_borrow_constant(tw_graph *graph, tw_dtype dtype, tw_shape shape,
                                   const void *data);

/* ---- Nodes ---- */

/* Appends a node and returns its outputs. If all inputs are constants and the work is small, the
 * node is folded and the outputs are constants. Returns NULL on failure. Copies inputs and
 * attributes; the latter are compared as bytes, so they must have no padding. */
tw_value *const *tw_graph_apply(tw_graph *graph, const tw_op *op, tw_value *const *inputs,
                                size_t input_count, const void *attributes, size_t attributes_size);
/* The same for the first output alone; returns the placeholder on failure. */
tw_value *tw_graph_apply_one(tw_graph *graph, const tw_op *op, tw_value *const *inputs,
                             size_t input_count, const void *attributes, size_t attributes_size);

/* Appends a node of this graph again, for a rewrite in place that has emptied the list of nodes.
 * Its inputs may have changed. */
void tw_graph_append(tw_node *node);

/* For shape rules. An invalid shape fails the graph. */
void tw_node_add_output(tw_node *node, tw_dtype dtype, tw_shape shape);

/* ---- Effects ---- */

/* Returns the result's position. */
size_t tw_graph_add_result(tw_value *value);
/* Replaces any earlier assignment to the variable. */
void tw_graph_assign(tw_value *variable, tw_value *value);
/* The value last assigned to a variable, or else the variable itself. */
tw_value *tw_graph_assigned(tw_value *variable);
/* For the output of a collective, which other ranks wait for even if this one has no use for it.
 * Returns the value. */
tw_value *tw_graph_keep(tw_value *value);
/* Takes the current origin. subject and expected must outlive the graph. */
void tw_graph_add_check(tw_value *offender, const char *subject, const char *expected);

#endif
