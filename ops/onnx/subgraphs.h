/* What the ops that have subgraphs share with the driver, which lowers those for them. Errors
 * follow lowering.h. */
#ifndef TW_OPS_ONNX_SUBGRAPHS_H
#define TW_OPS_ONNX_SUBGRAPHS_H

#include "ops/onnx/sequences.h"

/* What lies around the node that is being lowered. Zeroed for the main graph. Values count as from
 * outside a branch or a loop if their ids are below its start. */
typedef struct tw_nesting {
    uint64_t random_stream; /* tells the iterations apart */

    /* Within branches that the step chooses among, a bool scalar: whether this one is taken. */
    tw_value *gate;
    size_t branch_start;

    int64_t most_iterations; /* of the innermost loop */
    size_t loop_start;
} tw_nesting;

typedef struct tw_subgraph {
    const char *attribute;
    const Onnx__GraphProto *proto;
    tw_operand *arguments; /* for the op to fill */
    size_t argument_count;
    tw_operand *results; /* those of a branch are set only where the If's outputs are wanted */
    size_t result_count;
} tw_subgraph;

/* One for each model that is lowered. The driver sets the first two members and zeroes the rest. */
struct tw_control {
    /* Sets the results, under the current nesting, or fails the graph. */
    void (*lower_subgraph)(tw_lowering *lowering, const tw_subgraph *subgraph);
    const tw_value *random_key;

    tw_nesting nesting;
    TW_VECTOR(const tw_value *) varying_sources; /* by id, as far as they have been asked for */
    tw_map guarded, rows;
};

/* These return false on failure. */
bool tw_subgraph_open(tw_lowering *lowering, const char *attribute, size_t argument_count,
                      tw_subgraph *out_subgraph);
bool tw_subgraph_lower(tw_lowering *lowering, const tw_subgraph *subgraph, tw_nesting nesting);

/* Something that a value depends on and that is not worth a plan for each of its states: a
 * variable, the random key, a composite's result, or an input other than one bool or integer. NULL
 * if there is none. */
const tw_value *tw_varying_source(tw_control *control, const tw_value *value);

/* The operand as a node under the current nesting must read it. A branch that is not taken is still
 * computed and differentiated, where 0 times infinity may give NaN, so what it reads from outside
 * passes through a mask that stops the gradient. */
tw_operand tw_guard(tw_control *control, tw_operand operand);

/* The checks and assignments that a graph had at one time. */
typedef struct tw_effects {
    size_t check_count, assigned_count, history_length;
} tw_effects;

tw_effects tw_effects_mark(const tw_graph *graph);
/* Makes those since the mark apply only if a bool scalar holds. */
void tw_effects_confine(tw_effects mark, tw_value *condition);
/* Removes those since the mark. */
void tw_effects_undo(tw_effects mark, tw_graph *graph);

#endif
